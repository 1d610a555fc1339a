"""The SQL that splits delimited files. DuckDB is told everything, so that it guesses nothing."""

from collections.abc import Sequence

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.joined_columns import hive_columns
from pz_core.connectors.files.readers.records import quoted
from pz_core.connectors.files.readers.table import Table
from pz_core.sql import glob_literal, literal

_SMALLEST_BUFFER_BYTES = 8_000_000


def scan_groups(tables: Sequence[Table]) -> list[list[Table]]:
    """The tables, in groups that are alike enough for one scan."""
    groups: dict[object, list[Table]] = {}
    for table in tables:
        skipped = None if table.repaired else table.lines_above
        key = (table.punctuation, table.layout.spaced, table.header, table.names, skipped)
        groups.setdefault(key, []).append(table)
    return list(groups.values())


def scan(group: Sequence[Table]) -> str:
    """A call of read_csv, whose columns are the texts c0, c1 and so on."""
    first = group[0]
    paths = [table.repaired or table.file.path for table in group]
    columns = dict.fromkeys(_cells(first), "VARCHAR")
    longest = max(table.longest_record for table in group)
    quote = first.punctuation.quote or ""
    if first.punctuation.escape:
        quote = '"'  # Text with escapes has been rewritten without them, in the usual quotes.
    skipped = 0 if first.repaired else first.lines_above
    # A sound file may be here because a parallel scan took a line within quotes for a row.
    if_repaired = r"new_line = '\n', parallel = false, " if first.repaired else ""
    return (
        f"read_csv({glob_literal(paths)}, "
        f"columns = {literal(columns)}, delim = {literal(first.punctuation.delimiter)}, "
        f"skip = {skipped}, header = false, {if_repaired}auto_detect = false, strict_mode = true, "
        f"quote = {literal(quote)}, escape = {literal(quote)}, "
        "allow_quoted_nulls = false, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {longest}, buffer_size = {max(2 * longest, _SMALLEST_BUFFER_BYTES)})"
    )


def scanned_columns(group: Sequence[Table], job: Job) -> dict[str, str]:
    """SQL for each column's text in the group's scan, by its name."""
    first = group[0]
    columns = dict(zip(first.names, _cells(first), strict=True))
    if first.layout.spaced and not job.ours:
        job.stage.notify("dropped the space after each separator")
        for name in first.names[1:]:
            columns[name] = f"nullif(regexp_replace({columns[name]}, '^ ', ''), '')"
    if markers := job.options.null_values:
        for name, cell in columns.items():
            columns[name] = f"if(trim({cell}) IN {literal(markers)}, NULL, {cell})"
    return columns | hive_columns([table.file for table in group], first.names)


def junk(table: Table) -> str:
    """SQL for the loader's column JUNK, which marks blank rows and repeated headers."""
    cells = _cells(table)
    is_blank = " AND ".join(f"coalesce({cell}, '') = ''" for cell in cells)
    cases = f"WHEN {is_blank} THEN 'blank row'"
    if table.header and len(cells) > 1:
        first, *others = table.header
        # Files that were joined end to end keep the byte-order mark of each.
        spellings = [first, f"\ufeff{first}", f"\ufeff{quoted(first)}"]
        tests = [f"c0 IN ({', '.join(map(literal, spellings))})"]
        tests += [f"{cell} = {literal(name)}" for cell, name in zip(cells[1:], others, strict=True)]
        cases += f" WHEN {' AND '.join(tests)} THEN 'repeated header'"
    return f"CASE {cases} END"


def _cells(table: Table) -> list[str]:
    return [f"c{index}" for index in range(len(table.names))]
