"""Stages rows that MySQL sends as JSON arrays of texts."""

from collections.abc import Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.dialect import AnyDialect, Dialect
from pz_core.connectors.databases.mysql import types
from pz_core.connectors.databases.mysql.transport import ZERO_DATE, MySqlTransport
from pz_core.connectors.databases.tables import SourceQuery, TableColumn
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, counted


def fetch(
    dialect: Dialect[MySqlTransport],
    query: SourceQuery,
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    # One value for each row, since the driver's time goes by the value.
    row = f"CAST({row_as_json(dialect, query.columns)} AS BINARY)"
    spool = dialect.transport.copy_out(query.select([row]), stage)
    cells = {f"cells[{number}]": column for number, column in enumerate(query.columns, 1)}
    values = ", ".join(
        f"{_value(column, cell)} AS {sql.identifier(column.name)}" for cell, column in cells.items()
    )
    raw = [_raw_column(column) for column in query.columns]
    load(Input(query=f"SELECT {values} FROM {spool.rows}", columns=raw), declared, stage)
    if spool.may_hold_zero_date:
        for cell, column in cells.items():
            if is_moment(column.type or ""):
                _warn_of_zero_dates(column, cell, spool.rows, stage)


def row_as_json(dialect: AnyDialect, columns: Sequence[TableColumn]) -> str:
    texts = (types.readable(column, dialect.quote(column.name)) for column in columns)
    return f"JSON_ARRAY({', '.join(texts)})"


def _raw_column(column: TableColumn) -> RawColumn:
    if column.type is None:
        holds_times = column.native.startswith("TIME")
        return RawColumn(column.name, holds="strings" if holds_times else "decimals")
    if is_moment(column.type):
        return RawColumn(column.name, wanted=column.type)
    return RawColumn(column.name, column.type)


def _value(column: TableColumn, cell: str) -> str:
    """DuckDB SQL that turns the cell's text into what `_raw_column` declares."""
    if column.type is None:
        return cell
    if is_moment(column.type):
        return f"if({_is_zero_date(cell)}, NULL, {cell})"
    if column.type == "BLOB":
        return f"unhex({cell})"
    return f"{cell}::{column.type}"


def _is_zero_date(cell: str) -> str:
    return f"starts_with({cell}, '{ZERO_DATE}')"


def _warn_of_zero_dates(column: TableColumn, cell: str, rows: str, stage: Stage) -> None:
    count = sql.fetch_value(stage.db, f"SELECT count(*) FROM {rows} WHERE {_is_zero_date(cell)}")
    if count:
        message = f"read {counted(count, 'zero date')} in '{column.name}' as NULL"
        stage.warn(Code.INEXACT, message, "to keep them, cast it to CHAR in a `query`")
