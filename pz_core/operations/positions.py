"""`pz state`: look at and repair the positions of a project's sinks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from pz_core.connectors.registry import build_connector
from pz_core.engine.commit.destinations import (
    accept_destination,
    has_had_destination,
    new_destination,
)
from pz_core.engine.commit.lease import Leases, OnWait
from pz_core.engine.connections import Connections
from pz_core.engine.staging.database import temporary_stage
from pz_core.errors import ConnectorError, ProjectError, PzError, bad_argument, suggest
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.project.environment import referenced_names
from pz_core.state.legacy import import_legacy, legacy_positions
from pz_core.state.location import open_state
from pz_core.state.records import Change, Destination, Intent, Position, Positions, position_at
from pz_core.state.state import State


class Pair(NamedTuple):
    """What has a position."""

    sink: str
    source: str


class ChosenPositions(Frozen):
    """Those of one source or sink, or all of a project's."""

    pairs: list[Pair]
    _graph: Graph
    _state: State

    def current(self) -> dict[Pair, Position | None]:
        positions = _all_positions(self._graph, self._state)
        return {pair: positions.get(pair) for pair in self.pairs}

    def history(self) -> list[Change]:
        changes = self._state.history()
        return [change for change in changes if Pair(change.sink, change.source) in self.pairs]

    def elsewhere(self) -> Iterator[tuple[Pair, str, Position]]:
        """Those that the sinks have at their former destinations, each with its address."""
        for pair in self.pairs:
            for destination in self._state.former_destinations(pair.sink):
                if position := destination.positions.get(pair.source):
                    yield pair, destination.shown, position

    def open_intents(self) -> list[Intent]:
        """Those of the whole project."""
        return self._state.open_intents()


class LeasedPositions(ChosenPositions):
    """No run can move these, or undo a repair."""

    def set_to(self, value: str) -> None:
        positions: Positions = {
            pair: _position_at(self._graph, pair.source, value) for pair in self.pairs
        }
        self._state.set_positions(positions, "set", by_hand=True)

    def clear(self) -> None:
        self._state.set_positions(dict.fromkeys(self.pairs), "clear")

    def roll_back(self) -> list[Pair]:
        """Undo the last change of each. Returns those that had none."""
        unchanged = []
        for pair in self.pairs:
            if not self._state.roll_back(pair.sink, pair.source):
                unchanged.append(pair)
        return unchanged


@contextmanager
def inspect_positions(
    graph: Graph, source: str | None, sink: str | None
) -> Iterator[ChosenPositions]:
    with closing(open_state(graph.project)) as state:
        yield ChosenPositions(_matching(graph, state, source, sink), graph, state)


@contextmanager
def repair_positions(
    graph: Graph, source: str, sink: str | None, on_wait: OnWait, *, undoes: bool = False
) -> Iterator[LeasedPositions]:
    """What only `undoes` changes is refused at an address that a sink has never had."""
    with closing(open_state(graph.project)) as state, temporary_stage() as stage:
        pairs = _matching(graph, state, source, sink)
        connections = Connections(graph)
        leases = Leases(connections, state, on_wait)
        present = {pair.sink for pair in pairs} & graph.nodes.keys()
        import_legacy(graph, state)
        for node in graph.all(SinkNode, sorted(present)):
            lease = leases.of(node)
            try:
                lease.acquire(stage, settles=False)
                if new := _destination_of(graph, node):
                    if undoes and not has_had_destination(state, node.name, new):
                        message = f"{node.name} has no change to undo at {new.shown}"
                        raise bad_argument(message, "`pz state show` lists its other addresses")
                    accept_destination(state, node.name, new)
                lease.settle_open_intent(stage)
            except ConnectorError as error:
                raise PzError(*map(connections.scrubber.problem, error.problems)) from None
        yield LeasedPositions(pairs, graph, state)


def _destination_of(graph: Graph, sink: SinkNode) -> Destination | None:
    """None if its address needs a variable that is not set. A password is not needed."""
    with suppress(ProjectError):
        connector = build_connector(graph.project, sink.connection, keep_unset=True)
        if not any(referenced_names(connector.address(sink.entity, sink.options))):
            return new_destination(graph, sink, connector)
    return None


def _all_positions(graph: Graph, state: State) -> dict[Pair, Position | None]:
    """Those of the project, and any that a removed or renamed sink has left."""
    positions: dict[Pair, Position | None] = {
        Pair(sink.name, source.full_name): None
        for sink in graph.all(SinkNode)
        for source in graph.all(SourceNode, sink.follows)
    }
    stored = (legacy_positions(graph, state) or {}) | state.positions()
    return positions | {Pair(*key): position for key, position in stored.items()}


def _matching(graph: Graph, state: State, source: str | None, sink: str | None) -> list[Pair]:
    pairs = sorted(_all_positions(graph, state), key=lambda pair: (pair.source, pair.sink))
    if source is not None:
        node = graph.nodes.get(source)
        if isinstance(node, SourceNode):
            source = node.full_name
        _require(source, {pair.source for pair in pairs}, "incremental source")
        pairs = [pair for pair in pairs if pair.source == source]
    if sink is not None:
        _require(sink, {pair.sink for pair in pairs}, "sink with a position in it")
        pairs = [pair for pair in pairs if pair.sink == sink]
    return pairs


def _require(name: str, known: set[str], noun: str) -> None:
    if name not in known:
        raise bad_argument(f"'{name}' is no {noun}", suggest(name, known, "see `pz state show`"))


def _position_at(graph: Graph, source: str, text: str) -> Position:
    node = next((each for each in graph.all(SourceNode) if each.full_name == source), None)
    if node is None or node.cursor is None:
        message = f"the project no longer reads {source} incrementally"
        raise bad_argument(message, "clear it instead")
    try:
        return position_at(node.cursor, text)
    except ValueError:
        hint = "write a number, a date or a timestamp, as in '2026-01-03 08:00:00'"
        raise bad_argument(f"'{text}' is no cursor value", hint) from None
