"""The rows past a mirror's cursor, less its `lookback`."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

from pz_core import sql
from pz_core.connectors.api import Bounds, Held, Stage, Sync
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment
from pz_core.engine.extract.rows import StagedRows, column_named
from pz_core.errors import Code, ConnectorError
from pz_core.state.records import is_cursor_type
from pz_core.store.mirrors import Mirror


def recent_rows(mirror: Mirror, held: Held, sync: Sync, stage: Stage) -> Bounds | None:
    """None if the cursor sets no bounds, or has no value yet."""
    if sync.cursor is None or not (sync.keeps_deleted or sync.lookback):
        return None
    greatest = mirror.greatest_cursor
    if not sync.keeps_deleted:
        greatest = greatest_cursor(StagedRows(stage.db, held.open()), sync, mirror.refreshed_at)
    if greatest is None:
        return None
    cursor = column_named(sync.cursor, mirror.contents.columns)
    require_orderable(cursor, sync)

    type_ = "TIMESTAMP" if is_moment(cursor.type) else cursor.type
    lower = sql.fetch_value(stage.db, f"SELECT {sql.literal(greatest)}::{type_}")
    if isinstance(lower, str):  # A year that Python lacks.
        return None
    if sync.lookback_step:
        lower = _less(lower, sync)
    if isinstance(lower, datetime):
        lower = _as_type(lower, cursor.type)
    return Bounds(column=cursor.name, lower=lower, includes_null=sync.keeps_deleted)


def greatest_cursor(rows: StagedRows, sync: Sync, read_at: datetime) -> str | None:
    """As text. None if no row has one."""
    assert sync.cursor is not None
    cursor = column_named(sync.cursor, rows.columns)
    if not rows.has_value_in(cursor):
        return None
    require_orderable(cursor, sync)
    name = sql.identifier(cursor.name)
    greatest = f"max({name})"
    if is_moment(cursor.type):
        # One row with a wrong year must not hide every change until then.
        ahead = f"{name}::TIMESTAMP > {sql.literal(read_at.replace(tzinfo=None))}"
        greatest = f"max({name}::TIMESTAMP) FILTER (isfinite({name}) AND NOT {ahead})"
    text: str | None = sql.fetch_value(
        rows.db, f"SELECT ({greatest})::VARCHAR FROM {rows.relation}"
    )
    return text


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
