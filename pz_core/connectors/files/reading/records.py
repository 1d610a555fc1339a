"""Delimited text, record by record. Slow, so only for a file's head, repairs and error lines."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pz_core.connectors.files.reading.dialect import Dialect
from pz_core.connectors.files.reading.local_file import MAX_RECORD_BYTES, LocalFile

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    text: str

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def lines_of(file: LocalFile) -> Iterator[str]:
    with file.path.open(encoding="utf-8-sig", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), ""), 1):
            if len(line) > MAX_RECORD_BYTES:
                raise file.too_long(number)
            yield line


def parse(
    file: LocalFile,
    lines: Iterable[str],
    dialect: Dialect,
    first_line: int = 1,
    *,
    strict: bool = False,
) -> Iterator[Record]:
    taken: list[str] = []
    line, size = first_line, 0

    def noting() -> Iterator[str]:
        nonlocal size
        for text in lines:
            taken.append(text)
            size += len(text)
            if size > MAX_RECORD_BYTES:
                raise file.too_long(line)
            yield text

    reader = csv.reader(
        noting(),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        strict=strict,
        skipinitialspace=dialect.delimiter != " ",
    )
    try:
        for cells in reader:
            text = "".join(taken)
            if dialect.escape and dialect.escape in text:
                cells = [value or "" for value in dialect.unescaped(text)]
            yield Record(line, line + len(taken) - 1, cells, text)
            line, size = line + len(taken), 0
            taken.clear()
    except csv.Error as error:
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
