"""The rows past a mirror's cursor, less its `lookback`."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

from pz_core import sql
from pz_core.connectors.api import Bounds, Held, Stage, Sync
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.errors import Code, ConnectorError
from pz_core.state.records import is_cursor_type


def recent_rows(held: Held, refreshed_at: datetime, sync: Sync, stage: Stage) -> Bounds | None:
    """None if the cursor sets no bounds, or has no value yet."""
    if sync.cursor is None or not (sync.keeps_deleted or sync.lookback):
        return None
    rows = StagedRows(stage.db, held.open())
    cursor = column_named(sync.cursor, rows.columns)
    if not rows.has_value_in(cursor):
        return None
    require_orderable(cursor, sync)

    name = sql.identifier(cursor.name)
    newest = f"max({name})"
    if is_moment(cursor.type):
        # One row with a wrong year must not hide every change until then.
        ahead = f"{name}::TIMESTAMP > {sql.literal(refreshed_at.replace(tzinfo=None))}"
        newest = f"max({name}::TIMESTAMP) FILTER (isfinite({name}) AND NOT {ahead})"
    lower = sql.fetch_value(stage.db, f"SELECT {newest} FROM {rows.relation}")
    if lower is None or isinstance(lower, str):  # The latter is a year that Python lacks.
        return None
    if sync.lookback_step:
        lower = _less(lower, sync)
    if isinstance(lower, datetime):
        lower = _as_type(lower, cursor.type)
    return Bounds(column=cursor.name, lower=lower, includes_null=sync.keeps_deleted)


def require_orderable(cursor: sql.Column, sync: Sync) -> None:
    if not is_cursor_type(cursor.type):
        message = (
            f"the cursor '{cursor.name}' is {cursor.type}: no integer, decimal, date or timestamp"
        )
        raise ConnectorError(Code.BAD_CURSOR, message, "declare its type in `columns`")
    step = sync.lookback_step
    if step is not None and isinstance(step, timedelta) != is_moment(cursor.type):
        message = (
            f"lookback: {sync.lookback} does not suit the {cursor.type} cursor '{cursor.name}'"
        )
        hint = "write a duration such as 10m for a time, and a number for a number"
        raise ConnectorError(Code.BAD_CURSOR, message, hint)


def _less(value: Any, sync: Sync) -> Any:
    step = sync.lookback_step
    if isinstance(step, timedelta):
        return value - min(step, value - datetime.min.replace(tzinfo=value.tzinfo))
    return type(value)(value - step)


def _as_type(moment: datetime, type_: str) -> date:
    if type_ == "DATE":
        return moment.date()
    return moment.replace(tzinfo=UTC) if type_ == TIMESTAMPTZ else moment
