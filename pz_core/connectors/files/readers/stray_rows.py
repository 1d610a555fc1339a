"""Warns of rows that are probably no data, such as units or a total, and of a header that is.

Rows stay in the table, since a row that is wrongly taken for one would be lost.
"""

import re
from collections import deque
from collections.abc import Sequence
from itertools import islice

from pz_core.connectors.files.readers.footer import MOST_FOOTER_LINES, last_lines
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.layout import HEAD_RECORDS
from pz_core.connectors.files.readers.records import Record, parse
from pz_core.connectors.files.readers.table import Table
from pz_core.connectors.files.readers.titles import has_values, looks_like_value
from pz_core.connectors.values import candidates
from pz_core.connectors.values.converter import Spelling, is_prose
from pz_core.connectors.values.messages import is_null_marker

_TOTAL = re.compile(
    r"((\w+ |sub)?(totals?|totaal|totale)(:? \w+){0,3}|gesamt\w*|sum|summe|average|count)"
    r"( \(.*\))?( ?:)?",
    re.I,
)
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")
_YEAR = re.compile(r"(19|20)\d\d")
_COMPARED_ROWS = 10
_MOST_HEADER_ROWS = 20


def warn_of_stray_rows(table: Table, job: Job) -> None:
    """Look at each end of the file, unless `skip_lines` or `skip_footer` is set, even to 0."""
    if table.header and job.options.skip_lines is None:
        _warn_of_second_header(table, job)
    if table.header and "header" not in job.options.model_fields_set and not job.options.columns:
        _warn_of_missing_header(table, job)
    if job.options.skip_footer is None:
        _warn_of_footer(table, job)


def _is_row(record: Record, table: Table) -> bool:
    """Whether it is neither blank nor the header again."""
    return record.filled > 0 and tuple(record.cells) != table.header


def _warn_of_missing_header(table: Table, job: Job) -> None:
    names = [cell.strip() for cell in table.layout.first.cells]
    if not any(map(looks_like_value, names)):
        return
    rows = list(islice(table.records(), _COMPARED_ROWS))
    likenesses = (_is_like(name, _column(rows, at)) for at, name in enumerate(names))
    alike = [each for each in likenesses if each is not None]
    is_lone_row = not rows and not all(map(_YEAR.fullmatch, filter(looks_like_value, names)))
    if is_lone_row or (alike and all(alike)):
        message = "this line looks like a row, and is read as the header"
        hint = "if it is a row, set header: false; if it is not, set header: true"
        job.warn(table.file, message, hint, table.layout.first.line)


def _is_like(name: str, values: Sequence[str]) -> bool | None:
    """Whether a cell is of one kind with the values below it. None if it is no sign either way."""
    values = [value for value in values if not is_null_marker(value)]
    if not name or is_null_marker(name) or not values or not all(map(looks_like_value, values)):
        return None
    if _YEAR.fullmatch(name) and not all(map(_YEAR.fullmatch, values)):
        return None  # A year may head a column of numbers, or be one of them.
    return looks_like_value(name) and _is_number(name) == _is_number(values[0])


def _warn_of_second_header(table: Table, job: Job) -> None:
    rows = [record for record in islice(table.records(), HEAD_RECORDS) if _is_row(record, table)]
    previous = table.layout.first
    fullest = previous.filled
    for index, row in enumerate(rows[:_MOST_HEADER_ROWS]):
        is_set_apart = previous.last_line + 1 < row.line
        could_head = index == 0 or is_set_apart or row.filled > fullest
        if could_head and not has_values(row):
            below = rows[index + 1 : index + 1 + _COMPARED_ROWS]
            heads_values = any(
                _is_word_among_values(row, at, below, job) for at in _filled_columns(row)
            )
            if heads_values or (is_set_apart and below and row.filled >= fullest + 2):
                hint = (
                    f"if it is the header, set skip_lines: {row.line - 1}; if it holds units, set "
                    f"skip_lines: {row.last_line} and header: false, and declare `columns`; "
                    f"if it is data, set skip_lines: {table.layout.first.line - 1}"
                )
                message = "this line looks like a header or a row of units, and is read as a row"
                job.warn(table.file, message, hint, row.line)
                return
        previous = row
        fullest = max(fullest, row.filled)


