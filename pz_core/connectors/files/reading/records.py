"""Delimited text, record by record. Slow, so only for a file's head, repairs and error lines."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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
    delimiter: str,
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

    try:
        for cells in csv.reader(
            noting(), delimiter=delimiter, strict=strict, skipinitialspace=delimiter != " "
        ):
            yield Record(line, line + len(taken) - 1, cells, "".join(taken))
            line, size = line + len(taken), 0
            taken.clear()
    except csv.Error as error:
        if "end of data" in str(error):
            hint = "close the quote; if the file was cut off, export it again"
            raise file.damaged("a quote opens here and is never closed", hint, line) from None
        hint = 'write a quote inside a quoted value twice, as in "say ""hi"""'
        raise file.damaged("text follows a closing quote", hint, line) from None
