"""One load of an incremental source: its bounds, and where it leaves each sink."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.values.times import TIMESTAMPTZ
from pz_core.errors import Code, PzError
from pz_core.graph import Comparison, CursorFilter, SourceNode, variable, watermark_variable
from pz_core.state.records import MOMENT_TYPES, NUMBER_TYPES, Position


class Advance(NamedTuple):
    position: Position | None
    """None if it stays where it is."""
    behind: bool
    """A window left rows for another run."""


def is_cursor_type(type_: str) -> bool:
    return re.fullmatch(f"{NUMBER_TYPES}|{MOMENT_TYPES}", type_) is not None


def set_variables(db: sql.Database, variables: dict[str, str]) -> None:
    if variables:
        db.execute(
            ";".join(f"SET VARIABLE {sql.identifier(n)} = {v}" for n, v in variables.items())
        )


@dataclass
class Increment:
    source: SourceNode
    position: Position | None
    stage: Stage
    type: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """The watermark and each bound, as constants."""

    @property
    def column(self) -> str:
        return sql.identifier(self.source.cursor)

    @property
    def _is_time(self) -> bool:
        return re.fullmatch(MOMENT_TYPES, self.type) is not None

    def fix_bounds(self, type_: str) -> None:
        """Work out the bounds for a cursor of this type, unless that is done."""
        self.type = type_
        self._require_usable_cursor()
        if self.variables:
            return
        stored = self.position
        watermark = f"{sql.literal(stored.value)}::{stored.type}" if stored else f"NULL::{type_}"
        own = {watermark_variable(self.source.name): watermark}
        set_variables(self.stage.db, own)
        self.variables = own | {
            comparison.name: self._evaluate(comparison, each)
            for each in self.source.filters
            for comparison in each.comparisons
        }
        set_variables(self.stage.db, self.variables)

    def fix_bounds_of_empty_load(self) -> None:
        """With no rows a cursor has no type of its own, so any that suits the bounds will do."""
        *others, last = [self.position.type] if self.position else ["BIGINT", "TIMESTAMP"]
        for type_ in others:
            try:
                return self.fix_bounds(type_)
            except PzError:
                continue
        return self.fix_bounds(last)

    def _require_usable_cursor(self) -> None:
        name, stored = self.source.cursor or "", self.position
        hint = "declare its type in `columns`"
        if not is_cursor_type(self.type):
            message = f"the cursor '{name}' is {self.type}: no integer, decimal, date or timestamp"
        elif stored and (stored.cursor.lower(), stored.rank[0]) != (name.lower(), self._is_time):
            message = f"the cursor is '{name}' {self.type}, and was '{stored.cursor}' {stored.type}"
            hint = f"run `pz state set {self.source.full_name} VALUE`, or with --full-refresh"
        else:
            return
        raise PzError(self.source.filters[0].location.problem(Code.BAD_CURSOR, message, hint))

    def _evaluate(self, comparison: Comparison, of: CursorFilter) -> str:
        try:
            type_, text = self._row(
                f"SELECT typeof(b), b::VARCHAR FROM (SELECT {comparison.bound} AS b)"
            )
            type_ = self.type if type_ in ("VARCHAR", '"NULL"') else type_
            constant = f"{sql.literal(text)}::{type_}"
            self._row(f"SELECT NULL::{self.type} > {constant}, {constant}")
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            reason = sql.explain_error(error).message.split("\n")[0]
            message = f"this bound does not suit the {self.type} cursor '{of.column}': {reason}"
            hint = "compare a time with times and intervals, and a number with numbers"
            raise PzError(of.location.problem(Code.BAD_CURSOR, message, hint)) from None
        return constant

    def condition(self) -> str:
        """Holds for the rows that any reader sees."""
        return " OR ".join(each.condition(self.column) for each in self.source.filters)

    def pushed_bounds(self) -> Bounds | None:
        """No narrower than `condition`. NULL cursors come along, to be counted."""
        lower, includes_lower = self._envelope(floors=True)
        upper, includes_upper = self._envelope(floors=False)
        if lower is None and upper is None:
            return None
        return Bounds(
            column=self.source.cursor or "",
            lower=lower,
            upper=upper,
            includes_lower=includes_lower,
            includes_upper=includes_upper,
            includes_null=True,
        )

    def _envelope(self, *, floors: bool) -> tuple[Value | None, bool]:
        tightest, loosest = ("greatest", "least") if floors else ("least", "greatest")
        groups = [[c for c in f.comparisons if c.is_floor == floors] for f in self.source.filters]
        own = [_over(tightest, group) for group in groups]
        unbounded = " OR ".join(f"{each} IS NULL" for each in own)
        edge = f"if({unbounded}, NULL, {loosest}({', '.join(own)}))"
        strict = all(len(c.operator) == 1 for group in groups for c in group)
        value, exact = self._value(edge)
        exact = exact and self.type != "TIMESTAMP_NS"  # A driver compares microseconds.
        if value is not None and not exact:
            # The source's own type may be finer than the one that the bound was rounded to.
            if not isinstance(value, date):
                value += -1 if floors else 1
            elif not floors:
                value += timedelta(seconds=1) if isinstance(value, datetime) else timedelta(days=1)
        return value, not (strict and exact)

    def _value(self, edge: str) -> tuple[Value | None, bool]:
        """In the cursor's type, and whether that is exact. A time is rounded down."""
        type_ = "TIMESTAMP" if self.type.startswith("TIMESTAMP") else self.type
        typed = f"TRY_CAST({edge} AS {type_})"
        value, exact = self._row(f"SELECT {typed}, {typed} = {edge}")
        if isinstance(value, datetime) and self.type == TIMESTAMPTZ:
            value = value.replace(tzinfo=UTC)
        return (None if isinstance(value, str) else value), bool(exact)

    def warn_of_odd_cursors(self) -> None:
        infinite = f"count(*) FILTER ({self.column} = 'infinity')" if self._is_time else "0"
        nulls, endless = self._row(
            f"SELECT count(*) - count({self.column}), {infinite} FROM {self.stage.relation}"
        )
        for count, what, fate in (
            (nulls, "a NULL", "only by a sink's first load"),
            (endless, "an infinite", "on every run"),
        ):
            if count:
                rows = f"{count:,} row{'s have' if count > 1 else ' has'}"
                message = f"{rows} {what} '{self.source.cursor}'"
                hint = f"give them a value: such rows are loaded {fate}"
                self.stage.warn(Code.BAD_CURSOR, message, hint)

    def position_reached_by_a_row(self) -> Value | None:
        """None also where a window of time can have moved it past the last row."""
        has_window = any(each.has_window for each in self.source.filters)
        if self.position is None or (has_window and self._is_time):
            return None
        return self._value(variable(watermark_variable(self.source.name)))[0]

    def warn_of_shrunken_source(self) -> None:
        assert self.position is not None
        message = (
            f"every '{self.source.cursor}' is below the position {self.position.value}, "
            "so no row is loaded until one passes it"
        )
        setting = f"pz state set {self.source.full_name} VALUE"
        hint = f"if the source was reset or restored, run `{setting}`, or use --full-refresh"
        self.stage.warn(Code.BAD_CURSOR, message, hint)

    def advance(self, filters: Sequence[CursorFilter], exists: Callable[[Bounds], bool]) -> Advance:
        """For a sink behind `filters`. `exists` says if the source has a row within some bounds."""
        ceilings = [c for each in filters for c in each.comparisons if not c.is_floor]
        tests = [f"({' OR '.join(each.condition(self.column) for each in filters)})"]
        tests += [ceiling.condition(self.column) for ceiling in ceilings]
        tests += [self._is_new(self.column), *[f"isfinite({self.column})"] * self._is_time]
        rows = f"{self.stage.relation} WHERE {' AND '.join(tests)}"
        [newest] = self._row(f"SELECT max({self.column})::VARCHAR FROM {rows}")
        moving = _over("least", [ceiling for ceiling in ceilings if ceiling.moves])
        fixed = _over("least", [ceiling for ceiling in ceilings if not ceiling.moves])
        if self._row(f"SELECT {moving} IS NULL")[0]:
            return Advance(self._position(newest), behind=False)
        [at_end] = self._row(f"SELECT coalesce({moving} >= {fixed}, false)")
        end = self._last_value_within(ceilings)
        passed = self._is_passed(end, exists) if self._is_time or newest is None else True
        if newest is None and passed:
            [newest] = self._row(f"SELECT if({self._is_new(end)}, {end}::VARCHAR, NULL)")
            if newest is None and not at_end:
                message = f"the window holds no '{self.source.cursor}' above the position"
                self.stage.warn(Code.BAD_WINDOW, message, "widen it, or no run will load more")
        return Advance(self._position(newest), behind=newest is not None and passed and not at_end)

    def _last_value_within(self, ceilings: Sequence[Comparison]) -> str:
        scale = re.search(r",(\d+)", self.type)
        unit = f"{10 ** -int(scale[1]):.{scale[1]}f}" if scale else "1"
        if self.type.startswith("TIMESTAMP"):
            coarse = self.type in ("TIMESTAMP_S", "TIMESTAMP_MS")
            unit = "INTERVAL 1 second" if coarse else "INTERVAL 1 microsecond"
        edge = f"TRY_CAST({_over('least', ceilings)} AS {self.type})"
        inside = " AND ".join(ceiling.condition(edge) for ceiling in ceilings)
        return f"if({inside}, {edge}, TRY_CAST({edge} - {unit} AS {self.type}))"

    def _is_passed(self, end: str, exists: Callable[[Bounds], bool]) -> bool:
        """Whether no row can still come at or below `end`."""
        if self._is_time:
            present = "current_date" if self.type == "DATE" else "now()"
            return bool(self._row(f"SELECT {end} < {present}")[0])
        value, _ = self._value(end)
        beyond = Bounds(column=self.source.cursor or "", lower=value, includes_lower=False)
        return value is not None and exists(beyond)

    def _is_new(self, value: str) -> str:
        watermark = variable(watermark_variable(self.source.name))
        return f"{value} > {watermark}" if self.position else "true"

    def _position(self, value: str | None) -> Position | None:
        cursor = self.source.cursor or ""
        return None if value is None else Position(cursor=cursor, type=self.type, value=value)

    def _row(self, query: str) -> tuple[Any, ...]:
        return sql.fetch_row(self.stage.db, query)


def _over(function: str, comparisons: Sequence[Comparison]) -> str:
    return f"{function}({', '.join(variable(each.name) for each in comparisons) or 'NULL'})"
