"""Finds a delimited file's separator and header from its first lines."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

from pz_core.connectors.files.options import usual_delimiter
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.punctuation import Punctuation, punctuation_of
from pz_core.connectors.files.readers.records import Record, lines_of, parse
from pz_core.connectors.files.readers.titles import count_titles
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

HEAD_RECORDS = 60
DELIMITERS = ",;\t|"
_EXCEL_SEP_LINE = re.compile(r'"?sep=(.)"?[\r\n]')
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d\d?|\d{4,})")


class Layout(Frozen, kw_only=True):
    punctuation: Punctuation
    first: Record
    """The header, or without one the first row."""
    agreement: float
    """The share of the records from there on that are as wide as it is."""
    spaced: bool = False
    """A space follows every separator, and is part of it."""
    continental: bool = False
    """It has semicolons or decimal commas, so that a point may mark thousands."""


def find_layout(file: LocalFile, options: FileReadOptions) -> Layout:
    """Split the file's first records by each likely delimiter, and take the one that does best."""
    skipped = options.skip_lines or 0
    opening = "".join(islice(lines_of(file), skipped, skipped + HEAD_RECORDS))
    if announced := _EXCEL_SEP_LINE.match(opening):
        delimiters = [options.delimiter or announced[1]]
        skipped += 1
    else:
        delimiters = _likely_delimiters(opening, options)
    candidates = [punctuation_of(options, delimiter) for delimiter in delimiters]
    heads = {punctuation: _head(file, punctuation, skipped) for punctuation in candidates}
    usual = candidates[0]
    first = next((record for record in heads[usual] if record.text.strip()), None)
    if first is None:
        hint = "export it again; a table with no rows still needs its header"
        if skipped or options.skip_footer:
            raise file.damaged("this file is empty but for the lines that are skipped", hint)
        raise file.damaged("this file is empty", hint)
    seeks_header = options.skip_lines is None and options.header
    layouts = (_layout(punctuation, head, seeks_header) for punctuation, head in heads.items())
    if found := [layout for layout in layouts if layout]:
        return _best(file, found)
    if seeks_header:
        _refuse_possible_title(file, first, heads)
    return Layout(punctuation=usual, first=first, agreement=1)  # It has a single column.


def _likely_delimiters(opening: str, options: FileReadOptions) -> list[str]:
    if options.delimiter:
        return [options.delimiter]
    usual = usual_delimiter(options.file_format)
    if usual == "\t" and usual in opening:
        return [usual]
    return [usual, *(mark for mark in DELIMITERS if mark != usual and mark in opening)]


def _refuse_possible_title(
    file: LocalFile, first: Record, heads: Mapping[Punctuation, list[Record]]
) -> None:
    """Refuse a first line of one value, if the lines below it split evenly into several."""
    for punctuation, head in heads.items():
        widths = [len(record.cells) for record in head if record.filled]
        below = widths[1:]
        if len(below) > 1 and len(set(below)) == 1 and below[0] > 1:
            message = f"line {first.line} could be a title, or the header of a single column"
            hint = (
                f"for a title, set skip_lines: {first.last_line}; "
                f"for one column, set a delimiter other than {punctuation.delimiter!r}"
            )
            raise ConnectorError(Code.AMBIGUOUS, message, hint, file=file.label, line=first.line)


def _head(file: LocalFile, punctuation: Punctuation, skipped: int) -> list[Record]:
    lines = islice(lines_of(file), skipped, None)
    return list(islice(parse(file, lines, punctuation, skipped + 1), HEAD_RECORDS))


def _best(file: LocalFile, found: list[Layout]) -> Layout:
    def rank(layout: Layout) -> tuple[float, bool, int]:
        # Under the wrong separator, quotes end up inside cells.
        tidy = not any('"' in cell for cell in layout.first.cells)
        return layout.agreement, tidy, -layout.first.line

    best, *others = sorted(found, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best) and best.agreement == 1:
        one = best.punctuation.delimiter
        other = others[0].punctuation.delimiter
        message = f"both {one!r} and {other!r} split every line evenly"
        hint = "set `delimiter` to the right one"
        raise ConnectorError(Code.AMBIGUOUS, message, hint, file=file.label, line=best.first.line)
    return best


def _layout(punctuation: Punctuation, head: Sequence[Record], seeks_header: bool) -> Layout | None:
    """The layout under this punctuation, or None if that gives the file a single column."""
    records = [record for record in head if record.filled]
    if not records:
        records = [record for record in head if len(record.cells) > 1]
    if not records:
        return None
    titles = count_titles(records) if seeks_header else 0
    table = records[titles:]
    first = table[0]
    if len(first.cells) < 2:
        return None
    widths = row_widths(first)
    agreeing = [record for record in table if len(record.cells) in widths]
    cells = (cell for record in records for cell in record.cells)
    return Layout(
        punctuation=punctuation,
        first=first,
        agreement=len(agreeing) / len(table),
        continental=punctuation.delimiter == ";" or any(map(_DECIMAL_COMMA.fullmatch, cells)),
        spaced=_is_spaced(table, punctuation.delimiter),
    )


def _is_spaced(records: Sequence[Record], delimiter: str) -> bool:
    """Whether a space follows every delimiter. Below the first line, a quote may do instead."""
    first, *rows = records
    spaced = f"{delimiter} "
    if first.text.count(spaced) < len(first.cells) - 1:
        return False
    marks = [spaced]
    if '"' not in first.text:  # Spaces within a quoted name say nothing of the separators.
        marks.append(f'{delimiter}"')
    return all(sum(map(row.text.count, marks)) >= len(row.cells) - 1 for row in rows)


def row_widths(header: Record) -> range:
    """How many values a row may have: a header can end in separators that the rows lack."""
    named = max((place for place, cell in enumerate(header.cells, 1) if cell.strip()), default=0)
    return range(named or len(header.cells), len(header.cells) + 1)
