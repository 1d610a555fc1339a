"""Delimited text, record by record. Slow, so only for a file's head, repairs and error lines."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pz_core.connectors.files.readers.csv_reader import CsvError, csv_reader
from pz_core.connectors.files.readers.local_file import MAX_RECORD_BYTES, LocalFile
from pz_core.connectors.files.readers.punctuation import Punctuation


class Record(NamedTuple):
    """One row as it is written. A value in quotes can make it span lines."""

    line: int
    last_line: int
    cells: list[str]
    text: str

    @property
    def filled(self) -> int:
        """How many of its cells hold something."""
        return sum(1 for cell in self.cells if cell.strip())


def lines_of(file: LocalFile) -> Iterator[str]:
    """Each line with its line end. One that is too long is refused before all of it is read."""
    with file.path.open(encoding="utf-8-sig", newline="") as stream:
        number = 0
        while line := stream.readline(MAX_RECORD_BYTES + 1):
            number += 1
            if len(line) > MAX_RECORD_BYTES:
                raise file.too_long(number)
            yield line


def parse(
    file: LocalFile,
    lines: Iterable[str],
    punctuation: Punctuation,
    first_line: int = 1,
    *,
    strict: bool = False,
) -> Iterator[Record]:
    """The records in some lines of `file`. With `strict`, a misplaced quote is an error."""
    line = first_line
    taken: list[str] = []
    size = 0

    def remembered_lines() -> Iterator[str]:
        """The reader gives only cells, so the lines of its present record are kept in `taken`."""
        nonlocal size
        for text in lines:
            taken.append(text)
            size += len(text)
            if size > MAX_RECORD_BYTES:
                raise file.too_long(line)
            yield text

    reader = csv_reader(
        remembered_lines(),
        delimiter=punctuation.delimiter,
        quotechar=punctuation.quote,
        quoting=csv.QUOTE_MINIMAL if punctuation.quote else csv.QUOTE_NONE,
        escapechar=punctuation.escape,
        strict=strict,
        skipinitialspace=punctuation.delimiter != " ",
    )
    try:
        for cells in reader:
            text = "".join(taken)
            if punctuation.escape and punctuation.escape in text:
                cells = [value or "" for value in punctuation.unescaped(text)]
            yield Record(line, line + len(taken) - 1, cells, text)
            line += len(taken)
            size = 0
            taken.clear()
    except CsvError as error:
        if "end of data" in str(error):
            hint = (
                "if the file was cut off, export it again; "
                "if quotes are part of the values, set quote: none"
            )
            raise file.damaged("a quote opens here and is never closed", hint, line) from None
        hint = (
            "if quotes are part of the values, set quote: none; if a backslash goes before them, "
            'set escape: \'\\\'; or write them twice, as in "say ""hi"""'
        )
        raise file.damaged("text follows a closing quote", hint, line) from None


def quoted(value: str | None) -> str:
    """A value as CSV usually writes it, where nothing at all stands for NULL."""
    return "" if value is None else '"' + value.replace('"', '""') + '"'
