"""Gives the destination a column for each staged one, and fits the staged values to them."""

from collections.abc import Sequence
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import Write, WriteOptions, strategy_of
from pz_core.connectors.databases.destination import Destination, FittedRows
from pz_core.connectors.databases.round_trips import require_survival
from pz_core.connectors.databases.tables import TableColumn, column_named
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.destination import fitted, plan_growth
from pz_core.connectors.values.kept_times import VALID_FROM


def prepare_table(
    destination: Destination, existing: Sequence[TableColumn] | None, request: Write[WriteOptions]
) -> FittedRows:
    """Create the table, or add what it lacks. Raises if a staged value would not survive in it.

    `existing` has the table's columns, or is None if there is no table yet.
    """
    dialect, table, stage = destination.dialect, destination.table, destination.stage
    staged = sql.columns_of(stage.db, stage.relation)
    keys = keys_of_new_table(staged, request.options)

    def native_type(column: sql.Column) -> str:
        return dialect.native_type(column, stage, is_key=column.name in keys)

    if existing is None:
        natives = {column.name: native_type(column) for column in staged}
        dialect.create_described(table, natives, keys, request.descriptions)
        return _fit(destination, staged, dialect.describe(table) or [])

    types = {column.name: column.type for column in existing}
    defaulted = {column.name for column in existing if column.has_default}
    growth = plan_growth(stage, types, defaulted, request.options.schema_policy, str(table))
    if not (growth.columns or growth.widened):
        return _fit(destination, staged, existing)

    # MySQL cannot undo a definition, so the columns that are there already are checked first.
    _fit(destination, staged, existing, skipped=growth.columns)
    alter = f"ALTER TABLE {destination.relation}"
    for column in growth.columns:
        dialect.add_column(table, column.name, native_type(column), request.descriptions)
    for name, type_ in growth.widened.items():
        destination.transport.execute(f"{alter} ALTER COLUMN {dialect.quote(name)} TYPE {type_}")
    return _fit(destination, staged, dialect.describe(table) or [])


def keys_of_new_table(staged: Sequence[sql.Column], options: WriteOptions) -> list[str]:
    keys = [find_column(key, [column.name for column in staged]) for key in options.keys]
    if strategy_of(options).keeps_history:
        keys.append(VALID_FROM)
    return keys


def fit_keys(destination: Destination, keys: str, existing: Sequence[TableColumn]) -> FittedRows:
    """For a relation that has only the key's columns."""
    destination = replace(destination, stage=replace(destination.stage, relation=keys))
    return _fit(destination, sql.columns_of(destination.stage.db, keys), existing)


def _fit(
    destination: Destination,
    staged: Sequence[sql.Column],
    existing: Sequence[TableColumn],
    skipped: Sequence[sql.Column] = (),
) -> FittedRows:
    """Match the staged columns with the table's, and check the values of all but the `skipped`."""
    matched: list[TableColumn] = []
    names_and_types: list[tuple[str, str | None]] = []
    for staged_column in staged:
        if staged_column in skipped:
            names_and_types.append((staged_column.name, None))
        else:
            column = column_named(staged_column.name, existing)
            matched.append(column)
            names_and_types.append((column.name, column.type))
    subquery = fitted(destination.stage, names_and_types, str(destination.table))
    require_survival(destination, matched, subquery)
    return FittedRows(subquery, matched)
