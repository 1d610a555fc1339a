"""Stages a source: its declared columns, and only the rows that this run is to see."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pz_core import sql
from pz_core.connectors.api import AnyConnector, Bounds, Read, ReadOptions, Stage, with_retries
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.loader import conform
from pz_core.connectors.values.times import is_moment
from pz_core.engine.increments import Advance, Increment, is_cursor_type
from pz_core.engine.shortcuts import quickest_request
from pz_core.engine.windows import window_bounds, within
from pz_core.errors import Code, ConnectorError
from pz_core.graph import CursorFilter, Graph, SinkNode, SourceNode, read_request
from pz_core.project.partitions import Window
from pz_core.state.records import Position


@dataclass(frozen=True, kw_only=True)
class Loaded:
    data_version: str | None
    range: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    advances: dict[str, Advance] = field(default_factory=dict)
    """By sink."""


@dataclass(frozen=True, kw_only=True)
class SourceLoad:
    graph: Graph
    source: SourceNode
    connector: AnyConnector
    stage: Stage
    inspect: Callable[[], None] = lambda: None
    """Called when the rows are staged, before any is filtered out."""

    def in_full(self, *, every_column: bool) -> Loaded:
        request = quickest_request(
            self.graph, self.source, self.connector, every_column=every_column
        )
        version = self._stage(request, self.stage)
        self.inspect()
        return Loaded(data_version=version)

    def in_windows(self, windows: Sequence[Window]) -> Loaded:
        name, ends = self.source.options.window_column or "", (windows[0], windows[-1])
        pushed = None
        if self._pushes:  # With NULL, which is also what a source makes of a time it cannot parse.
            pushed = replace(window_bounds(self._peek(), name, *ends), includes_null=True)
        version = self._read(pushed)
        column = self._column(name)
        if not is_moment(column.type) and self._has_no(column):
            self._retype(column, "TIMESTAMP")
        bounds = window_bounds(sql.columns_of(self.stage.db, self.stage.relation), name, *ends)
        self._keep(within(bounds))
        return Loaded(
            data_version=version, range=f"{name} from {bounds.lower} to before {bounds.upper}"
        )

    def from_position(self, position: Position | None, sinks: Sequence[SinkNode]) -> Loaded:
        source, increment = self.source, Increment(self.source, position, self.stage)
        pushed = None
        if self._pushes and source.narrowed and (known := self._cursor_type(position)):
            increment.fix_bounds(known)
            pushed = increment.pushed_bounds()
        version = self._read(pushed)
        cursor = self._column(source.cursor or "")
        if is_cursor_type(cursor.type) or not self._has_no(cursor):
            increment.fix_bounds(cursor.type)
        else:
            increment.fix_bounds_of_empty_load()
            self._retype(cursor, increment.type)
        increment.warn_of_odd_cursors()
        if self._is_below_position(increment, pushed):
            increment.warn_of_shrunken_source()
        found: dict[tuple[CursorFilter, ...], Advance] = {}
        advances = {}
        for sink in sinks:
            own = tuple(each for each in sink.filters if each.source == source.name)
            if own not in found:
                found[own] = increment.advance(own, self._probe if pushed else self._has_row)
            advances[sink.name] = found[own]
        if source.narrowed:
            self._keep(increment.condition())
        ends = f"min({increment.column})::VARCHAR, max({increment.column})::VARCHAR"
        first, last = sql.fetch_row(
            self.stage.db, f"SELECT {ends} FROM {self.stage.relation} WHERE {increment.condition()}"
        )
        return Loaded(
            data_version=version,
            range=f"{cursor.name} from {first} to {last}" if first else f"no new {cursor.name}",
            variables=increment.variables,
            advances=advances,
        )

    def _is_below_position(self, increment: Increment, pushed: Bounds | None) -> bool:
        """Whether the source has rows, and none has a cursor as great as the position."""
        reached = increment.position_reached_by_a_row()
        if reached is None:
            return False
        at_or_above = Bounds(column=self.source.cursor or "", lower=reached)
        below = Bounds(column=at_or_above.column, upper=reached, includes_upper=False)
        if self._has_row(at_or_above):
            return False
        if pushed and self.connector.probes_cheaply:
            return not self._probe(at_or_above) and self._probe(below)
        saw_the_top = pushed is None or pushed.upper is None
        return saw_the_top and self._has_row(below)

    @property
    def _pushes(self) -> bool:
        return self.connector.abilities.bounded_reads

    def _cursor_type(self, position: Position | None) -> str | None:
        if position and not self.source.options.columns:
            return position.type
        found = self._column(self.source.cursor or "", self._peek()).type
        return found if is_cursor_type(found) else None

    def _read(self, bounds: Bounds | None) -> str | None:
        version = self._stage(
            replace(read_request(self.graph.nodes, self.source), bounds=bounds), self.stage
        )
        self.inspect()
        return version

    def _stage(self, request: Read[ReadOptions], stage: Stage) -> str | None:
        def attempt() -> str | None:
            stage.db.execute(f"DROP TABLE IF EXISTS {stage.relation}")
            return self.connector.read(request, stage)

        declared, version = request.options.columns, None
        try:
            version = with_retries(
                attempt, request.options.retry or self.connector.options.retry, stage
            )
        except ConnectorError as error:
            if error.problems[0].code != Code.NOT_FOUND or not self.source.reads_old_data:
                raise
            if declared is None:
                hint = "declare its `columns`, and it is empty until the first write"
                raise ConnectorError(Code.NOT_FOUND, error.problems[0].message, hint) from None
            stage.create_empty(declared)
            stage.notify("not written yet, so it is read as empty")
        if declared:
            conform(declared, stage)
        return version

    @contextmanager
    def _aside(self, request: Read[ReadOptions]) -> Iterator[str]:
        """A second read, which leaves no relation and no notice."""
        aside = replace(self.stage, relation=f"aside_{uuid.uuid4().hex}", notices=[], warnings=[])
        self._stage(request, aside)
        yield aside.relation
        aside.db.execute(f"DROP TABLE {aside.relation}")

    def _peek(self) -> Sequence[sql.Column]:
        if declared := self.source.options.columns:
            return [sql.Column(*column) for column in declared.items()]
        with self._aside(
            replace(read_request(self.graph.nodes, self.source), columns_only=True)
        ) as found:
            return sql.columns_of(self.stage.db, found)

    def _probe(self, bounds: Bounds) -> bool:
        request = replace(read_request(self.graph.nodes, self.source), bounds=bounds, any_row=True)
        with self._aside(request) as found:
            return self._has_row(bounds, found)

    def _has_row(self, bounds: Bounds, relation: str | None = None) -> bool:
        rows = f"FROM {relation or self.stage.relation}"
        exists = f"SELECT EXISTS ({rows} WHERE {within(bounds)})"
        return bool(
            self.stage.db.execute(f"{rows} LIMIT 1").fetchall()
            and sql.fetch_value(self.stage.db, exists)
        )

    def _column(self, name: str, columns: Sequence[sql.Column] = ()) -> sql.Column:
        types = dict(columns or sql.columns_of(self.stage.db, self.stage.relation))
        name = find_column(name, list(types))
        return sql.Column(name, types[name])

    def _has_no(self, column: sql.Column) -> bool:
        count = f"SELECT count({sql.identifier(column.name)}) FROM {self.stage.relation}"
        return not sql.fetch_value(self.stage.db, count)

    def _retype(self, column: sql.Column, type_: str) -> None:
        name = sql.identifier(column.name)
        self.stage.db.execute(
            f"ALTER TABLE {self.stage.relation} ALTER {name} TYPE {type_} USING NULL"
        )

    def _keep(self, condition: str) -> None:
        self.stage.db.execute(f"DELETE FROM {self.stage.relation} WHERE ({condition}) IS NOT TRUE")
