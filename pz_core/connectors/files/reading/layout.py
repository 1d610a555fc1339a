"""Finds a delimited file's separator and header from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.reading.dialect import Dialect, dialect_of
from pz_core.connectors.files.reading.local_file import LocalFile
from pz_core.connectors.files.reading.records import Record, lines_of, parse
from pz_core.errors import Code, ConnectorError

HEAD_RECORDS = 60
DELIMITERS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d\d?|\d{4,})")
_VALUE = re.compile(r"\W{0,2}\d[\d\s.,:/TZ+-]*%?")


@dataclass(frozen=True, kw_only=True)
class Layout:
    dialect: Dialect
    first: Record
    """The header, or without one the first row."""
    agreement: float
    """The share of the records from there on that are as wide as it is."""
    spaced: bool = False
    """A space follows every separator, and is part of it."""
    continental: bool = False
    """It has semicolons or decimal commas, so that a point may mark thousands."""


def find_layout(file: LocalFile, options: FileReadOptions) -> Layout:
    skipped = options.skip_lines or 0
    opening = "".join(islice(lines_of(file), skipped, skipped + HEAD_RECORDS))
    default = "\t" if options.file_format == "tsv" else ","
    delimiters = [options.delimiter or default]
    if announced := re.match(r'"?sep=(.)"?[\r\n]', opening):  # Excel's way of naming it.
        delimiters, skipped = [options.delimiter or announced[1]], skipped + 1
    elif options.delimiter is None and not (default == "\t" and "\t" in opening):
        delimiters += [mark for mark in DELIMITERS if mark != default and mark in opening]
    dialects = [dialect_of(options, mark) for mark in delimiters]
    heads = {dialect: _head(file, dialect, skipped) for dialect in dialects}
    first = next((record for record in heads[dialects[0]] if record.text.strip()), None)
    if first is None:
        hint = "export it again; a table with no rows still needs its header"
        if skipped or options.skip_footer:
            raise file.damaged("this file is empty but for the lines that are skipped", hint)
        raise file.damaged("this file is empty", hint)
    seeks_header = options.skip_lines is None and options.header
    found = [
        layout for each, head in heads.items() if (layout := _layout(each, head, seeks_header))
    ]
    if found:
        return _best(file, found)
    for dialect, head in heads.items():
        widths = [len(record.cells) for record in head if record.filled][1:]
        if seeks_header and len(widths) > 1 and min(widths) == max(widths) > 1:
            message = f"line {first.line} could be a title, or the header of a single column"
            hint = (
                f"for a title, set skip_lines: {first.last_line}; "
                f"for one column, set a delimiter other than {dialect.delimiter!r}"
            )
            raise ConnectorError(Code.AMBIGUOUS, message, hint, file=file.label, line=first.line)
    return Layout(dialect=dialects[0], first=first, agreement=1)


def _head(file: LocalFile, dialect: Dialect, skipped: int) -> list[Record]:
    lines = islice(lines_of(file), skipped, None)
    return list(islice(parse(file, lines, dialect, skipped + 1), HEAD_RECORDS))


def _best(file: LocalFile, found: list[Layout]) -> Layout:
    def rank(layout: Layout) -> tuple[float, bool, int]:
        # Under the wrong separator, quotes end up inside cells.
        tidy = not any('"' in cell for cell in layout.first.cells)
        return layout.agreement, tidy, -layout.first.line

    best, *others = sorted(found, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best) and best.agreement == 1:
        one, other = best.dialect.delimiter, others[0].dialect.delimiter
        message = f"both {one!r} and {other!r} split every line evenly"
        hint = "set `delimiter` to the right one"
        raise ConnectorError(Code.AMBIGUOUS, message, hint, file=file.label, line=best.first.line)
    return best


def _layout(dialect: Dialect, head: Sequence[Record], seeks_header: bool) -> Layout | None:
    records = [record for record in head if record.filled]
    records = records or [record for record in head if len(record.cells) > 1]
    if not records:
        return None
    start = _after_titles(records) if seeks_header else 0
    first = records[start]
    if len(first.cells) < 2:
        return None
    delimiter, widths = dialect.delimiter, row_widths(first)
    agreeing = sum(len(record.cells) in widths for record in records[start:])
    return Layout(
        dialect=dialect,
        first=first,
        agreement=agreeing / len(records[start:]),
        continental=delimiter == ";"
        or any(_DECIMAL_COMMA.fullmatch(cell) for each in records for cell in each.cells),
        spaced=_is_spaced(records[start:], delimiter),
    )


def _is_spaced(records: Sequence[Record], delimiter: str) -> bool:
    """Below the first line, a value in quotes may follow its separator directly."""
    first, *rows = records
    spaced, quoted = f"{delimiter} ", f'{delimiter}"'
    # Spaces within a quoted name say nothing of the separators.
    marks = [spaced] if '"' in first.text else [spaced, quoted]
    return first.text.count(spaced) >= len(first.cells) - 1 and all(
        sum(map(row.text.count, marks)) >= len(row.cells) - 1 for row in rows
    )


def _after_titles(records: Sequence[Record]) -> int:
    """Lines are titles only on evidence, since a row that is taken for one is lost."""
    widths = Counter(len(record.cells) for record in records[len(records) // 2 :])
    [(width, _)] = widths.most_common(1)
    for index, record in enumerate(records[1:20], 1):
        above, below = records[:index], records[index + 1 :]
        if len(record.cells) != width or record.filled < 2:
            continue
        if any(
            len(each.cells) == width and each.filled > max(1, record.filled // 2) for each in above
        ):
            return 0
        if all(each.text.startswith("#") and len(each.cells) != width for each in above):
            return index
        worded = not has_values(record)
        set_apart = above[-1].last_line + 1 < record.line
        lone = all(each.filled == 1 for each in above)
        # A header such as `,total` has one name too, but for its last column.
        lone = lone and not (len(above[0].cells) == width and above[0].cells[-1].strip())
        if set_apart and (worded or (lone and below)):
            return index
        if lone and worded and below and (record.filled > 2 or any(map(has_values, below))):
            return index
    return 0


def has_values(record: Record) -> bool:
    return any(map(looks_like_value, record.cells))


def looks_like_value(cell: str) -> bool:
    """Whether it could be a number, an amount or a date, rather than a name."""
    return _VALUE.fullmatch(cell.strip()) is not None


def row_widths(header: Record) -> range:
    """How many values a row may have: a header can end in separators that the rows lack."""
    named = max((place for place, cell in enumerate(header.cells, 1) if cell.strip()), default=0)
    return range(named or len(header.cells), len(header.cells) + 1)
