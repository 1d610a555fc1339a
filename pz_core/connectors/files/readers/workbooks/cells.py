"""The exact text of each cell in a row."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import from_excel, from_ISO8601

from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.workbooks import rows
from pz_core.connectors.files.readers.workbooks.book import GENERAL, Book, unescaped
from pz_core.errors import ConnectorError


class Row(NamedTuple):
    cells: list[str]
    """Without the empty ones at its end."""
    fault: ConnectorError | None = None
    """Why a cell has no value, which matters only if the row is not skipped."""


class _Format(NamedTuple):
    is_date_or_time: bool
    is_duration: bool
    shows_hours: bool
    least_digits: int
    """A format such as 00000 is how a sheet keeps a code's leading zeros."""


class _ErrorValue(Exception):
    """The cell holds an error such as #N/A, which is the argument."""


class _NotCalculated(Exception):
    pass


class CellReader:
    def __init__(
        self, file: LocalFile, book: Book, mark: str, null_values: Collection[str]
    ) -> None:
        self.has_fractions = False
        """Some cell so far is a number that is not whole."""
        self.has_zero_results = False
        """Some cell so far is a formula whose saved result is 0."""
        self._file = file
        self._decimal_mark = mark
        self._null_values = null_values
        self._epoch = book.epoch
        self._texts = book.shared_texts()
        self._formats = {str(n): _format(code) for n, code in enumerate(book.number_formats())}
        self._formats[""] = self._formats.setdefault("0", _format(GENERAL))

    def row(self, cells: list[rows.Cell], number: int) -> Row:
        texts: list[str] = []
        faults = []
        for column, style, kind, value in cells:
            if column and (left_out := column_index_from_string(column) - 1 - len(texts)):
                if left_out < 0:
                    raise ValueError(f"the cell {column}{number} is out of order")
                texts += [""] * left_out
            try:
                texts.append(self._text(style, kind, value))
            except (_ErrorValue, _NotCalculated) as reason:
                text = str(reason)
                texts.append(text)
                if isinstance(reason, _NotCalculated) or text not in self._null_values:
                    faults.append(self._fault(reason, len(texts), number))
        while texts and not texts[-1]:
            texts.pop()
        return Row(texts, faults[0] if faults else None)

    def _fault(self, reason: Exception, column: int, row: int) -> ConnectorError:
        address = f"{get_column_letter(column)}{row}"
        if isinstance(reason, _NotCalculated):
            message = f"the formula in {address} has never been calculated"
            return self._file.damaged(message, "open the workbook and save it", row)
        message = f"the cell {address} holds the error {reason}"
        return self._file.damaged(message, f"correct it, or set null_values: ['{reason}']", row)

    def _text(self, style: str, kind: str, value: str) -> str:
        if not value:
            if kind == rows.NOT_CALCULATED:
                raise _NotCalculated
            return ""
        match kind:
            case "s":
                return self._texts[int(value)]
            case "" | "n":
                return self._number_text(value, self._formats[style])
            case rows.ZERO_RESULT:
                self.has_zero_results = True
                return self._number_text(value, self._formats[style])
            case rows.TEXT:
                return value
            case "b":
                return "true" if int(value) else "false"
            case "d" if (moment := from_ISO8601(value)) is not None:
                return _time_text(moment, self._formats[style])
            case "e":
                raise _ErrorValue(value)
        return unescaped(value)

    def _number_text(self, value: str, form: _Format) -> str:
        if form.is_date_or_time:
            return _serial_text(value, form, self._epoch)
        if value.isdecimal():
            return value.lstrip("0").zfill(form.least_digits)
        number = float(value) if "." in value or "e" in value.lower() else int(value)
        if number % 1 != 0:
            self.has_fractions = True
        elif abs(number) < 1e16:
            return str(int(number)).zfill(form.least_digits)
        return repr(number).replace(".", self._decimal_mark)


def _format(code: str) -> _Format:
    return _Format(
        is_date_or_time=is_date_format(code),
        is_duration=is_timedelta_format(code),
        shows_hours="h" in code.lower(),
        least_digits=1 if code.strip("0") else max(1, len(code)),
    )


@lru_cache(maxsize=2**14)  # A sheet has the same days again and again.
def _serial_text(value: str, form: _Format, epoch: datetime) -> str:
    """A sheet keeps a date, a time or a duration as a number of days."""
    days = float(value)
    try:
        return _time_text(from_excel(days, epoch, form.is_duration), form)
    except (OverflowError, ValueError):
        raise _ErrorValue("#VALUE!") from None


def _time_text(value: datetime | date | time | timedelta, form: _Format) -> str:
    match value:
        case datetime() if value.time() == time() and not form.shows_hours:
            return value.date().isoformat()
        case datetime():
            return value.isoformat(" ")
        case timedelta():
            hours, rest = divmod(abs(value), timedelta(hours=1))
            sign = "-" if value < timedelta() else ""
            minutes_and_seconds = str(rest).removeprefix("0:")
            return f"{sign}{hours:02}:{minutes_and_seconds}"
    return value.isoformat()
