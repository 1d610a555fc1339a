"""Stages the CSV files that COPY gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.parts import converting
from pz_core.connectors.databases.postgres import types
from pz_core.connectors.databases.postgres.copy import CsvFile
from pz_core.connectors.databases.postgres.texts import DECODED, TextColumn, raw_column
from pz_core.connectors.values.columns import distinct_names
from pz_core.connectors.values.loader import Input, RawColumn, load
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError

_LEAST_LINE_BYTES = 2_000_000


def select_list(columns: Sequence[TextColumn]) -> list[str]:
    values = [types.readable(column.source, as_text=column.as_text) for column in columns]
    if len(values) == 1:
        values.append("0")  # A filler, since a lone NULL would be a blank line.
    return values


def stage_files(
    arriving: Iterable[CsvFile],
    columns: Sequence[TextColumn],
    declared: dict[str, str] | None,
    stage: Stage,
) -> None:
    files = []
    # The CSV reader is the fastest at parsing values, but would pass over the BC after a date.
    reader_parses = True
    has_dates = any(is_moment(column.source.type or "") for column in columns)
    with converting(_raw_columns(columns, reader_parses=True), stage) as parts:
        for file in arriving:
            files.append(file)
            if has_dates and _may_hold_bc_date(file):
                reader_parses = False
            if reader_parses:
                parts.add(_input([file], columns, reader_parses=True).query)
        rows = _input(files, columns, reader_parses=reader_parses)
        if reader_parses:
            rows = parts.in_place_of(rows)
    try:
        load(rows, declared, stage)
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


def _raw_columns(columns: Sequence[TextColumn], *, reader_parses: bool) -> list[RawColumn]:
    names = distinct_names(column.source.name for column in columns)  # Postgres tells a from A.
    return [
        replace(raw_column(column, reader_parses=reader_parses), name=name)
        for column, name in zip(columns, names, strict=True)
    ]


def _input(
    files: Sequence[CsvFile], columns: Sequence[TextColumn], *, reader_parses: bool
) -> Input:
    raw = _raw_columns(columns, reader_parses=reader_parses)
    cell_types = {}
    values = []
    for index, column in enumerate(raw):
        cell = f"c{index}"
        if column.type in DECODED:
            cell_types[cell] = "VARCHAR"
            value = DECODED[column.type].format(cell)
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
