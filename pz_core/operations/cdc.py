"""`pz cdc`: the replication slots of a project."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from pz_core.connectors.api import Capturing, Held, Refresh, SlotStatus, slot_name
from pz_core.connectors.registry import connector_class
from pz_core.engine.connections import Connections
from pz_core.errors import ConnectorError, ProjectError, PzError, bad_argument, suggest
from pz_core.graph import Graph, SourceNode, refresh_request, source_name
from pz_core.state.location import open_state
from pz_core.store import names
from pz_core.store.shelf import StoreUnusable

if TYPE_CHECKING:  # Other commands do not pay for importing the store.
    from pz_core.store.store import Store


class SlotLine(NamedTuple):
    source: str | None
    """None for a slot that has one of pz's names, and that no source of this target reads."""
    status: SlotStatus


def capturing(connections: Connections, name: str) -> Capturing:
    connector = connections[name]
    assert isinstance(connector, Capturing)
    return connector


def capture_request(graph: Graph, source: SourceNode) -> Refresh[Any]:
    """With the position of its mirror, if that can be seen from here."""
    from pz_core.store.mirrors import DamagedMirror, find_mirror

    request = refresh_request(graph.nodes, source, graph.project.target_name)
    with suppress(DamagedMirror, PzError), _visiting(graph, announced=False) as store:
        mirror = find_mirror(store, source.name)
        if mirror and mirror.slot == request.slot:
            held = Held(position=mirror.position, count=mirror.contents.count, open=_not_opened)
            return replace(request, held=held)
    return request


def _not_opened() -> NoReturn:
    raise NotImplementedError


def slot_lines(graph: Graph) -> list[SlotLine]:
    """One for each captured source, and one for each slot that may have been forgotten."""
    connections = Connections(graph)
    sources = [source for source in graph.all(SourceNode) if source.is_captured]
    lines = []
    for source in sources:
        request = capture_request(graph, source)
        try:
            status = capturing(connections, source.connection).slot_status(request)
        except ConnectorError as error:
            fault = connections.scrubber.text(error.problems[0].message)
            status = SlotStatus(slot=request.slot, fault=fault)
        lines.append(SlotLine(source.full_name, status))

    known = {line.status.slot for line in lines}
    for name in _capturing_connections(graph):
        # One that is out of reach may well have nothing to do with change capture.
        with suppress(ConnectorError, ProjectError):
            for status in capturing(connections, name).all_slots():
                if status.slot.startswith("pz_") and status.slot not in known:
                    known.add(status.slot)
                    lines.append(SlotLine(None, status))
    return lines


def drop_slot(graph: Graph, full_name: str) -> tuple[str, bool]:
    """Also of a source that is no longer captured. Returns the slot, and whether it was there."""
    from pz_core.store.mirrors import DamagedMirror, find_mirror

    connection, _, entity = full_name.partition(".")
    if connection not in _capturing_connections(graph) or not entity:
        captured = [source.full_name for source in graph.all(SourceNode) if source.is_captured]
        hint = suggest(full_name, captured, "write connection.entity, of a Postgres connection")
        raise bad_argument(f"'{full_name}' can have no slot", hint)

    project, name = graph.project, source_name(connection, entity)
    source = graph.nodes.get(name)
    connections = Connections(graph)
    with closing(open_state(project)) as state, _visiting(graph, announced=True) as store:
        state.lock(names.of_mirror(name), on_wait=lambda: None, sleep=sleep)
        mirror = None
        with suppress(DamagedMirror):
            mirror = find_mirror(store, name)
        if isinstance(source, SourceNode) and source.is_captured:
            slot = refresh_request(graph.nodes, source, project.target_name).slot
        elif mirror and mirror.slot:
            slot = mirror.slot
        else:
            target = None if project.is_default else project.target_name
            slot = slot_name(connection, entity, target)
        try:
            was_there = capturing(connections, connection).drop_slot(slot)
        except ConnectorError as error:
            raise PzError(*map(connections.scrubber.problem, error.problems)) from None
        if mirror and mirror.slot:
            store.shelf.remove(names.of_mirror(name))
    return slot, was_there


def _capturing_connections(graph: Graph) -> list[str]:
    connections = (graph.project.connections or {}).values()
    return [c.name for c in connections if c and connector_class(c).abilities.captures_changes]


@contextmanager
def _visiting(graph: Graph, *, announced: bool) -> Iterator["Store"]:
    from pz_core.store.location import open_store

    store = open_store(graph.project, borrows=False)
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            store.visit(Path(scratch), announced=announced),
        ):
            yield store
    except StoreUnusable as error:
        raise store.unusable(error) from None
