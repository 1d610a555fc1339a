"""Writes staged rows to a table by the sink's strategy, within the caller's transaction."""

from collections.abc import Callable, Mapping

from pz_core import sql
from pz_core.connectors.api import (
    APPEND,
    MERGE,
    REPLACE,
    Bounds,
    Strategy,
    Write,
    WriteOptions,
    strategy_of,
    warn_of_missing_table,
    warn_of_rows_already_there,
)
from pz_core.connectors.databases.columns import prepare_table
from pz_core.connectors.databases.destination import Destination, FittedRows
from pz_core.connectors.databases.foreign_keys import refuse_cascading_delete
from pz_core.connectors.databases.merge import merge
from pz_core.connectors.databases.tables import column_named, where
from pz_core.errors import Code, ConnectorError


def write_table(destination: Destination, request: Write[WriteOptions]) -> None:
    dialect, table, stage = destination.dialect, destination.table, destination.stage
    existing = dialect.describe(table)
    if request.expects == "earlier rows" and existing is None:
        warn_of_missing_table(str(table), stage)
    if request.expects == "no rows" and existing is not None:
        _warn_unless_empty(destination)
    rows = prepare_table(destination, existing, request.options)
    dialect.warn_of_overwriting(table)
    write_rows = WRITERS[strategy_of(request.options)]
    write_rows(destination, rows, request)
    dialect.advance_sequences(table, rows.columns, rows.subquery, stage)


def _append(destination: Destination, rows: FittedRows, request: Write[WriteOptions]) -> None:
    dialect, table = destination.dialect, destination.table
    if not dialect.may_discard_rows(table):
        destination.insert(rows)
        return
    redirected_before = dialect.count_redirected(table)
    taken = destination.insert(rows)
    arrived = max(taken, dialect.count_redirected(table) - redirected_before)
    sent = sql.fetch_value(destination.stage.db, f"SELECT count(*) FROM {rows.subquery}")
    if arrived < sent:
        destination.warn_of_discarded(f"kept out {sent - arrived:,} of the {sent:,} rows")


def _replace(destination: Destination, rows: FittedRows, request: Write[WriteOptions]) -> None:
    condition = _within(request.window, destination, rows) if request.window else None
    _delete(destination, condition)
    _append(destination, rows, request)


def _merge(destination: Destination, rows: FittedRows, request: Write[WriteOptions]) -> None:
    merge(destination, rows, [column_named(key, rows.columns) for key in request.options.keys])


Writer = Callable[[Destination, FittedRows, Write[WriteOptions]], None]

WRITERS: Mapping[Strategy, Writer] = {APPEND: _append, REPLACE: _replace, MERGE: _merge}
"""The strategies that every database can write."""


def _warn_unless_empty(destination: Destination) -> None:
    any_row = f"SELECT 1 FROM {destination.relation} LIMIT 1"
    found = destination.transport.execute_if_allowed(any_row)
    if found is None:
        warn_of_rows_already_there(str(destination.table), destination.stage, is_sure=False)
    elif found:
        warn_of_rows_already_there(str(destination.table), destination.stage)


def _within(window: Bounds, destination: Destination, rows: FittedRows) -> str:
    """The condition that holds for the table's rows in the window."""
    column = column_named(window.column, rows.columns)
    condition = destination.dialect.condition(window, column)
    if condition is None:
        message = f"the window_column '{column.name}' is {column.native} in {destination.table}"
        raise ConnectorError(Code.BAD_CURSOR, message, "make it a date or a timestamp there")
    return condition


def _delete(destination: Destination, condition: str | None) -> None:
    refuse_cascading_delete(destination, condition)
    destination.dialect.delete(destination.table, condition)
    if destination.dialect.may_discard_rows(destination.table):
        any_left = f"SELECT 1 FROM {destination.relation}{where(condition)} LIMIT 1"
        if destination.transport.execute_if_allowed(any_left):
            destination.warn_of_discarded("kept old rows from being deleted")
