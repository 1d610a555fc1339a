"""Stages the CSV files that COPY gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.csv_files import CsvFile, scan, stage_csv
from pz_core.connectors.databases.postgres import types
from pz_core.connectors.databases.postgres.texts import DECODED, TextColumn, raw_column
from pz_core.connectors.values.columns import distinct_names
from pz_core.connectors.values.loader import Input
from pz_core.connectors.values.times import is_moment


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
    has_dates = any(is_moment(column.source.type or "") for column in columns)

    def may_be_misread(file: CsvFile) -> bool:
        # The CSV reader would pass over the BC after a date.
        return has_dates and _may_hold_bc_date(file)

    stage_csv(arriving, partial(_input, columns), declared, stage, may_be_misread)


def _may_hold_bc_date(file: CsvFile) -> bool:
    with file.path.open("rb") as opened:
        while lines := opened.read(2**20) + opened.readline():
            if b" BC" in lines and re.search(rb' BC[,"\n]', lines):
                return True
    return False


def _input(columns: Sequence[TextColumn], files: Sequence[CsvFile], *, parsed: bool) -> Input:
    names = distinct_names(column.source.name for column in columns)  # Postgres tells a from A.
    raw = [
        replace(raw_column(column, reader_parses=parsed), name=name)
        for column, name in zip(columns, names, strict=True)
    ]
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
    return Input(query=f"SELECT {', '.join(values)} FROM {scan(files, cell_types)}", columns=raw)
