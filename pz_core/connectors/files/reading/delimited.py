"""CSV and TSV. DuckDB splits the text, and is told everything so that it guesses nothing."""

from collections.abc import Sequence
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.files.reading.decoding import as_utf8
from pz_core.connectors.files.reading.footer import without_footer
from pz_core.connectors.files.reading.local_file import (
    Job,
    LocalFile,
    hive_columns,
    joined_names,
    selected,
)
from pz_core.connectors.files.reading.quoting import repair_any_quoting, warn_of_joined_rows
from pz_core.connectors.files.reading.records import lines_of, quoted
from pz_core.connectors.files.reading.repair import needs_repair
from pz_core.connectors.files.reading.stray_rows import warn_of_stray_rows
from pz_core.connectors.files.reading.table import Table, survey
from pz_core.connectors.values.columns import folded, shared_names
from pz_core.connectors.values.loader import JUNK, Input, Place, RawColumn, load
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, identifier, literal


def read_delimited(files: Sequence[LocalFile], job: Job) -> None:
    texts = [without_footer(as_utf8(file, job), job) for file in files]
    for file in texts:
        _warn_of_nuls(file, job)
    tables = [survey(file, job) for file in texts]
    usual = job.options.delimiter or {"csv": ",", "tsv": "\t"}[job.options.file_format]
    for delimiter in sorted({table.layout.dialect.delimiter for table in tables} - {usual}):
        job.stage.notify(f"read values separated by {delimiter!r}")
    load_tables(tables, job)


def _warn_of_nuls(file: LocalFile, job: Job) -> None:
    """UTF-16 with no mark passes for another encoding if its first letter is not Latin."""
    lines = lines_of(file)
    first_line = next(lines, "") + next(lines, "")[:1]  # Half of its line end may come after it.
    if job.options.encoding is None and "\0" in first_line:
        hint = "set `encoding`: to utf-16-le or utf-16-be, or to utf-8 if they are data"
        file.warn(job, "the first line holds NUL characters, as UTF-16 does", hint, 1)


def load_tables(tables: Sequence[Table], job: Job) -> None:
    tables = [repair_any_quoting(table, job) if needs_repair(table) else table for table in tables]
    for table in tables:
        warn_of_stray_rows(table, job)
    try:
        _load(_with_shared_names(tables, job), job)
    except duckdb.InvalidInputException:
        # Repairing refuses a damaged file, with a line that DuckDB would not give.
        tables = [table if table.repaired else repair_any_quoting(table, job) for table in tables]
        try:
            _load(_with_shared_names(tables, job), job)
        except duckdb.InvalidInputException as error:
            reason = sql.explain_error(error).message.split("\n\n")[0]
            hint = "look for stray quotes, and check `delimiter`, `quote` and `escape`"
            raise ConnectorError(Code.DAMAGED_FILE, reason, hint) from None
    if not job.columns_only:
        for table in tables:
            warn_of_joined_rows(table, job)


def _with_shared_names(tables: Sequence[Table], job: Job) -> list[Table]:
    written = [[cell.strip() for cell in table.header or table.names] for table in tables]
    names = shared_names(written, [table.names for table in tables], job.options.columns or ())
    for cells, own in zip(written, names, strict=True):
        for old, new in zip(cells, own, strict=True):
            if old and old != new:
                job.stage.notify(f"the repeated column '{old}' is named '{new}'")
    return [replace(table, names=tuple(own)) for table, own in zip(tables, names, strict=True)]


def _load(tables: Sequence[Table], job: Job) -> None:
    alike: dict[object, list[Table]] = {}
    for table in tables:
        skipped = None if table.repaired else table.lines_above
        key = (table.layout.dialect, table.layout.spaced, table.header, table.names, skipped)
        alike.setdefault(key, []).append(table)
    groups = [(group, _columns(group, job)) for group in alike.values()]
    names = joined_names([(group[0].file, list(own)) for group, own in groups], job)
    if job.used_columns is not None:
        used = [name for name in names if name.lower() in job.used_columns] or names[:1]
        if len(used) < len(names):
            job.stage.notify(f"staged only the {len(used)} of {len(names)} columns that are used")
        names = used
    scans, labels = [], list[str]()
    for group, own in groups:
        scans.append(
            f"SELECT {', '.join(selected(names, own, 'NULL::VARCHAR'))}, "
            f"{_junk(group[0])} AS {JUNK}, "
            f"{len(labels)} + file_index::BIGINT AS {FILE_NUMBER} FROM {_scan(group)}"
        )
        labels += [table.file.label for table in group]
    source = Input(
        query=" UNION ALL ".join(scans),
        columns=[RawColumn(name, holds="anything") for name in names],
        spelling=job.spelling(point_may_group=any(table.layout.continental for table in tables)),
        files=labels,
        has_junk=not job.ours,
        locate=lambda column, text: _locate(tables, column, text),
    )
    load(source, job.options.columns, job.stage, job.columns_only)
    if not job.options.columns and job.used_columns is None:
        _drop_unnamed_empty_columns(tables, names, job)