def _warn_of_footer(table: Table, job: Job) -> None:
    head = list(islice(table.rows(), HEAD_RECORDS))
    first_rows = [record for record in head if _is_row(record, table)][:_COMPARED_ROWS]
    if len(head) == HEAD_RECORDS and not _may_end_in_footer(table, first_rows, job):
        return
    rows = (row for row in table.rows() if _is_row(row, table))
    last_rows = deque(rows, maxlen=MOST_FOOTER_LINES)
    if start := _start_of_footer(list(last_rows), first_rows, job):
        lines = last_rows[-1].last_line - start.line + 1
        hint = f"if it is no data, set skip_footer: {lines}; if it is, set skip_footer: 0"
        message = "this line looks like a total or a footer, and is read as a row"
        job.warn(table.file, message, hint, start.line)


def _may_end_in_footer(table: Table, first_rows: Sequence[Record], job: Job) -> bool:
    """Judge by the last line alone, since finding the last records takes a pass over the file."""
    _, lines = last_lines(table.file, 1, table.punctuation.delimiter)
    last = next(parse(table.file, lines, table.punctuation), None)
    if last is None or len(last.cells) != len(table.names) or not _is_row(last, table):
        return False
    return _is_labelled(last, first_rows, job) or _is_lone(last, first_rows)


def _start_of_footer(
    last_rows: Sequence[Record], first_rows: Sequence[Record], job: Job
) -> Record | None:
    """The highest of the last rows that are unlike the rest. Lone texts count below a gap only."""
    start = None
    for index in range(len(last_rows) - 1, 0, -1):
        row = last_rows[index]
        previous = last_rows[index - 1]
        earlier = [each for each in first_rows if each.line < row.line]
        is_labelled = _is_labelled(row, earlier, job)
        if not is_labelled and not _is_lone(row, earlier):
            break
        if is_labelled or previous.last_line + 1 < row.line:
            start = row
    return start


def _is_lone(row: Record, others: Sequence[Record]) -> bool:
    """Whether it has one value, where at least half of the other rows have several."""
    if row.filled != 1 or not others:
        return False
    fuller = [each for each in others if each.filled > 1]
    return len(fuller) >= len(others) / 2


def _is_labelled(row: Record, others: Sequence[Record], job: Job) -> bool:
    """Whether its first cell says Total, or is a word in a column of numbers or dates."""
    at = _filled_columns(row)[0]
    label = row.cells[at].strip()
    if _ROW_COUNT.fullmatch(label) or _is_bare_sum(row, others):
        return True
    if _TOTAL.fullmatch(label):
        return label not in _column(others, at) and has_values(row)
    # Rows that are just as wordy may be earlier lines of the same footer.
    with_values = [each for each in others if has_values(each)]
    half = max(len(others) // 2, 1)
    return _is_word_among_values(row, at, with_values[:half], job)


def _is_bare_sum(row: Record, others: Sequence[Record]) -> bool:
    """Whether it has only numbers and an empty first cell, which no other row has."""
    if row.cells[0].strip() or not all(_is_number(row.cells[at]) for at in _filled_columns(row)):
        return False
    return len(others) > 1 and all(each.cells[0].strip() for each in others)


def _is_number(cell: str) -> bool:
    return looks_like_value(cell) and not re.search(r"\d[-/:]\d", cell)


def _is_word_among_values(row: Record, at: int, others: Sequence[Record], job: Job) -> bool:
    def is_missing(text: str) -> bool:
        return is_null_marker(text) or text in job.options.null_values

    word = row.cells[at].strip()
    values = [text for text in _column(others, at) if not is_missing(text)]
    if not values or is_missing(word) or not is_prose(word) or any(map(is_prose, values)):
        return False
    converters = candidates.inferred("anything", Spelling())
    return not looks_like_value(word) and any(each.may_fit(values) for each in converters)


def _filled_columns(row: Record) -> list[int]:
    return [at for at, cell in enumerate(row.cells) if cell.strip()]


def _column(rows: Sequence[Record], at: int) -> list[str]:
    """The values that the rows have in one column."""
    return [row.cells[at].strip() for row in rows if at < len(row.cells) and row.cells[at].strip()]
