"""CSV and TSV. DuckDB splits the text, and is told everything so that it guesses nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.files.reading.decoding import as_utf8
from pz_core.connectors.files.reading.layout import Layout, find_layout
from pz_core.connectors.files.reading.local_file import (
    Job,
    LocalFile,
    hive_columns,
    joined_names,
    selected,
)
from pz_core.connectors.files.reading.records import Record, lines_of, parse
from pz_core.connectors.values.binding import distinct_names, folded
from pz_core.connectors.values.loading import JUNK, Input, Place, RawColumn, load
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, identifier, literal

_USUAL_RECORD_BYTES = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Table:
    """One file, with its layout known."""

    file: LocalFile
    layout: Layout
    header: tuple[str, ...] | None
    names: tuple[str, ...]
    repaired: Path | None = None
    """A copy with the data records alone, and one kind of line end."""
    longest_record: int = _USUAL_RECORD_BYTES

    @property
    def lines_above(self) -> int:
        return self.layout.first.last_line if self.header else self.layout.first.line - 1

    def records(self, *, strict: bool = False) -> Iterator[Record]:
        lines = islice(lines_of(self.file), self.lines_above, None)
        return parse(self.file, lines, self.layout.delimiter, self.lines_above + 1, strict=strict)


def read_delimited(files: Sequence[LocalFile], job: Job) -> None:
    tables = [survey(as_utf8(file, job), job) for file in files]
    usual = job.options.delimiter or {"csv": ",", "tsv": "\t"}[job.options.file_format]
    for delimiter in sorted({table.layout.delimiter for table in tables} - {usual}):
        job.stage.notify(f"read values separated by {delimiter!r}")
    load_tables(tables, job)


def survey(file: LocalFile, job: Job) -> Table:
    options = job.options
    job.stage.raise_if_cancelled()
    layout = find_layout(file, options)
    cells = layout.first.cells
    if titles := layout.first.line - 1 - (options.skip_lines or 0):
        job.stage.notify(f"skipped {titles} line{'s' * (titles > 1)} above the header")
    if options.header:
        written = [cell.strip() for cell in cells]
        names = distinct_names(written)
        for old, new in zip(written, names, strict=True):
            if old and old != new:
                job.stage.notify(f"the repeated column '{old}' is named '{new}'")
    else:
        # With no names to bind by, declared columns go by position.
        declared = list(options.columns or ())
        names = declared if len(declared) == len(cells) else distinct_names([""] * len(cells))
    header = tuple(cells) if options.header else None
    table = Table(file=file, layout=layout, header=header, names=tuple(names))
    # DuckDB miscounts the lines to skip where quotes or line ends are unusual in them.
    above = list(islice(lines_of(file), layout.first.last_line))
    unusual = any('"' in line for line in above[:-1]) or layout.first.line < len(above)
    line_ends = {line[len(line.rstrip("\r\n")) :] for line in above}
    return _repair(table, job) if unusual or len(line_ends) > 1 or _has_long_line(file) else table


def _has_long_line(file: LocalFile) -> bool:
    """DuckDB drops a last line that is longer than its buffer, and says nothing."""
    with file.path.open("rb") as stream:
        for offset in range(0, file.path.stat().st_size, _USUAL_RECORD_BYTES):
            stream.seek(offset)
            if len(stream.readline(_USUAL_RECORD_BYTES)) == _USUAL_RECORD_BYTES:
                return True
    return False


def load_tables(tables: Sequence[Table], job: Job) -> None:
    try:
        _load(tables, job)
    except duckdb.InvalidInputException:
        # Repairing refuses a damaged file, with a line that DuckDB would not give.
        tables = [table if table.repaired else _repair(table, job) for table in tables]
        try:
            _load(tables, job)
        except duckdb.InvalidInputException as error:
            reason = sql.explain_error(error).message.split("\n\n")[0]
            hint = "look for stray quotes, and check `delimiter`"
            raise ConnectorError(Code.DAMAGED_FILE, reason, hint) from None


def _load(tables: Sequence[Table], job: Job) -> None:
    alike: dict[object, list[Table]] = {}
    for table in tables:
        skipped = None if table.repaired else table.lines_above
        key = (table.layout.delimiter, table.layout.spaced, table.header, table.names, skipped)
        alike.setdefault(key, []).append(table)
    groups = [(group, _columns(group, job)) for group in alike.values()]
    names = joined_names([(group[0].file, list(own)) for group, own in groups], job)
    if job.used_columns is not None:
        used = [name for name in names if name.lower() in job.used_columns] or names[:1]
        if len(used) < len(names):
            job.stage.notify(f"staged only the {len(used)} of {len(names)} columns that are used")
        names = used
    scans = [
        f"SELECT {', '.join(selected(names, own, 'NULL::VARCHAR'))}, "
        f"{_junk(group[0])} AS {JUNK} FROM {_scan(group)}"
        for group, own in groups
    ]
    source = Input(
        query=" UNION ALL ".join(scans),
        columns=[RawColumn(name, holds="anything") for name in names],
        spelling=job.spelling(point_may_group=any(table.layout.continental for table in tables)),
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
        pairs = zip(cells, table.header, strict=True)
        rules["repeated header"] = " AND ".join(f"{c} = {literal(name)}" for c, name in pairs)
    return (
        f"CASE {' '.join(f'WHEN {test} THEN {literal(what)}' for what, test in rules.items())} END"
    )


def _scan(group: Sequence[Table]) -> str:
    first = group[0]
    longest = max(table.longest_record for table in group)
    columns = {f"c{index}": "VARCHAR" for index in range(len(first.names))}
    line_end = r"new_line = '\n', " if first.repaired else ""
    return (
        f"read_csv({glob_literal([table.repaired or table.file.path for table in group])}, "
        f"columns = {literal(columns)}, delim = {literal(first.layout.delimiter)}, "
        f"skip = {0 if first.repaired else first.lines_above}, header = false, {line_end}"
        "auto_detect = false, strict_mode = true, quote = '\"', escape = '\"', "
        "allow_quoted_nulls = false, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {longest}, buffer_size = {max(2 * longest, 8_000_000)})"
    )


def _repair(table: Table, job: Job) -> Table:
    path, width, longest = job.stage.scratch_file(), len(table.names), table.longest_record
    with path.open("w", encoding="utf-8", newline="") as copy:
        for record in table.records(strict=True):
            if record.line % 10_000 == 0:
                job.stage.raise_if_cancelled()
            if len(record.cells) == width or (
                record.cells[width:] and not any(record.cells[width:])
            ):
                text = record.text.removesuffix("\n").removesuffix("\r")
                longest = max(longest, 4 * len(text) + 2)
                copy.write(text + "\n")
            elif record.filled:
                raise table.file.damaged(
                    f"this row has {len(record.cells)} value{'s' * (len(record.cells) != 1)}, "
                    f"and line {table.layout.first.line} has {width}",
                    f"put quotes around a value that holds {table.layout.delimiter!r}, and remove "
                    "any footer; if the first lines are titles, set skip_lines",
                    record.line,
                )
            elif width == 1:
                copy.write("\n")
    return replace(table, repaired=path, longest_record=longest)


def _locate(tables: Sequence[Table], column: str, text: str) -> Place:
    for table in tables:
        names = list(map(folded, table.names))
        if folded(column) not in names:
            if text in table.file.hive_values().values():
                return table.file.label, None
            continue
        index = names.index(folded(column))
        for number, record in enumerate(table.records(), table.lines_above + 1):
            if [cell.strip() for cell in record.cells[index : index + 1]] == [text.strip()]:
                return table.file.label, number if table.file.is_sheet else record.line
    return tables[0].file.label if len(tables) == 1 else None, None


def _drop_unnamed_empty_columns(tables: Sequence[Table], names: list[str], job: Job) -> None:
    """They come from a separator at the end of each line, or a margin in a sheet."""
    headed = {(t.header, t.names) for t in tables if t.header}
    unnamed = {n for cells, own in headed for c, n in zip(cells, own, strict=True) if not c.strip()}
    relation, db = job.stage.relation, job.stage.db
    for name in sorted(unnamed) if len(unnamed) < len(names) else ():
        column = identifier(name)
        if db.execute(f"FROM {relation} WHERE {column}::VARCHAR <> '' LIMIT 1").fetchall():
            job.stage.notify(f"{name} has no name; if the header is further down, set skip_lines")
        else:
            db.execute(f"ALTER TABLE {relation} DROP COLUMN {column}")
