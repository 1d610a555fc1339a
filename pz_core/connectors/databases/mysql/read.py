"""Stages the rows of a MySQL result, which arrive as CSV files."""

from collections.abc import Mapping, Sequence
from functools import partial

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.csv_files import CsvFile, scan, stage_csv
from pz_core.connectors.databases.dialect import AnyDialect, Dialect
from pz_core.connectors.databases.mysql import types
from pz_core.connectors.databases.mysql.charsets import warn_of_lost_characters
from pz_core.connectors.databases.mysql.result_rows import NULL_TEXT, SEPARATOR
from pz_core.connectors.databases.mysql.transport import MySqlTransport
from pz_core.connectors.databases.tables import SourceQuery, TableColumn
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.loader import Input, RawColumn
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, counted

_ZERO_DATE = "0000-00-00"
# The server prints the other types as a cast to text would, and in half the time.
_NEEDING_A_CAST = ("BLOB", "BIT", "FLOAT", "DOUBLE", "JSON")


def fetch(
    dialect: Dialect[MySqlTransport],
    query: SourceQuery,
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    columns = query.columns
    sent = [_as_sent(column, dialect.quote(column.name)) for column in columns]
    arriving = dialect.transport.copy_out(query.select(sent), stage)
    files = stage_csv(arriving, partial(_input, columns, declared or {}), declared, stage)
    warn_of_lost_characters(dialect, query)
    dates = {cell: each for cell, each in _cells(columns).items() if is_moment(each.type or "")}
    if dates and (doubtful := list(filter(_may_hold_zero_date, files))):
        for cell, column in dates.items():
            _warn_of_zero_dates(column, cell, _scan(columns, doubtful), stage)


def row_as_json(dialect: AnyDialect, columns: Sequence[TableColumn]) -> str:
    texts = (types.readable(column, dialect.quote(column.name)) for column in columns)
    return f"JSON_ARRAY({', '.join(texts)})"


def _as_sent(column: TableColumn, name: str) -> str:
    return types.readable(column, name) if column.native in _NEEDING_A_CAST else name


def _cells(columns: Sequence[TableColumn]) -> dict[str, TableColumn]:
    return {f"c{number}": column for number, column in enumerate(columns)}


def _scan(columns: Sequence[TableColumn], files: Sequence[CsvFile]) -> str:
    cell_types = {"filler": "VARCHAR"}
    for cell, column in _cells(columns).items():
        stays_text = column.type is None or column.type == "BLOB" or is_moment(column.type)
        cell_types[cell] = "VARCHAR" if stays_text else str(column.type)
    return scan(files, cell_types, separator=SEPARATOR, null=NULL_TEXT)


def _input(
    columns: Sequence[TableColumn],
    declared: Mapping[str, str],
    files: Sequence[CsvFile],
    *,
    parsed: bool,
) -> Input:
    wanted = {folded(name): type_ for name, type_ in declared.items()}
    raw = []
    values = []
    for cell, column in _cells(columns).items():
        # Another type is made from the server's own text.
        keeps_its_type = wanted.get(folded(column.name), column.type) == column.type
        raw.append(_raw_column(column, parsed=parsed and keeps_its_type))
        values.append(f"{_value(column, cell)}::{raw[-1].type} AS {sql.identifier(column.name)}")
    return Input(query=f"SELECT {', '.join(values)} FROM {_scan(columns, files)}", columns=raw)


def _raw_column(column: TableColumn, *, parsed: bool) -> RawColumn:
    if column.type is None:
        holds_times = column.native.startswith("TIME")
        return RawColumn(column.name, holds="strings" if holds_times else "decimals")
    if is_moment(column.type) and not parsed:
        return RawColumn(column.name, wanted=column.type)
    return RawColumn(column.name, column.type)


def _value(column: TableColumn, cell: str) -> str:
    if is_moment(column.type or ""):
        return f"if({_is_zero_date(cell)}, NULL, {cell})"
    return f"unhex({cell})" if column.type == "BLOB" else cell


def _may_hold_zero_date(file: CsvFile) -> bool:
    return _ZERO_DATE.encode() in file.path.read_bytes()


def _is_zero_date(cell: str) -> str:
    return f"starts_with({cell}, '{_ZERO_DATE}')"


def _warn_of_zero_dates(column: TableColumn, cell: str, rows: str, stage: Stage) -> None:
    count = sql.fetch_value(stage.db, f"SELECT count(*) FROM {rows} WHERE {_is_zero_date(cell)}")
    if count:
        message = f"read {counted(count, 'zero date')} in '{column.name}' as NULL"
        stage.warn(Code.INEXACT, message, "to keep them, cast it to CHAR in a `query`")
