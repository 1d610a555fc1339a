"""Copies one sheet of a workbook to a CSV file, with each cell as its exact text."""

import csv
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape

from pz_core.connectors.api import Context
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.errors import Code, ConnectorError, suggest

# What zipfile and openpyxl raise for a file that is no whole workbook.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    SyntaxError,
    TypeError,
)
# openpyxl's codes for what a cell holds.
_ERROR = "e"
_FORMULA = "f"
_NUMBER = "n"


class SheetCopy(NamedTuple):
    path: Path
    """A CSV file whose rows lack their last empty cells."""
    width: int
    has_fractions: bool
    """Some cell is a number that is not whole."""


class _Row(NamedTuple):
    cells: list[str]
    has_fraction: bool
    fault: ConnectorError | None
    """Why a cell has no value, which matters only if the row is not skipped."""


def copy_sheet(
    file: LocalFile, options: FileReadOptions, path: Path, context: Context
) -> SheetCopy:
    """Write the rows above the footer to `path`.

    The footer is counted up from the last row that holds something, so rows wait until enough
    others have followed them.
    """
    footer = options.skip_footer or 0
    titles = options.skip_lines or 0
    waiting: deque[_Row] = deque()
    written = 0
    width = 1
    has_fractions = False
    with path.open("w", encoding="utf-8", newline="") as stream, refusing_damage(file):
        writer = csv.writer(stream)
        for latest in _rows(file, options, context):
            has_fractions = has_fractions or latest.has_fraction
            waiting.append(latest)
            if not _holds_something(latest, counts_footer=footer > 0):
                continue
            while len(waiting) > footer:
                row = waiting.popleft()
                if row.fault and written >= titles:
                    raise row.fault
                writer.writerow(row.cells)
                written += 1
                width = max(width, len(row.cells))
    return SheetCopy(path, width, has_fractions)


def decimal_mark(options: FileReadOptions) -> str:
    """The decimal separator that number cells get, to match any numbers in text cells."""
    if options.decimal_separator:
        return options.decimal_separator
    return "," if options.thousands_separator == "." else "."


@contextmanager
def refusing_damage(file: LocalFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        message = f"this is no readable .xlsx workbook: {error}"
        hint = "save it again as an Excel Workbook (.xlsx), with no password"
        raise file.damaged(message, hint) from None


def _holds_something(row: _Row, *, counts_footer: bool) -> bool:
    if row.fault:
        return True
    if counts_footer:  # Nobody who counts the rows of a footer sees one that holds only spaces.
        return any(cell.strip() for cell in row.cells)
    return bool(row.cells)


def _rows(file: LocalFile, options: FileReadOptions, context: Context) -> Iterator[_Row]:
    mark = decimal_mark(options)
    formulas = _Formulas(_cells(file, options, context, results=False))
    for number, cells in enumerate(_cells(file, options, context, results=True), 1):
        context.raise_if_cancelled()
        has_fraction = False
        faults = []
        for index, cell in enumerate(cells):
            if isinstance(cell.value, float) and cell.value % 1 != 0:
                has_fraction = True
            if cell.data_type == _ERROR and cell.value not in options.null_values:
                message = f"the cell {cell.coordinate} holds the error {cell.value}"
                hint = f"correct it, or set null_values: ['{cell.value}']"
                faults.append(file.damaged(message, hint, number))
            # A formula that was never calculated looks like a blank cell that the file lists.
            is_listed_blank = (
                isinstance(cell, ReadOnlyCell) and cell.value is None and cell.data_type == _NUMBER
            )
            if is_listed_blank and formulas.has_one_at(number, index):
                message = f"the formula in {cell.coordinate} has never been calculated"
                faults.append(file.damaged(message, "open the workbook and save it", number))
        texts = [_text(cell, mark) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        yield _Row(texts, has_fraction, fault=faults[0] if faults else None)


class _Formulas:
    """A second pass over the sheet, which goes only as far as it is asked about."""

    def __init__(self, rows: Iterable[Sequence[Any]]) -> None:
        self._rows = iter(rows)
        self._row: Sequence[Any] = ()
        self._number = 0

    def has_one_at(self, row_number: int, index: int) -> bool:
        while self._number < row_number:
            self._row = next(self._rows)
            self._number += 1
        return bool(self._row[index].data_type == _FORMULA)


def _cells(
    file: LocalFile, options: FileReadOptions, context: Context, *, results: bool
) -> Iterator[Sequence[Any]]:
    """The cells of each row. Those with a formula hold its result, or else the formula itself."""
    with file.path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
        with closing(book):
            sheet = _find_sheet(book, file, options.sheet, context)
            sheet.reset_dimensions()  # Some programs record too small a size.
            yield from sheet.iter_rows()


def _find_sheet(book: Any, file: LocalFile, given: str | None, context: Context) -> Any:
    """The sheet of that name, whatever its case and padding, or else the first visible one."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    names = visible or list(sheets)
    wanted = given or names[0]
    name = next((name for name in sheets if name.strip().lower() == wanted.strip().lower()), None)
    if name is None:
        message = f"there is no sheet '{wanted}'"
        raise ConnectorError(Code.BAD_OPTION, message, suggest(wanted, sheets), file=file.label)
    if given is None and len(sheets) > 1:
        context.notify(f"read the sheet '{name}', the first of {len(sheets)}")
    return sheets[name]


def _text(cell: Any, decimal_separator: str) -> str:
    value = cell.value
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if value % 1 == 0 and abs(value) < 1e16:
            # A format such as 00000 is how a sheet keeps a code's leading zeros.
            if not cell.number_format.strip("0"):
                return str(int(value)).zfill(len(cell.number_format))
            return str(int(value))
        case int() | float():
            return repr(value).replace(".", decimal_separator)
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case datetime():
            return value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case timedelta():
            hours, rest = divmod(abs(value), timedelta(hours=1))
            sign = "-" if value < timedelta() else ""
            minutes_and_seconds = str(rest).removeprefix("0:")
            return f"{sign}{hours:02}:{minutes_and_seconds}"
    return unescape(str(value))
