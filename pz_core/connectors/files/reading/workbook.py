"""Excel workbooks: a sheet is copied out as text, and then read like any table."""

import csv
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import IO, Any, BinaryIO, NamedTuple

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape

from pz_core.connectors.files.reading.delimited import load_tables
from pz_core.connectors.files.reading.local_file import Job, LocalFile
from pz_core.connectors.files.reading.records import quoted
from pz_core.connectors.files.reading.table import survey
from pz_core.errors import Code, ConnectorError, suggest

_WORKBOOK = "xl/workbook.xml"
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 * 2**20

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    SyntaxError,
    TypeError,
)


class _Row(NamedTuple):
    cells: list[str]
    fault: ConnectorError | None
    """Why a cell has no value, which matters only if the row is not skipped."""


def read_workbooks(files: Sequence[LocalFile], job: Job) -> None:
    told = job.options
    mark = told.decimal_separator or ("," if told.thousands_separator == "." else ".")
    fractions: set[LocalFile] = set()
    texts = [_as_text(file, _wanted(_rows(file, job, mark, fractions), job), job) for file in files]
    # The text of a cell that is a number must not be open to another reading.
    known = {"delimiter": ",", "quote": '"'}
    if fractions:
        known["decimal_separator"] = mark
    job = replace(job, options=told.model_copy(update=known))
    load_tables([survey(file, job) for file in texts], job)


def _wanted(rows: Iterator[_Row], job: Job) -> Iterator[list[str]]:
    """The rows above the footer, which is counted up from the last row that holds something."""
    footer, titles = job.options.skip_footer or 0, job.options.skip_lines or 0
    waiting: deque[_Row] = deque()
    given = 0
    for row in rows:
        waiting.append(row)
        # Nobody who counts the rows of a footer sees one that holds only spaces.
        is_counted = any(map(str.strip, row.cells)) if footer else bool(row.cells)
        while (is_counted or row.fault) and len(waiting) > footer:
            cells, fault = waiting.popleft()
            given += 1
            if fault and given > titles:
                raise fault
            yield cells


def _as_text(file: LocalFile, rows: Iterator[list[str]], job: Job) -> LocalFile:
    ragged, padded, width = job.stage.scratch_file(), job.stage.scratch_file(), 1
    with ragged.open("w+", encoding="utf-8", newline="") as first:
        try:
            _refuse_bomb(file)
            if _has_placeholder_results(file):
                message = "this workbook's formulas have not been calculated, and are read as 0"
                file.warn(job, message, "open the workbook and save it")
            for row in rows:
                width = max(width, len(row))
                csv.writer(first).writerow(row)
        except _DAMAGE as error:
            message = f"this is no readable .xlsx workbook: {error}"
            hint = "save it again as an Excel Workbook (.xlsx), with no password"
            raise file.damaged(message, hint) from None
        first.seek(0)
        with padded.open("w", encoding="utf-8", newline="") as second:
            second.writelines(_line(row, width) for row in csv.reader(first))
    return replace(file, path=padded, is_sheet=True)


def _line(row: list[str], width: int) -> str:
    cells = (quoted(cell or None) for cell in row)
    return ",".join(chain(cells, [""] * (width - len(row)))) + "\n"


def _refuse_bomb(file: LocalFile) -> None:
    with zipfile.ZipFile(file.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file.path.stat().st_size):
        message = f"this unpacks to {unpacked // 2**20:,} MB, over {MAX_EXPANSION} times its size"
        raise ConnectorError(Code.LIMIT, message, "export the sheet as CSV", file=file.label)


def _has_placeholder_results(file: LocalFile) -> bool:
    """XlsxWriter gives each formula the result 0, and asks Excel to calculate them on opening."""
    with zipfile.ZipFile(file.path) as archive:
        names = archive.namelist()
        if _WORKBOOK not in names or b'fullCalcOnLoad="1"' not in archive.read(_WORKBOOK):
            return False
        for name in names:
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    if _contains(sheet, b"</f><v>0</v>"):
                        return True
    return False


def _contains(stream: IO[bytes], wanted: bytes) -> bool:
    recent = b""
    while block := stream.read(2**20):
        recent = recent[-len(wanted) :] + block
        if wanted in recent:
            return True
    return False


def _rows(file: LocalFile, job: Job, mark: str, fractions: set[LocalFile]) -> Iterator[_Row]:
    """Adds the file to `fractions` if a cell has a number that is not whole."""
    # A formula that was never calculated looks like a blank, until the formulas are read too.
    formulas, formula_row, read = _cells(file, job, results=False), (), 0
    for number, cells in enumerate(_cells(file, job, results=True), 1):
        job.stage.raise_if_cancelled()
        fault = None
        for index, cell in enumerate(cells):
            if isinstance(cell.value, float) and cell.value % 1:
                fractions.add(file)
            if cell.data_type == "e" and cell.value not in job.options.null_values:
                message = f"the cell {cell.coordinate} holds the error {cell.value}"
                hint = f"correct it, or set null_values: ['{cell.value}']"
                fault = fault or file.damaged(message, hint, number)
            if isinstance(cell, ReadOnlyCell) and cell.value is None and cell.data_type == "n":
                while read < number:
                    formula_row, read = next(formulas), read + 1
                if formula_row[index].data_type == "f":
                    message = f"the formula in {cell.coordinate} has never been calculated"
                    fault = fault or file.damaged(message, "open the workbook and save it", number)
        row = [_text(cell, mark) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield _Row(row, fault)


def _cells(file: LocalFile, job: Job, *, results: bool) -> Iterator[Any]:
    with file.path.open("rb") as stream, closing(_open(stream, results)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        wanted = job.options.sheet or [*visible, *sheets][0]
        name = next(
            (name for name in sheets if name.strip().lower() == wanted.strip().lower()), None
        )
        if name is None:
            message = f"there is no sheet '{wanted}'"
            raise ConnectorError(Code.BAD_OPTION, message, suggest(wanted, sheets), file=file.label)
        if job.options.sheet is None and len(sheets) > 1:
            job.stage.notify(f"read the sheet '{name}', the first of {len(sheets)}")
        sheets[name].reset_dimensions()  # Some programs record too small a size.
        yield from sheets[name].iter_rows()


def _open(stream: BinaryIO, results: bool) -> Any:
    warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and extensions that it skips.
    return openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)


def _text(cell: Any, decimal_separator: str) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if value % 1 == 0 and abs(value) < 1e16:
            # A format such as 00000 is how a sheet keeps a code's leading zeros.
            digits = 0 if cell.number_format.strip("0") else len(cell.number_format)
            return str(int(value)).zfill(digits)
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
            return f"{sign}{hours:02}{str(rest)[1:]}"
    return unescape(str(value))