def _columns(group: Sequence[Table], job: Job) -> dict[str, str]:
    own = {name: f"c{index}" for index, name in enumerate(group[0].names)}
    if group[0].layout.spaced and not job.ours:
        job.stage.notify("dropped the space after each separator")
        own |= {
            n: f"nullif(regexp_replace({c}, '^ ', ''), '')" for n, c in own.items() if c != "c0"
        }
    if markers := job.options.null_values:
        own = {name: f"if(trim({c}) IN {literal(markers)}, NULL, {c})" for name, c in own.items()}
    return own | hive_columns([table.file for table in group], group[0].names)


def _junk(table: Table) -> str:
    cells = [f"c{index}" for index in range(len(table.names))]
    rules = {"blank row": " AND ".join(f"coalesce({cell}, '') = ''" for cell in cells)}
    if table.header and len(cells) > 1:
        first, *others = table.header
        # Files that were joined end to end keep the byte-order mark of each.
        firsts = [first, f"\ufeff{first}", f"\ufeff{quoted(first)}"]
        tests = [f"{cell} = {literal(name)}" for cell, name in zip(cells[1:], others, strict=True)]
        rules["repeated header"] = " AND ".join([f"c0 IN {literal(firsts)}", *tests])
    return (
        f"CASE {' '.join(f'WHEN {test} THEN {literal(what)}' for what, test in rules.items())} END"
    )


def _scan(group: Sequence[Table]) -> str:
    first, dialect = group[0], group[0].layout.dialect
    # Text with escapes has been rewritten without them, in the usual quotes.
    quote = literal('"' if dialect.escape else dialect.quote or "")
    longest = max(table.longest_record for table in group)
    columns = {f"c{index}": "VARCHAR" for index in range(len(first.names))}
    line_end = r"new_line = '\n', " if first.repaired else ""
    return (
        f"read_csv({glob_literal([table.repaired or table.file.path for table in group])}, "
        f"columns = {literal(columns)}, delim = {literal(dialect.delimiter)}, "
        f"skip = {0 if first.repaired else first.lines_above}, header = false, {line_end}"
        f"auto_detect = false, strict_mode = true, quote = {quote}, escape = {quote}, "
        "allow_quoted_nulls = false, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {longest}, buffer_size = {max(2 * longest, 8_000_000)})"
    )


def _locate(tables: Sequence[Table], column: str, text: str) -> Place:
    for table in tables:
        names = list(map(folded, table.names))
        if folded(column) not in names:
            if text in table.file.hive_values().values():
                return table.file.label, None
            continue
        index = names.index(folded(column))
        for record in table.rows():
            if [cell.strip() for cell in record.cells[index : index + 1]] == [text.strip()]:
                return table.file.label, record.line
    return tables[0].file.label if len(tables) == 1 else None, None


def _drop_unnamed_empty_columns(tables: Sequence[Table], names: list[str], job: Job) -> None:
    """They come from a separator at the end of each line, or a margin in a sheet."""
    headed = {(t.header, t.names) for t in tables if t.header}
    unnamed = {n for cells, own in headed for c, n in zip(cells, own, strict=True) if not c.strip()}
    relation, db = job.stage.relation, job.stage.db
    if len(unnamed) >= len(names):
        return
    for name in sorted(unnamed):
        column = identifier(name)
        if db.execute(f"FROM {relation} WHERE {column}::VARCHAR <> '' LIMIT 1").fetchall():
            job.stage.notify(f"{name} has no name; if the header is further down, set skip_lines")
        else:
            db.execute(f"ALTER TABLE {relation} DROP COLUMN {column}")
