"""An incremental source's cursor during one load: its type, and the values of its bounds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Bounds, Value
from pz_core.connectors.values.times import TIMESTAMPTZ
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.engine.staging.queries import set_variables
from pz_core.errors import Code, PzError
from pz_core.graph import Comparison, CursorFilter, SourceNode, variable, watermark_variable
from pz_core.state.records import MOMENT_TYPES, Position, is_cursor_type


class _Edge(NamedTuple):
    value: Value | None
    is_included: bool


@dataclass
class Cursor:
    source: SourceNode
    position: Position | None
    db: sql.Database
    type: str = ""
    """Known once `fix_bounds` has been called."""
    variables: dict[str, str] = field(default_factory=dict)
    """The watermark and each bound, as constants."""

    @property
    def name(self) -> str:
        assert self.source.cursor is not None
        return self.source.cursor

    @property
    def column(self) -> str:
        return sql.identifier(self.name)

    @property
    def watermark(self) -> str:
        """The position, as SQL."""
        return variable(watermark_variable(self.source.name))

    @property
    def is_time(self) -> bool:
        return re.fullmatch(MOMENT_TYPES, self.type) is not None

    def fix_bounds(self, type_: str) -> None:
        """Take this as the cursor's type. The first call that succeeds works out the bounds."""
        self.type = type_
        self._require_usable()
        if self.variables:
            return
        stored = self.position
        value = f"{sql.literal(stored.value)}::{stored.type}" if stored else f"NULL::{type_}"
        watermark = {watermark_variable(self.source.name): value}
        set_variables(self.db, watermark)
        self.variables = watermark | {
            comparison.name: self._evaluate(comparison, each)
            for each in self.source.filters
            for comparison in each.comparisons
        }
        set_variables(self.db, self.variables)

    def fix_bounds_for(self, rows: StagedRows) -> sql.Column:
        """Returns the cursor's column. One that has no value gets a type that suits the bounds."""
        column = column_named(self.name, rows.columns)
        if is_cursor_type(column.type) or rows.has_value_in(column):
            self.fix_bounds(column.type)
        else:
            self.fix_bounds_of_empty_load()
            rows.retype_empty(column, self.type)
        return column

    def fix_bounds_of_empty_load(self) -> None:
        """With no rows a cursor has no type of its own, so any that suits the bounds will do."""
        if self.position:
            self.fix_bounds(self.position.type)
            return
        with suppress(PzError):
            self.fix_bounds("BIGINT")
            return
        self.fix_bounds("TIMESTAMP")

    def _require_usable(self) -> None:
        stored = self.position
        if not is_cursor_type(self.type):
            message = (
                f"the cursor '{self.name}' is {self.type}: no integer, decimal, date or timestamp"
            )
            hint = "declare its type in `columns`"
        elif stored and (
            stored.cursor.lower() != self.name.lower() or stored.is_time != self.is_time
        ):
            message = (
                f"the cursor is '{self.name}' {self.type}, and was '{stored.cursor}' {stored.type}"
            )
            hint = f"run `pz state set {self.source.full_name} VALUE`, or with --full-refresh"
        else:
            return
        raise PzError(self.source.filters[0].location.problem(Code.BAD_CURSOR, message, hint))

    def _evaluate(self, comparison: Comparison, of: CursorFilter) -> str:
        """The bound as a constant that can be compared with the cursor."""
        try:
            query = f"SELECT typeof(b), b::VARCHAR FROM (SELECT {comparison.bound} AS b)"
            type_, text = sql.fetch_row(self.db, query)
            if type_ in ("VARCHAR", '"NULL"'):
                type_ = self.type
            constant = f"{sql.literal(text)}::{type_}"
            sql.fetch_row(self.db, f"SELECT NULL::{self.type} > {constant}, {constant}")
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            reason = sql.explain_error(error).message.split("\n")[0]
            message = f"this bound does not suit the {self.type} cursor '{of.column}': {reason}"
            hint = "compare a time with times and intervals, and a number with numbers"
            raise PzError(of.location.problem(Code.BAD_CURSOR, message, hint)) from None
        return constant

    def condition(self, filters: Sequence[CursorFilter]) -> str:
        """SQL that holds for the rows that pass any of these filters."""
        return " OR ".join(each.condition(self.column) for each in filters)

    def bounds_for_connector(self) -> Bounds | None:
        """No narrower than any reader's filter. NULL cursors come along, to be counted."""
        lower, upper = self._loosest_edge(is_floor=True), self._loosest_edge(is_floor=False)
        if lower.value is None and upper.value is None:
            return None
        return Bounds(
            column=self.name,
            lower=lower.value,
            upper=upper.value,
            includes_lower=lower.is_included,
            includes_upper=upper.is_included,
            includes_null=True,
        )

    def tightest_floor(self) -> Value | None:
        """A row above it is above the position, and above every reader's floor."""
        floors = [c for each in self.source.filters for c in each.comparisons if c.is_floor]
        value, is_exact = self.value_of(
            f"greatest({self.watermark}, {bound_of('greatest', floors)})"
        )
        return value if value is None or is_exact else _widened(value, is_floor=False)

    def _loosest_edge(self, *, is_floor: bool) -> _Edge:
        """A filter keeps to the tightest of its comparisons, and the load to the loosest filter."""
        tightest, loosest = ("greatest", "least") if is_floor else ("least", "greatest")
        by_filter = [
            [comparison for comparison in each.comparisons if comparison.is_floor == is_floor]
            for each in self.source.filters
        ]
        edges = [bound_of(tightest, comparisons) for comparisons in by_filter]
        is_unbounded = " OR ".join(f"{edge} IS NULL" for edge in edges)
        edge = f"if({is_unbounded}, NULL, {loosest}({', '.join(edges)}))"
        value, is_exact = self.value_of(edge)
        if self.type == "TIMESTAMP_NS":
            is_exact = False  # A driver compares microseconds.
        if value is not None and not is_exact:
            value = _widened(value, is_floor=is_floor)
        if value is None or not is_exact:
            return _Edge(value, is_included=True)
        passes = " OR ".join(
            " AND ".join(comparison.condition(edge) for comparison in comparisons)
            for comparisons in by_filter
        )
        return _Edge(value, is_included=self.evaluate(f"coalesce({passes}, true)"))

    def value_of(self, expression: str) -> tuple[Value | None, bool]:
        """The value in the cursor's type, and whether that is exact. A time is rounded down."""
        type_ = "TIMESTAMP" if self.type.startswith("TIMESTAMP") else self.type
        typed = f"TRY_CAST({expression} AS {type_})"
        value, is_exact = sql.fetch_row(self.db, f"SELECT {typed}, {typed} = {expression}")
        if isinstance(value, str):  # A year that Python lacks.
            value = None
        elif isinstance(value, datetime) and self.type == TIMESTAMPTZ:
            value = value.replace(tzinfo=UTC)
        return value, bool(is_exact)

    def evaluate(self, expression: str) -> Any:
        return sql.fetch_value(self.db, f"SELECT {expression}")


def _widened(value: Value, *, is_floor: bool) -> Value:
    """Move a rounded bound outwards, since the source's own type may be finer."""
    if not isinstance(value, date):
        return value - 1 if is_floor else value + 1
    if is_floor:
        return value  # A time has been rounded down.
    return value + (timedelta(seconds=1) if isinstance(value, datetime) else timedelta(days=1))


def bound_of(function: str, comparisons: Sequence[Comparison]) -> str:
    """SQL for the `least` or the `greatest` of their bounds, which is NULL if there are none."""
    return f"{function}({', '.join(variable(each.name) for each in comparisons) or 'NULL'})"
