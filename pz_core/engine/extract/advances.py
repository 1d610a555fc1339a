"""How far one load of an incremental source takes a sink."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage
from pz_core.engine.extract.cursor import Cursor, bound_of
from pz_core.errors import Code
from pz_core.graph import Comparison, CursorFilter
from pz_core.state.records import Advance, Position

HasRow = Callable[[Bounds], bool]
"""Whether the source has a row within the bounds."""


def find_advance(
    cursor: Cursor,
    filters: Sequence[CursorFilter],
    relation: str,
    stage: Stage,
    has_row: HasRow,
    began_at: datetime,
) -> Advance:
    """For a sink whose rows pass through `filters`.

    It moves to the newest row of `relation` that it gets. A `max_window` that holds no row is
    stepped over, but only if no row could still come into it when the read began.
    """
    ceilings = [c for each in filters for c in each.comparisons if not c.is_floor]
    newest = _newest_value(cursor, filters, ceilings, relation)
    max_window = bound_of("least", [ceiling for ceiling in ceilings if ceiling.moves])
    has_rows_left = stage.has_ended_early and newest is not None
    if cursor.evaluate(f"{max_window} IS NULL"):
        return Advance(_position(cursor, newest), behind=has_rows_left)

    until = bound_of("least", [ceiling for ceiling in ceilings if not ceiling.moves])
    is_last = cursor.evaluate(f"coalesce({max_window} >= {until}, false)")
    end = _last_value_within(cursor, ceilings)
    if cursor.is_time:
        is_closed = _is_past(cursor, end, began_at)
    else:
        is_closed = newest is not None or _has_row_above(cursor, end, has_row)
    if newest is None and is_closed:
        newest = cursor.evaluate(f"if({_is_new(cursor, end)}, {end}::VARCHAR, NULL)")
        if newest is None and not is_last:
            message = f"the window holds no '{cursor.name}' above the position"
            stage.warn(Code.BAD_WINDOW, message, "widen it, or no run will load more")
    behind = newest is not None and is_closed and not is_last
    return Advance(_position(cursor, newest), behind=behind or has_rows_left)


def _newest_value(
    cursor: Cursor, filters: Sequence[CursorFilter], ceilings: Sequence[Comparison], relation: str
) -> str | None:
    tests = [f"({cursor.condition(filters)})"]
    tests += [ceiling.condition(cursor.column) for ceiling in ceilings]
    tests.append(_is_new(cursor, cursor.column))
    if cursor.is_time:
        tests.append(f"isfinite({cursor.column})")
    newest: str | None = cursor.evaluate(
        f"max({cursor.column})::VARCHAR FROM {relation} WHERE {' AND '.join(tests)}"
    )
    return newest


def _last_value_within(cursor: Cursor, ceilings: Sequence[Comparison]) -> str:
    """SQL for the greatest value of the cursor's type that passes every ceiling."""
    edge = f"TRY_CAST({bound_of('least', ceilings)} AS {cursor.type})"
    passes = " AND ".join(ceiling.condition(edge) for ceiling in ceilings)
    before_edge = f"TRY_CAST({edge} - {_smallest_step(cursor.type)} AS {cursor.type})"
    return f"if({passes}, {edge}, {before_edge})"


def _smallest_step(type_: str) -> str:
    if type_ in ("TIMESTAMP_S", "TIMESTAMP_MS"):
        return "INTERVAL 1 second"
    if type_.startswith("TIMESTAMP"):
        return "INTERVAL 1 microsecond"
    if decimal := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", type_):
        places = int(decimal[1])
        return f"{10**-places:.{places}f}"
    return "1"


def _is_past(cursor: Cursor, end: str, began_at: datetime) -> bool:
    second = began_at.replace(microsecond=0)  # A source may note only whole seconds.
    present = second.date() if cursor.type == "DATE" else second
    return bool(cursor.evaluate(f"{end}::TIMESTAMP < {sql.literal(present)}::TIMESTAMP"))


def _has_row_above(cursor: Cursor, end: str, has_row: HasRow) -> bool:
    value, _ = cursor.value_of(end)
    if value is None:
        return False
    return has_row(Bounds(column=cursor.name, lower=value, includes_lower=False))


def _is_new(cursor: Cursor, value: str) -> str:
    return f"{value} > {cursor.watermark}" if cursor.position else "true"


def _position(cursor: Cursor, value: str | None) -> Position | None:
    return None if value is None else Position(cursor=cursor.name, type=cursor.type, value=value)
