"""Appends to, replaces or merges into a table, within the caller's transaction."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import (
    Bounds,
    Write,
    WriteOptions,
    warn_of_missing_table,
    warn_of_rows_already_there,
)
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.foreign_keys import refuse_cascading_delete
from pz_core.connectors.databases.merge import merge, warn_of_discarded
from pz_core.connectors.databases.round_trips import require_survival
from pz_core.connectors.databases.session import Session, TableColumn, where
from pz_core.connectors.values.binding import find_column
from pz_core.connectors.values.fitting import fitted, plan_growth
from pz_core.errors import Code, ConnectorError


def write_table(destination: Destination[Session], request: Write[WriteOptions]) -> None:
    options = request.options
    existing = destination.session.describe(destination.table)
    if request.expects == "earlier rows" and existing is None:
        warn_of_missing_table(str(destination.table), destination.stage)
    if request.expects == "no rows" and existing is not None:
        _warn_unless_empty(destination)
    columns, rows = _prepare(destination, existing, options)
    destination.warn_of_overwriting()
    if options.strategy == "merge":
        merge(destination, columns, [_named(key, columns) for key in options.keys], rows)
    else:
        if options.strategy == "replace":
            _delete(destination, _window(destination, request.window, columns))
        _append(destination, columns, rows)
    destination.advance_sequences(columns, rows)


def _warn_unless_empty(destination: Destination[Session]) -> None:
    found = destination.session.execute_if_allowed(f"SELECT 1 FROM {destination.relation} LIMIT 1")
    if found != []:
        place = str(destination.table)
        warn_of_rows_already_there(place, destination.stage, is_sure=found is not None)


def _prepare(
    destination: Destination[Session], existing: Sequence[TableColumn] | None, options: WriteOptions
) -> tuple[list[TableColumn], str]:
    """Creates or grows the table. Returns its column for each staged one, and the fitted rows."""
    session, stage, table = destination.session, destination.stage, destination.table
    staged = sql.columns_of(stage.db, stage.relation)
    keys = [find_column(key, [column.name for column in staged]) for key in options.keys]

    def native(column: sql.Column) -> str:
        return destination.native_type(column, is_key=column.name in keys)

    if existing is None:
        destination.create([(column.name, native(column)) for column in staged], keys)
        return _fit(destination, staged, session.describe(table) or [])
    types = {column.name: column.type for column in existing}
    defaulted = {column.name for column in existing if column.has_default}
    growth = plan_growth(stage, types, defaulted, options.schema_policy, str(table))
    if not (growth.columns or growth.widened):
        return _fit(destination, staged, existing)
    # MySQL cannot undo a definition, so the columns that are there already are checked first.
    _fit(destination, staged, existing, skipped=growth.columns)
    altering = f"ALTER TABLE {destination.relation}"
    for column in growth.columns:
        session.execute(f"{altering} ADD COLUMN {session.quote(column.name)} {native(column)}")
    for name, type_ in growth.widened.items():
        session.execute(f"{altering} ALTER COLUMN {session.quote(name)} TYPE {type_}")
    return _fit(destination, staged, session.describe(table) or [])


def _fit(
    destination: Destination[Session],
    staged: Sequence[sql.Column],
    existing: Sequence[TableColumn],
    skipped: Sequence[sql.Column] = (),
) -> tuple[list[TableColumn], str]:
    found = {column: _named(column.name, existing) for column in staged if column not in skipped}
    targets = [
        (found[column].name, found[column].type) if column in found else (column.name, None)
        for column in staged
    ]
    rows = fitted(destination.stage, targets, str(destination.table))
    columns = list(found.values())
    require_survival(destination, columns, rows)
    return columns, rows


def _named(name: str, columns: Sequence[TableColumn]) -> TableColumn:
    by_name = {column.name: column for column in columns}
    return by_name.get(name) or by_name[find_column(name, list(by_name))]


def _window(
    destination: Destination[Session], window: Bounds | None, columns: Sequence[TableColumn]
) -> str | None:
    if window is None:
        return None
    column = _named(window.column, columns)
    condition = destination.session.condition(window, column)
    if condition is None:
        message = f"the window_column '{column.name}' is {column.native} in {destination.table}"
        raise ConnectorError(Code.BAD_CURSOR, message, "make it a date or a timestamp there")
    return condition


def _delete(destination: Destination[Session], condition: str | None) -> None:
    refuse_cascading_delete(destination, condition)
    destination.delete(condition)
    left = f"SELECT 1 FROM {destination.relation}{where(condition)} LIMIT 1"
    if destination.may_discard_rows() and destination.session.execute_if_allowed(left):
        warn_of_discarded(destination, "kept old rows from being deleted")


def _append(destination: Destination[Session], columns: Sequence[TableColumn], rows: str) -> None:
    if not destination.may_discard_rows():
        destination.insert(columns, rows)
        return
    before = destination.count_redirected()
    taken = destination.insert(columns, rows)
    arrived = max(taken, destination.count_redirected() - before)
    sent = sql.fetch_value(destination.stage.db, f"SELECT count(*) FROM {rows}")
    if arrived < sent:
        warn_of_discarded(destination, f"kept out {sent - arrived:,} of the {sent:,} rows")
