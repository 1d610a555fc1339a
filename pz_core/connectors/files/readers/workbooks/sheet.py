"""Copies one sheet of a workbook to a CSV file, with each cell as its exact text."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Context
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.readers.csv_reader import csv_reader
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.workbooks.book import Book, Sheet
from pz_core.connectors.files.readers.workbooks.cells import CellReader, Row
from pz_core.connectors.files.readers.workbooks.rows import written_rows
from pz_core.errors import Code, ConnectorError, suggest

_ROWS_IN_A_STEP = 100


class SheetCopy(NamedTuple):
    path: Path
    has_fractions: bool
    """Some cell is a number that is not whole."""
    has_zero_results: bool
    """Some cell is a formula whose saved result is 0."""


def copy_sheet(file: LocalFile, book: Book, job: Job) -> SheetCopy:
    options = job.options
    sheet = _find_sheet(book, file, options.sheet, job.stage)
    reader = CellReader(file, book, decimal_mark(options), options.null_values)
    rows = _above_footer(_rows(book, sheet, reader, job.stage), options.skip_footer or 0)
    path = _write(_without_faults(rows, options.skip_lines or 0), job)
    return SheetCopy(path, reader.has_fractions, reader.has_zero_results)


def decimal_mark(options: FileReadOptions) -> str:
    """The decimal separator that number cells get, to match any numbers in text cells."""
    if options.decimal_separator:
        return options.decimal_separator
    return "," if options.thousands_separator == "." else "."


def _find_sheet(book: Book, file: LocalFile, given: str | None, context: Context) -> Sheet:
    """The sheet of that name, whatever its case and padding, or else the first visible one."""
    sheets = book.sheets()
    visible = [sheet for sheet in sheets if sheet.is_visible]
    wanted = given or (visible or sheets)[0].name
    for sheet in sheets:
        if sheet.name.strip().lower() == wanted.strip().lower():
            if given is None and len(sheets) > 1:
                context.notify(f"read the sheet '{sheet.name}', the first of {len(sheets)}")
            return sheet
    hint = suggest(wanted, [sheet.name for sheet in sheets])
    raise ConnectorError(Code.BAD_OPTION, f"there is no sheet '{wanted}'", hint, file=file.label)


def _rows(book: Book, sheet: Sheet, reader: CellReader, context: Context) -> Iterator[Row]:
    """Every row from the first, with the empty ones that the file leaves out."""
    previous = 0
    for count, (given, cells) in enumerate(written_rows(book.parts, sheet.part), 1):
        number = previous + 1 if given is None else int(float(given))
        if number <= previous:
            raise ValueError(f"row {number} is out of order")
        for _ in range(number - previous - 1):
            yield Row([])
        yield reader.row(cells, number)
        previous = number
        if count % _ROWS_IN_A_STEP == 0:
            context.raise_if_cancelled()
            context.meter.add(rows=_ROWS_IN_A_STEP)


def _above_footer(rows: Iterable[Row], footer: int) -> Iterator[Row]:
    """The footer is counted up from the last row that holds something."""
    waiting: deque[Row] = deque()
    for row in rows:
        waiting.append(row)
        if _holds_something(row, counts_footer=footer > 0):
            while len(waiting) > footer:
                yield waiting.popleft()


def _holds_something(row: Row, *, counts_footer: bool) -> bool:
    if row.fault:
        return True
    if counts_footer:  # Nobody who counts the rows of a footer sees one that holds only spaces.
        return any(cell.strip() for cell in row.cells)
    return bool(row.cells)


def _without_faults(rows: Iterable[Row], titles: int) -> Iterator[list[str]]:
    for number, row in enumerate(rows, 1):
        if row.fault and number > titles:
            raise row.fault
        yield row.cells


def _write(rows: Iterable[list[str]], job: Job) -> Path:
    """A CSV file in which every row is as wide as the widest."""
    path = job.stage.scratch_file()
    width = 1
    too_narrow = 0
    with path.open("w", buffering=2**20, encoding="utf-8", newline="") as stream:
        for written, cells in enumerate(rows):
            if len(cells) > width:
                width = len(cells)
                too_narrow = written
            stream.write(_line(cells, width))
    if not too_narrow:
        return path
    widened = job.stage.scratch_file()
    with (
        path.open(encoding="utf-8", newline="") as first,
        widened.open("w", encoding="utf-8", newline="") as second,
    ):
        second.writelines(_line(cells, width) for cells in islice(csv_reader(first), too_narrow))
        second.writelines(first)
    return widened


def _line(cells: list[str], width: int) -> str:
    """Every text is quoted, so that it keeps its spaces."""
    if len(cells) == width and all(cells) and '"' not in "".join(cells):  # As in most rows.
        return '"' + '","'.join(cells) + '"\n'
    texts = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells]
    return ",".join(texts + [""] * (width - len(cells))) + "\n"
