"""Rewrites a delimited file that DuckDB would refuse or misread, or says where it is damaged."""

from dataclasses import replace
from itertools import islice

from pz_core.connectors.files.readers.footer import MOST_FOOTER_LINES, is_blank
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.layout import row_widths
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.records import Record, lines_of, quoted
from pz_core.connectors.files.readers.table import USUAL_RECORD_BYTES, Table
from pz_core.errors import ConnectorError, counted


def needs_repair(table: Table) -> bool:
    """Whether DuckDB would misread the file with no error."""
    return (
        _has_unusual_top(table)
        or table.punctuation.escape is not None
        or _has_long_line(table.file)
    )


def _has_unusual_top(table: Table) -> bool:
    """Whether the lines to skip have quotes or line ends that would make DuckDB miscount them."""
    first = table.layout.first
    top = list(islice(lines_of(table.file), first.last_line))
    quote = table.punctuation.quote
    has_quotes = quote is not None and any(quote in line for line in top[:-1])
    line_ends = {line.removeprefix(line.rstrip("\r\n")) for line in top}
    return has_quotes or first.line < len(top) or len(line_ends) > 1


def _has_long_line(file: LocalFile) -> bool:
    """Whether a line may be longer than DuckDB's buffer. It drops such a last line silently."""
    with file.path.open("rb") as stream:
        for offset in range(0, file.path.stat().st_size, USUAL_RECORD_BYTES):
            stream.seek(offset)
            if len(stream.readline(USUAL_RECORD_BYTES)) == USUAL_RECORD_BYTES:
                return True
    return False


def repair(table: Table, job: Job) -> Table:
    """The table with a copy of its rows that DuckDB reads right. Raises at a ragged row."""
    path = job.stage.scratch_file()
    width = len(table.names)
    longest = table.longest_record
    punctuation = table.punctuation
    fewest = row_widths(table.layout.first).start if table.header else width
    # DuckDB drops a byte-order mark at the start, which must not be one in the first value.
    with path.open("w", encoding="utf-8-sig", newline="") as copy:
        for record in table.records(strict=True):
            if record.line % 10_000 == 0:
                job.stage.raise_if_cancelled()
            if len(record.cells) >= fewest and not any(record.cells[width:]):
                text = record.text.removesuffix("\n").removesuffix("\r")
                if punctuation.escape:
                    text = punctuation.delimiter.join(
                        map(quoted, punctuation.unescaped(record.text))
                    )
                text += punctuation.delimiter * (width - len(record.cells))
                longest = max(longest, 4 * len(text) + 2)  # A character has up to four bytes.
                copy.write(text + "\n")
            elif record.filled:
                raise _ragged(table, record, job)
            elif width == 1:
                copy.write("\n")
    return replace(table, repaired=path, longest_record=longest)


def _ragged(table: Table, record: Record, job: Job) -> ConnectorError:
    message = (
        f"this row has {counted(len(record.cells), 'value')}, "
        f"and line {table.layout.first.line} has {len(table.names)}"
    )
    quoting = f"put quotes around a value that holds {table.punctuation.delimiter!r}"
    if record.last_line > record.line:
        hint = "a quote here runs over several lines; if it is part of the value, set quote: none"
    elif footer := _lines_of_footer(table, record):
        lines = footer + (job.options.skip_footer or 0)
        hint = (
            f"if a footer begins here, set skip_footer: {lines}; "
            f"if the file was cut off, export it again; else {quoting}"
        )
    else:
        hint = f"{quoting}; set skip_lines for titles, and skip_footer for a footer"
    return table.file.damaged(message, hint, record.line)


def _lines_of_footer(table: Table, start: Record) -> int:
    """How many lines there are from `start` on, if they are few and none looks like a row."""
    lines = list(islice(lines_of(table.file), start.line - 1, start.line + MOST_FOOTER_LINES))
    if len(lines) > MOST_FOOTER_LINES:
        return 0
    while lines and is_blank(lines[-1], table.punctuation.delimiter):
        lines.pop()
    separators = len(table.names) - 1
    has_row = any(line.count(table.punctuation.delimiter) == separators for line in lines[1:])
    return 0 if has_row else len(lines)
