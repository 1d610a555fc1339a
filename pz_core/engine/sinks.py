"""The sinks of one run: their locks, their positions and their writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pz_core import sql
from pz_core.connectors.api import Bounds, Expectation, Stage
from pz_core.engine.connections import Connections
from pz_core.engine.delivery import Delivery
from pz_core.engine.events import NodeFinished
from pz_core.engine.former_positions import FormerPositions
from pz_core.engine.increments import Advance
from pz_core.engine.options import RunOptions
from pz_core.engine.samples import take_sample
from pz_core.engine.windows import window_bounds, within
from pz_core.errors import Code, ConnectorError
from pz_core.graph import Graph, SinkNode, SourceNode
from pz_core.project.partitions import Window
from pz_core.state.legacy import import_legacy, legacy_positions
from pz_core.state.moving import require_moved
from pz_core.state.opening import local_state_warning
from pz_core.state.records import Moves
from pz_core.state.store import Positions, State


@dataclass(kw_only=True)
class Sinks:
    graph: Graph
    connections: Connections
    state: State
    options: RunOptions
    run_id: str
    on_wait: Callable[[str], None]
    _positions: Positions = field(default_factory=dict)
    _unsettled: dict[str, Exception] = field(default_factory=dict)
    _notices: dict[str, list[str]] = field(default_factory=dict)
    former: FormerPositions = field(init=False)

    def claim(self, planned: Sequence[str], stage: Stage) -> Positions:
        """Lock the incremental sinks, and return the positions that the run starts from."""
        self.former = FormerPositions(self.graph, planned, self.state)
        if not any(source.cursor for source in self.graph.all(SourceNode, planned)):
            return {}
        # In one order, so that no two runs wait for each other.
        sinks = [sink for sink in self.graph.all(SinkNode, sorted(planned)) if sink.filters]
        for sink in sinks:
            notices = self._notices[sink.name] = []
            delivery = self._delivery(sink, None, replace(stage, notices=notices))
            delivery.lock(self.on_wait)
            try:
                delivery.settle()
                if not self.options.full_refresh:
                    self._refuse_positions_in_doubt(sink)
            except ConnectorError as error:
                self._unsettled[sink.name] = error
        if not self.state.positions():
            require_moved(self.graph.project, self.state)
        if sinks:
            import_legacy(self.graph, self.state)
        self._positions = (legacy_positions(self.graph, self.state) or {}) | self.state.positions()
        return {} if self.options.full_refresh else self._positions

    def _refuse_positions_in_doubt(self, sink: SinkNode) -> None:
        for source in self.graph.all(SourceNode, sink.follows):
            if self.state.is_in_doubt(sink.name, source.full_name):
                raise ConnectorError(
                    Code.BAD_CURSOR,
                    "a full write of this sink was interrupted, so its position in "
                    f"{source.full_name} may not match its rows",
                    "write it once more with `replace`, or look at its rows and run "
                    f"`pz state set {source.full_name} VALUE --sink {sink.name}`",
                )

    def release(self, sink: SinkNode) -> None:
        if sink.filters:
            self.state.unlock(sink.name)

    def write(
        self,
        result: NodeFinished,
        stage: Stage,
        window: Window | None,
        advances: Mapping[str, Advance],
        renewed: Moves,
        redacted: frozenset[str],
    ) -> NodeFinished:
        """`result` describes the rows: once they are committed, nothing may fail the node.

        `renewed` takes the place of the sink's former positions.
        """
        sink = self.graph.get(SinkNode, result.name)
        stage.notices += self._notices.get(sink.name, ())
        if sink.filters and (warning := local_state_warning(self.graph.project)):
            stage.warnings.append(warning)
        if sink.name in self._unsettled:
            raise self._unsettled[sink.name]
        bounds = _require_within(window, sink, stage, redacted) if window else None
        moves, ranges = self._moves(sink, advances)
        moves |= renewed
        delivery = self._delivery(sink, window, stage)
        if not sink.filters:
            delivery.lock(self.on_wait)
        try:
            if delivery.tracked or self.former.are_of(sink):
                delivery.settle()
            if delivery.tracked and (earlier := delivery.earlier_among(self._retried_runs())):
                stage.notify(f"not written again, since run {earlier} committed it")
                address = delivery.connector.address(sink.entity, sink.options)
                behind = any(advance.position for advance in advances.values())
                return replace(result, rows=0, destination=address, behind=behind)
            with delivery.holding_entity(self.on_wait):
                run_id = self.options.retry_of or self.run_id
                makes_headway = bool(result.rows) or any(moves.values())
                expects = self._expectation(sink, makes_headway=makes_headway)
                destination = delivery.write(run_id, moves, bounds, expects)
        finally:
            delivery.unlock()
        return replace(
            result,
            destination=destination,
            ranges=(f"window {window.name}",) if window else tuple(ranges),
            behind=any(advance.behind for advance in advances.values()),
        )

    def _expectation(self, sink: SinkNode, *, makes_headway: bool) -> Expectation:
        if not sink.filters:
            return None
        followed = {source.full_name for source in self.graph.all(SourceNode, sink.follows)}
        stored = {source for name, source in self._positions if name == sink.name}
        has_renamed_source = bool(followed - stored and stored - followed)
        if followed & stored and not has_renamed_source and not self.options.full_refresh:
            return "earlier rows"
        if sink.options.strategy != "append" or not makes_headway:
            return None
        if stored:
            return "no rows"
        # On a first load, the rows that are there may be another sink's.
        writers = [each for each in self.graph.all(SinkNode) if each.identity == sink.identity]
        return "no rows" if len(writers) == 1 or sink.identity is None else None

    def _retried_runs(self) -> frozenset[str]:
        first = self.options.retry_of
        return self.options.also_retries.union([first] if first else [])

    def _moves(self, sink: SinkNode, advances: Mapping[str, Advance]) -> tuple[Moves, list[str]]:
        moves: Moves = {}
        ranges = []
        for source in self.graph.all(SourceNode, sink.follows):
            old = (
                None
                if self.options.full_refresh
                else self._positions.get((sink.name, source.full_name))
            )
            moves[source.full_name] = new = advances[source.name].position or old
            before = old.value if old else "the start"
            change = (
                f"moved from {before} to {new.value}"
                if new and new != old
                else f"stays at {before}"
            )
            ranges.append(f"{source.full_name} {source.cursor} {change}")
        return moves, ranges

    def _delivery(self, sink: SinkNode, window: Window | None, stage: Stage) -> Delivery:
        return Delivery(
            sink=sink,
            window_name=window.name if window else None,
            scope=self.options.scopes.get(sink.name),
            connector=self.connections[sink.connection],
            state=self.state,
            stage=stage,
        )


def _require_within(
    window: Window, sink: SinkNode, stage: Stage, redacted: frozenset[str]
) -> Bounds | None:
    if sink.options.window_column is None:
        return None
    columns = sql.columns_of(stage.db, stage.relation)
    bounds = window_bounds(columns, sink.options.window_column, window, window)
    column = sql.identifier(bounds.column)
    outside = f"(SELECT {column} FROM {stage.relation} WHERE {within(bounds)} IS NOT TRUE)"
    for (value,) in take_sample(stage.db, outside, 1, redacted).rows:
        edge = ".date" * (dict(columns)[bounds.column] == "DATE")
        raise ConnectorError(
            Code.OUTSIDE_WINDOW,
            f"a row has {bounds.column} = {value or 'NULL'}, outside the window {window.name}",
            f"filter with WHERE {bounds.column} >= {{{{ partition_start{edge} }}}} "
            f"AND {bounds.column} < {{{{ partition_end{edge} }}}}",
        )
    return bounds
