"""Stages the CSV files that COPY gives."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import types
from pz_core.connectors.databases.postgres.copy import CsvFile
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.errors import Code, ConnectorError

# From a cell's text to these types. An array that is no list stays whole, and so is refused.
_DECODED = {
    "BLOB": "unhex({0})",
    "VARCHAR[]": "CASE WHEN NOT json_valid({0}) THEN [{0}] ELSE {0}::JSON::VARCHAR[] END",
}
_LEAST_LINE_BYTES = 2_000_000


class CsvColumn(NamedTuple):
    source: TableColumn
    as_text: bool
    """It is declared varchar, and so is to stay as Postgres prints it."""


def csv_columns(
    columns: Sequence[TableColumn], declared: Mapping[str, str] | None
) -> list[CsvColumn]:
    texts = {folded(name) for name, type_ in (declared or {}).items() if type_ == "VARCHAR"}
    return [CsvColumn(column, as_text=folded(column.name) in texts) for column in columns]


def select_list(columns: Sequence[CsvColumn]) -> list[str]:
    values = [types.readable(column.source, as_text=column.as_text) for column in columns]
    if len(values) == 1:
        values.append("0")  # A filler, since a lone NULL would be a blank line.
    return values


def stage_files(
    files: Sequence[CsvFile],
    columns: Sequence[CsvColumn],
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    # The CSV reader is the fastest at parsing values, but would pass over the BC after a date.
    reader_parses = not any(map(_may_hold_bc_date, files))
    try:
        load(_input(files, columns, reader_parses=reader_parses), declared, stage)
    except duckdb.ConversionException:
        # As text, the value that does not fit is found and named.
        load(_input(files, columns, reader_parses=False), declared, stage)
    sent = sum(file.rows for file in files)
    staged = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
    if sent != staged:
        message = f"of {sent:,} rows, {staged:,} arrived"
        raise ConnectorError(Code.INEXACT, message, "this is a bug in pz")


def _may_hold_bc_date(file: CsvFile) -> bool:
    with file.path.open("rb") as opened:
        while lines := opened.read(2**20) + opened.readline():
            if b" BC" in lines and re.search(rb' BC[,"\n]', lines):
                return True
    return False


def _input(files: Sequence[CsvFile], columns: Sequence[CsvColumn], *, reader_parses: bool) -> Input:
    raw = [_raw_column(column, reader_parses=reader_parses) for column in columns]
    cell_types = {}
    values = []
    for index, column in enumerate(raw):
        cell = f"c{index}"
        if column.type in _DECODED:
            cell_types[cell] = "VARCHAR"
            value = _DECODED[column.type].format(cell)
        else:
            cell_types[cell] = column.type
            value = cell
        values.append(f"{value} AS {sql.identifier(column.name)}")
    if len(raw) == 1:
        cell_types["filler"] = "VARCHAR"
    longest = max(_LEAST_LINE_BYTES, *(file.longest_row + 2 for file in files))
    scan = (
        f"read_csv({sql.glob_literal(file.path for file in files)}, "
        f"columns = {sql.literal(cell_types)}, "
        "header = false, auto_detect = false, delim = ',', quote = '\"', escape = '\"', "
        "new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, "
        f"compression = 'none', max_line_size = {longest}, buffer_size = {4 * longest})"
    )
    return Input(query=f"SELECT {', '.join(values)} FROM {scan}", columns=raw)


def _raw_column(column: CsvColumn, *, reader_parses: bool) -> RawColumn:
    name = column.source.name
    type_ = "VARCHAR" if column.as_text else column.source.type
    if type_ is None:
        return RawColumn(name, holds="decimals")
    if type_ == "JSON[]":  # Each item arrives as a JSON string that holds its document.
        return RawColumn(name, "VARCHAR[]", wanted=type_)
    if type_ == "BLOB" or (reader_parses and not type_.endswith("]")):
        return RawColumn(name, type_)
    return RawColumn(name, wanted=type_)
