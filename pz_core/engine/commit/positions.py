"""Where a run finds its incremental sinks, and where a write takes one."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Self

from pz_core.connectors.api import Expectation
from pz_core.engine.planning.plan import Plan
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.state.legacy import import_legacy, legacy_positions
from pz_core.state.location import require_moved
from pz_core.state.records import Advance, Moves, Positions
from pz_core.state.state import State


def take_over_positions(plan: Plan, state: State) -> None:
    """See that the state has the positions that were kept elsewhere, if the plan needs any."""
    if not any(source.cursor for source in plan.all(SourceNode)):
        return
    if not state.positions():
        require_moved(plan.graph.project, state)
    if any(sink.is_incremental for sink in plan.all(SinkNode)):
        import_legacy(plan.graph, state)


class StartingPositions(Frozen, kw_only=True):
    graph: Graph
    stored: Positions
    afresh: Collection[str]
    """The sinks that load from the start, whatever positions they have."""

    @classmethod
    def read(cls, plan: Plan, state: State, afresh: Collection[str]) -> Self:
        """The leases of the plan's incremental sinks must be held, so that none can move."""
        stored: Positions = {}
        if any(source.cursor for source in plan.all(SourceNode)):
            stored = (legacy_positions(plan.graph, state) or {}) | state.positions()
        return cls(graph=plan.graph, stored=stored, afresh=afresh)

    @cached_property
    def in_force(self) -> Positions:
        """Those that the run reads from."""
        return {
            (sink, source): position
            for (sink, source), position in self.stored.items()
            if sink not in self.afresh
        }

    def refuse_if_in_doubt(self, sink: SinkNode, state: State) -> None:
        if sink.name in self.afresh:
            return
        for source in self._sources_of(sink):
            if state.is_in_doubt(sink.name, source.full_name):
                raise ConnectorError(
                    Code.BAD_CURSOR,
                    f"this sink's position in {source.full_name} may not match its rows: a full "
                    "write was interrupted, another sink has found their table gone, or "
                    "it has not been set at a new address",
                    "write it once more with `replace` or --full-refresh, or look at its rows "
                    f"and run `pz state set {source.full_name} VALUE --sink {sink.name}`",
                )

    def moves(self, sink: SinkNode, advances: Mapping[str, Advance]) -> Moves:
        """The sink's positions after a write. `advances` is by the name of the source's node."""
        moves: Moves = {}
        for source in self._sources_of(sink):
            old = self.in_force.get((sink.name, source.full_name))
            moves[source.full_name] = advances[source.name].position or old
        return moves

    def describe(self, sink: SinkNode, moves: Moves) -> tuple[str, ...]:
        """For people: a line for each source that the sink follows."""
        lines = []
        for source in self._sources_of(sink):
            old = self.in_force.get((sink.name, source.full_name))
            new = moves[source.full_name]
            before = old.value if old else "the start"
            if new and new != old:
                change = f"moved from {before} to {new.value}"
            else:
                change = f"stays at {before}"
            lines.append(f"{source.full_name} {source.cursor} {change}")
        return tuple(lines)

    def expectation(self, sink: SinkNode, *, makes_headway: bool) -> Expectation:
        """What the destination should hold already, if the positions say."""
        if not sink.is_incremental:
            return None
        followed = {source.full_name for source in self._sources_of(sink)}
        stored = {source for name, source in self.stored if name == sink.name}
        has_renamed_source = bool(followed - stored and stored - followed)
        if followed & stored and not has_renamed_source and sink.name not in self.afresh:
            return "earlier rows"
        if not sink.strategy.duplicates_on_repeat or not makes_headway:
            return None
        if stored or sink.identity is None:
            return "no rows"
        # On a first load, the rows that are there may be another sink's.
        writers = [each for each in self.graph.all(SinkNode) if each.identity == sink.identity]
        return "no rows" if len(writers) == 1 else None

    def _sources_of(self, sink: SinkNode) -> list[SourceNode]:
        return list(self.graph.all(SourceNode, sink.follows))
