"""Stages the CSV in which a server's rows arrive."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.parts import converting
from pz_core.connectors.values.loader import Input, load
from pz_core.errors import Code, ConnectorError

FULL_BYTES = 2**24
"""A read goes on in a new file after this much, so that the full one can be converted."""
_LEAST_LINE_BYTES = 2_000_000


class CsvFile(NamedTuple):
    path: Path
    rows: int
    longest_row: int
    """No row has more bytes."""


class InputOf(Protocol):
    def __call__(self, files: Sequence[CsvFile], *, parsed: bool) -> Input:
        """The files' rows: `parsed` by DuckDB, which is quick, or else as text for the loader."""


def scan(
    files: Sequence[CsvFile], cell_types: Mapping[str, str], *, separator: str = ",", null: str = ""
) -> str:
    """What goes after FROM. A cell is NULL only if it is `null` with no quotes.

    Each file is scanned by one thread, since several may take a line within quotes for a row.
    """
    longest = max([_LEAST_LINE_BYTES, *(file.longest_row + 2 for file in files)])
    return (
        f"read_csv({sql.glob_literal(file.path for file in files)}, "
        f"columns = {sql.literal(cell_types)}, "
        f"delim = {sql.literal(separator)}, nullstr = {sql.literal(null)}, "
        "header = false, auto_detect = false, quote = '\"', escape = '\"', "
        "new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, "
        "parallel = false, "
        f"compression = 'none', max_line_size = {longest}, buffer_size = {4 * longest})"
    )


def stage_csv(
    arriving: Iterable[CsvFile],
    input_of: InputOf,
    declared: dict[str, str] | None,
    stage: Stage,
) -> list[CsvFile]:
    """Create `stage.relation`. Returns the files."""
    files = []
    with converting(stage) as parts:
        for file in arriving:
            files.append(file)
            parts.add(input_of([file], parsed=True))
        rows = parts.in_place_of(input_of(files, parsed=True))
    try:
        load(rows, declared, stage)
    except duckdb.ConversionException:
        # As text, the value that does not fit is found and named.
        load(input_of(files, parsed=False), declared, stage)
    sent = sum(file.rows for file in files)
    staged = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
    if sent != staged:
        message = f"of {sent:,} rows, {staged:,} arrived"
        raise ConnectorError(Code.INEXACT, message, "this is a bug in pz")
    return files
