"""Stages the CSV files that COPY gives."""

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
    stage_csv(arriving, partial(_input, columns), declared, stage)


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
        elif is_moment(column.type):
            # DuckDB would pass over the BC after a date, so such a one is made to fail.
            cell_types[cell] = "VARCHAR"
            value = f"if(ends_with({cell}, 'BC'), 'BC', {cell})::{column.type}"
        else:
            cell_types[cell] = column.type
            value = cell
        values.append(f"{value} AS {sql.identifier(column.name)}")
    if len(raw) == 1:
        cell_types["filler"] = "VARCHAR"
    return Input(query=f"SELECT {', '.join(values)} FROM {scan(files, cell_types)}", columns=raw)
