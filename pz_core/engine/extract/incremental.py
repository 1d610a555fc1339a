"""A load of the rows above a position."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from pz_core import sql
from pz_core.connectors.api import Bounds, Increment, Read, ReadOptions
from pz_core.engine.extract.advances import find_advance
from pz_core.engine.extract.cursor import Cursor
from pz_core.engine.extract.load import Extent
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.extract.rows import column_named
from pz_core.errors import Code, counted
from pz_core.graph import CursorFilter, SinkNode
from pz_core.state.records import Advance, Position, is_cursor_type


class IncrementalLoad:
    def __init__(
        self, reader: SourceReader, position: Position | None, sinks: Sequence[SinkNode]
    ) -> None:
        """`sinks` are those of the run that have a position in this source."""
        self._reader = reader
        self._source = reader.source
        self._stage = reader.stage
        self._sinks = sinks
        self._cursor = Cursor(reader.source, position, reader.stage.db)
        self._asked: Bounds | None = None
        """The bounds that the connector was given. With None, every row was staged."""
        self._began_at = datetime.now(UTC)

    def request(self) -> Read[ReadOptions]:
        connector, whole = self._reader.connector, self._reader.request()
        increment = Increment(cursor=self._cursor.name)
        if not self._source.narrowed:
            return replace(whole, increment=increment)
        by_time = connector.skips_by_time(whole)
        is_typed = self._cursor.position or self._source.options.columns
        if connector.abilities.bounded_reads or (by_time and is_typed):
            type_ = self._type_before_reading()
            if is_cursor_type(type_):
                self._cursor.fix_bounds(type_)
                self._asked = self._cursor.bounds_for_connector()
                floor = self._cursor.tightest_floor()
                increment = replace(increment, floor=floor, may_end_early=True)
        bounds = self._asked
        if by_time and bounds is None:
            bounds = Bounds(column=self._cursor.name)
        return replace(whole, bounds=bounds, increment=increment)

    def _type_before_reading(self) -> str:
        if self._cursor.position and not self._source.options.columns:
            return self._cursor.position.type
        return column_named(self._cursor.name, self._reader.columns_before_reading()).type

    def narrow(self) -> Extent:
        cursor, rows = self._cursor, self._reader.rows
        column = cursor.fix_bounds_for(rows)
        self._warn_of_odd_cursors()
        self._warn_if_source_shrank()
        if self._stage.has_ended_early:  # More rows with that value may follow.
            greatest = f"(SELECT max({cursor.column}) FROM {rows.relation})"
            rows.keep_only(f"{cursor.column} IS DISTINCT FROM {greatest}")
        advances = self._advances(self._settled_rows())
        is_new = cursor.condition(self._source.filters)
        if self._source.narrowed:
            rows.keep_only(is_new)
        ends = f"min({cursor.column})::VARCHAR, max({cursor.column})::VARCHAR"
        first, last = sql.fetch_row(rows.db, f"SELECT {ends} FROM {rows.relation} WHERE {is_new}")
        description = f"{column.name} from {first} to {last}" if first else f"no new {column.name}"
        return Extent(description=description, variables=cursor.variables, advances=advances)

    def _settled_rows(self) -> str:
        """The relation of those that a position may pass, since no row below them was missed."""
        cursor, rows = self._cursor, self._reader.rows
        if not (self._stage.is_piecemeal and cursor.is_time and cursor.type != "DATE"):
            return rows.relation
        # A row that changed early in the read may have been passed by then, and a later one not.
        # A source that notes only whole seconds gives such a row the time before the start.
        time, began = f"{cursor.column}::TIMESTAMP", f"{sql.literal(self._began_at)}::TIMESTAMP"
        is_later = f"({time} > {began} OR {time} = date_trunc('second', {began}))"
        is_recent = f"{is_later} AND {time} <= {sql.literal(datetime.now(UTC))}::TIMESTAMP"
        count = cursor.evaluate(f"count(*) FROM {rows.relation} WHERE {is_recent}")
        if not count:
            return rows.relation
        changed = f"{counted(count, 'row')} that changed during the read"
        if self._source.narrowed:
            rows.keep_only(f"{is_later} IS NOT TRUE")
            self._stage.notify(f"left {changed} to the next run")
            return rows.relation
        # Some SQL needs every row, so they stay.
        self._stage.notify(f"the next run will load {changed} again")
        return f"(FROM {rows.relation} WHERE {is_later} IS NOT TRUE)"

    def _advances(self, settled: str) -> dict[str, Advance]:
        reader = self._reader
        has_row = reader.source_has_row_within if self._asked else reader.rows.has_row_within
        by_filters: dict[tuple[CursorFilter, ...], Advance] = {}
        by_sink = {}
        for sink in self._sinks:
            filters = tuple(each for each in sink.filters if each.source == self._source.name)
            if filters not in by_filters:
                by_filters[filters] = find_advance(
                    self._cursor, filters, settled, self._stage, has_row, self._began_at
                )
            by_sink[sink.name] = by_filters[filters]
        return by_sink

    def _warn_of_odd_cursors(self) -> None:
        column = self._cursor.column
        nulls = f"count(*) - count({column})"
        infinities = f"count(*) FILTER ({column} = 'infinity')" if self._cursor.is_time else "0"
        query = f"SELECT {nulls}, {infinities} FROM {self._stage.relation}"
        null_count, infinite_count = sql.fetch_row(self._stage.db, query)
        self._warn_of_rows(null_count, having="a NULL", loaded="only by a sink's first load")
        self._warn_of_rows(infinite_count, having="an infinite", loaded="on every run")

    def _warn_of_rows(self, count: int, *, having: str, loaded: str) -> None:
        if count:
            rows_have = "1 row has" if count == 1 else f"{count:,} rows have"
            message = f"{rows_have} {having} '{self._cursor.name}'"
            hint = f"give them a value: such rows are loaded {loaded}"
            self._stage.warn(Code.BAD_CURSOR, message, hint)

    def _warn_if_source_shrank(self) -> None:
        position = self._cursor.position
        if position is None or not self._is_all_below_position():
            return
        message = (
            f"every '{self._cursor.name}' is below the position {position.value}, "
            "so no row is loaded until one passes it"
        )
        setting = f"pz state set {self._source.full_name} VALUE"
        hint = f"if the source was reset or restored, run `{setting}`, or use --full-refresh"
        self._stage.warn(Code.BAD_CURSOR, message, hint)

    def _is_all_below_position(self) -> bool:
        """Whether the source has rows, and none has a cursor as great as the position."""
        cursor, reader = self._cursor, self._reader
        if cursor.is_time and any(each.has_max_window for each in self._source.filters):
            return False  # A `max_window` of time can move a position past the last row.
        position, _ = cursor.value_of(cursor.watermark)
        if position is None:
            return False
        at_or_above = Bounds(column=cursor.name, lower=position)
        below = Bounds(column=cursor.name, upper=position, includes_upper=False)
        if reader.rows.has_row_within(at_or_above):
            return False
        if self._asked and reader.connector.probes_cheaply:
            source_has = reader.source_has_row_within
            return not source_has(at_or_above) and source_has(below)
        staged_the_newest = self._asked is None or self._asked.upper is None
        return staged_the_newest and reader.rows.has_row_within(below)
