"""Stages the CSV that COPY gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres.types import outgoing
from pz_core.connectors.databases.session import TableColumn
from pz_core.connectors.values.binding import folded
from pz_core.connectors.values.loading import Input, RawColumn, load
from pz_core.errors import Code, ConnectorError

# From a cell's text to these types. An array that is no list stays whole, and so is refused.
_DECODED = {
    "BLOB": "unhex({0})",
    "VARCHAR[]": "CASE WHEN NOT json_valid({0}) THEN [{0}] ELSE {0}::JSON::VARCHAR[] END",
}


class Part(NamedTuple):
    file: Path
    rows: int
    longest_row: int


class Spelt(NamedTuple):
    """A column on its way from Postgres."""

    source: TableColumn
    as_text: bool
    """It is declared varchar, and so is to stay as Postgres prints it."""


def spellings(columns: Sequence[TableColumn], declared: Mapping[str, str] | None) -> list[Spelt]:
    texts = {folded(name) for name, type_ in (declared or {}).items() if type_ == "VARCHAR"}
    return [Spelt(column, folded(column.name) in texts) for column in columns]


def select_list(columns: Sequence[Spelt]) -> list[str]:
    # A lone NULL would be a blank line.
    filler = ["0"] if len(columns) == 1 else []
    return [outgoing(*column) for column in columns] + filler


def stage_parts(
    parts: Sequence[Part], columns: Sequence[Spelt], declared: dict[str, str] | None, stage: Stage
) -> None:
    try:
        load(_input(parts, columns, parses=not any(map(_may_be_bc, parts))), declared, stage)
    except duckdb.ConversionException:
        # As text, the value that does not fit is found and named.
        load(_input(parts, columns, parses=False), declared, stage)
    sent, staged = (
        sum(part.rows for part in parts),
        sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}"),
    )
    if sent != staged:
        raise ConnectorError(
            Code.INEXACT, f"of {sent:,} rows, {staged:,} arrived", "this is a bug in pz"
        )


def _may_be_bc(part: Part) -> bool:
    """DuckDB's reader would pass over the BC after a date."""
    if not part.rows:
        return False
    with part.file.open("rb") as file:
        chunks = iter(lambda: file.read(2**20) + file.readline(), b"")
        return any(b" BC," in chunk or b" BC\n" in chunk for chunk in chunks)


def _input(parts: Sequence[Part], columns: Sequence[Spelt], *, parses: bool) -> Input:
    raw = [_raw(column, parses) for column in columns]
    types = {
        f"c{index}": "VARCHAR" if each.type in _DECODED else each.type
        for index, each in enumerate(raw)
    }
    longest = max(2_000_000, *(part.longest_row + 2 for part in parts))
    scan = (
        f"read_csv({sql.glob_literal(part.file for part in parts)}, "
        f"columns = {sql.literal(types | ({'filler': 'VARCHAR'} if len(raw) == 1 else {}))}, "
        "header = false, auto_detect = false, delim = ',', quote = '\"', escape = '\"', "
        "new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, "
        f"compression = 'none', max_line_size = {longest}, buffer_size = {4 * longest})"
    )
    cells = (
        f"{_DECODED.get(each.type, '{0}').format(f'c{index}')} AS {sql.identifier(each.name)}"
        for index, each in enumerate(raw)
    )
    return Input(query=f"SELECT {', '.join(cells)} FROM {scan}", columns=raw)


def _raw(column: Spelt, parses: bool) -> RawColumn:
    name, type_ = column.source.name, "VARCHAR" if column.as_text else column.source.type
    if type_ is None:
        return RawColumn(name, holds="decimals")
    if type_ == "JSON[]":  # Each item arrives as a JSON string that holds its document.
        return RawColumn(name, "VARCHAR[]", wanted=type_)
    if type_ == "BLOB" or (parses and not type_.endswith("]")):
        return RawColumn(name, type_)
    return RawColumn(name, wanted=type_)
