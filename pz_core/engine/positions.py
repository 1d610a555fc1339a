"""Looks at and repairs the positions of a project's sinks."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from pz_core import sql
from pz_core.connectors.api import Stage, parse_cursor_value
from pz_core.engine.connections import Connections
from pz_core.engine.delivery import Delivery
from pz_core.errors import bad_argument, suggest
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.state.legacy import import_legacy, legacy_positions
from pz_core.state.opening import open_state
from pz_core.state.records import Position
from pz_core.state.store import State

Pair = tuple[str, str]
"""A sink and a source."""


def current_positions(graph: Graph, state: State) -> dict[Pair, Position | None]:
    """Those of the project, and any that a removed or renamed sink has left."""
    pairs = [
        (sink.name, source.full_name)
        for sink in graph.all(SinkNode)
        for source in graph.all(SourceNode, sink.follows)
    ]
    return {**dict.fromkeys(pairs), **(legacy_positions(graph, state) or {}), **state.positions()}


def matching(graph: Graph, state: State, source: str | None, sink: str | None) -> list[Pair]:
    pairs = sorted(current_positions(graph, state), key=lambda pair: pair[::-1])
    node = graph.nodes.get(source or "")
    source = node.full_name if isinstance(node, SourceNode) else source
    for name, side, noun in (
        (source, 1, "incremental source"),
        (sink, 0, "sink with a position in it"),
    ):
        known = {pair[side] for pair in pairs}
        if name is not None and name not in known:
            raise bad_argument(
                f"'{name}' is no {noun}", suggest(name, known, "see `pz state show`")
            )
        pairs = [pair for pair in pairs if name in (None, pair[side])]
    return pairs


@contextmanager
def repairing(
    graph: Graph, source: str, sink: str | None, on_wait: Callable[[str], None]
) -> Iterator[tuple[State, list[Pair]]]:
    """With the sinks locked and settled, so that no run undoes the repair."""
    with closing(open_state(graph.project)) as state, tempfile.TemporaryDirectory() as scratch:
        pairs = matching(graph, state, source, sink)
        stage = Stage(db=sql.connect(), relation="", scratch=Path(scratch))
        for node in graph.all(SinkNode, sorted({name for name, _ in pairs} & graph.nodes.keys())):
            state.lock(node.name, partial(on_wait, node.name), stage.sleep)
            if state.open_intent(node.name):
                connector = Connections(graph, [node.connection])[node.connection]
                Delivery(sink=node, connector=connector, state=state, stage=stage).settle()
        import_legacy(graph, state)
        yield state, pairs


def position_at(graph: Graph, source: str, text: str) -> Position:
    node = next((each for each in graph.all(SourceNode) if each.full_name == source), None)
    if node is None or node.cursor is None:
        raise bad_argument(
            f"the project no longer reads {source} incrementally", "clear it instead"
        )
    try:
        value = parse_cursor_value(text)
    except ValueError:
        hint = "write a number, a date or a timestamp, as in '2026-01-03 08:00:00'"
        raise bad_argument(f"'{text}' is no cursor value", hint) from None
    places = len(found[1]) if (found := re.search(r"\.(\d+)", text)) else 0
    if not isinstance(value, datetime):
        type_ = "BIGINT" if not places and abs(value) < 2**63 else f"DECIMAL(38,{places})"
    elif len(text) == len("2026-01-03"):
        type_ = "DATE"
    elif places > 6:  # Python has dropped these digits.
        type_, text = "TIMESTAMP_NS", f"{value:%Y-%m-%d %H:%M:%S}{found[0] if found else ''}"
    else:
        type_, text = "TIMESTAMP", str(value)
    return Position(cursor=node.cursor, type=type_, value=text)
