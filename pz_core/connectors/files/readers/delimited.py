"""CSV and TSV: each file is surveyed, repaired if it needs that, and then loaded with the rest."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress

import duckdb

from pz_core import sql
from pz_core.connectors.files.options import usual_delimiter
from pz_core.connectors.files.readers.csv_scan import junk, scan, scan_groups, scanned_columns
from pz_core.connectors.files.readers.encoding import as_utf8
from pz_core.connectors.files.readers.footer import without_footer
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.joined_columns import joined_names, selected
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.quotes import (
    has_unpaired_quote,
    repair_any_quoting,
    warn_of_joined_rows,
)
from pz_core.connectors.files.readers.records import lines_of
from pz_core.connectors.files.readers.repair import needs_repair
from pz_core.connectors.files.readers.stray_rows import warn_of_stray_rows
from pz_core.connectors.files.readers.table import Table, survey
from pz_core.connectors.values.columns import folded, shared_names
from pz_core.connectors.values.loader import load
from pz_core.connectors.values.raw_input import JUNK, Input, Place, RawColumn
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier


def read_delimited(files: Sequence[LocalFile], job: Job) -> None:
    texts = [without_footer(as_utf8(file, job), job) for file in files]
    for file in texts:
        _warn_of_nuls(file, job)
    tables = [survey(file, job) for file in texts]
    usual = job.options.delimiter or usual_delimiter(job.options.file_format)
    for delimiter in sorted({table.punctuation.delimiter for table in tables} - {usual}):
        job.stage.notify(f"read values separated by {delimiter!r}")
    load_tables(tables, job)


def _warn_of_nuls(file: LocalFile, job: Job) -> None:
    """Point out unmarked UTF-16, which is not detected if its first letter is not Latin."""
    lines = lines_of(file)
    first = next(lines, "")
    second = next(lines, "")  # It may begin with the second half of the first one's line end.
    if job.options.encoding is None and ("\0" in first or second.startswith("\0")):
        hint = "set `encoding`: to utf-16-le or utf-16-be, or to utf-8 if they are data"
        job.warn(file, "the first line holds NUL characters, as UTF-16 does", hint, 1)


def load_tables(tables: Sequence[Table], job: Job) -> None:
    tables = [repair_any_quoting(table, job) if needs_repair(table) else table for table in tables]
    for table in tables:
        warn_of_stray_rows(table, job)
    if job.columns_only:
        _load_or_repair(tables, job)
        return
    files = [table.file for table in tables]
    with ThreadPoolExecutor(1, "pz-quotes") as beside:  # It has every byte to read, as DuckDB has.
        unpaired = beside.submit(lambda: [has_unpaired_quote(file, job) for file in files])
        tables = _load_or_repair(tables, job)
    for table in compress(tables, unpaired.result()):
        warn_of_joined_rows(table, job)


def _load_or_repair(tables: Sequence[Table], job: Job) -> Sequence[Table]:
    """Returns the tables as they were loaded."""
    try:
        _load(tables, job)
    except duckdb.InvalidInputException:
        # Repairing refuses a damaged file, with a line that DuckDB would not give.
        tables = [table if table.repaired else repair_any_quoting(table, job) for table in tables]
        try:
            _load(tables, job)
        except duckdb.InvalidInputException as error:
            reason = sql.explain_error(error).message.split("\n\n")[0]
            hint = "look for stray quotes, and check `delimiter`, `quote` and `escape`"
            raise ConnectorError(Code.DAMAGED_FILE, reason, hint) from None
    return tables


def _with_shared_names(tables: Sequence[Table], job: Job) -> list[Table]:
    written = [[cell.strip() for cell in table.header or table.names] for table in tables]
    names = shared_names(written, [table.names for table in tables], job.options.columns or ())
    for cells, own in zip(written, names, strict=True):
        for old, new in zip(cells, own, strict=True):
            if old and old != new:
                job.stage.notify(f"the repeated column '{old}' is named '{new}'")
    return [replace(table, names=tuple(own)) for table, own in zip(tables, names, strict=True)]


def _load(tables: Sequence[Table], job: Job) -> None:
    tables = _with_shared_names(tables, job)
    groups = [(group, scanned_columns(group, job)) for group in scan_groups(tables)]
    names = joined_names([(group[0].file, list(own)) for group, own in groups], job)
    names = _only_used(names, job)
    scans = []
    labels: list[str] = []
    for group, own in groups:
        scans.append(
            f"SELECT {', '.join(selected(names, own, 'NULL::VARCHAR'))}, "
            f"{junk(group[0])} AS {JUNK}, "
            f"{len(labels)} + file_index::BIGINT AS {FILE_NUMBER} FROM {scan(group)}"
        )
        labels += [table.file.label for table in group]
    source = Input(
        query=" UNION ALL ".join(scans),
        columns=[RawColumn(name, holds="anything") for name in names],
        spelling=job.spelling(point_may_group=any(table.layout.continental for table in tables)),
        files=labels,
        added=job.added_columns([table.file for group, _ in groups for table in group]),
        inferences=job.inferences,
        has_junk=not job.ours,
        locate=lambda column, text: _locate(tables, column, text),
    )
    load(source, job.options.columns, job.stage, job.columns_only)
    if not job.options.columns and job.used_columns is None:
        _drop_unnamed_empty_columns(tables, names, job)


def _only_used(names: list[str], job: Job) -> list[str]:
    if job.used_columns is None:
        return names
    used = [name for name in names if name.lower() in job.used_columns]
    if not used:
        used = [names[0]]  # A table needs a column, even if its rows are only counted.
    if len(used) < len(names):
        job.stage.notify(f"staged only the {len(used)} of {len(names)} columns that are used")
    return used


def _locate(tables: Sequence[Table], column: str, text: str) -> Place:
    for table in tables:
        names = list(map(folded, table.names))
        if folded(column) in names:
            index = names.index(folded(column))
            for record in table.rows():
                if index < len(record.cells) and record.cells[index].strip() == text.strip():
                    return Place(table.file.label, record.line)
        elif text in table.file.hive_values().values():
            return Place(table.file.label)
    return Place(tables[0].file.label) if len(tables) == 1 else Place()


def _drop_unnamed_empty_columns(tables: Sequence[Table], names: list[str], job: Job) -> None:
    """Drop the columns that come from a separator at the end of each line, or a sheet's margin."""
    unnamed = {
        name
        for table in tables
        if table.header
        for cell, name in zip(table.header, table.names, strict=True)
        if not cell.strip()
    }
    relation = job.stage.relation
    db = job.stage.db
    if len(unnamed) >= len(names):
        return
    for name in sorted(unnamed):
        column = identifier(name)
        if db.execute(f"FROM {relation} WHERE {column}::VARCHAR <> '' LIMIT 1").fetchall():
            job.stage.notify(f"{name} has no name; if the header is further down, set skip_lines")
        else:
            db.execute(f"ALTER TABLE {relation} DROP COLUMN {column}")
