"""A quick way through the rows that hold only numbers and shared texts, as most rows of data do.

Building an element for each of their cells would take the XML parser most of a read. The patterns
here match one spelling of such a row, and the parser reads everything from the first that differs.
"""

import re
from collections.abc import Iterator

_START = b"<sheetData>"
_COMMENT_OR_THE_LIKE = re.compile(rb"<!|<\?(?!xml )")
_CELL = re.compile(
    r'<c r="([A-Z]+)[0-9]+"(?: s="([0-9]+)")?(?: t="([nsb])")?(?:/>|><v>([-+.0-9Ee]+)</v></c>)'
)
_ATTRIBUTE = r' (?!xmlns)[\w:]+="[\w.: ]*"'
_ROW = re.compile(
    rf'<row r="([0-9]+)"(?:{_ATTRIBUTE})*(?:/>|>((?:{_CELL.pattern})*)</row>)', re.ASCII
)
_LONGEST_ROW = 2**17
_ANY_BYTES = "latin-1"


class PlainRows:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        before, start, after = next(blocks, b"").partition(_START)
        self._opening = before + start
        self._pending = after.decode(_ANY_BYTES)

    def __iter__(self) -> Iterator[tuple[str, list[tuple[str, str, str, str]]]]:
        """Each row's number, and the column, style, kind and value of each of its cells."""
        if not self._opening.endswith(_START) or _COMMENT_OR_THE_LIKE.search(self._opening):
            return
        while True:
            end = 0
            while row := _ROW.match(self._pending, end):
                yield row[1], _CELL.findall(row[2] or "")
                end = row.end()
            self._pending = self._pending[end:]
            if len(self._pending) > _LONGEST_ROW or not (block := next(self._blocks, b"")):
                return
            self._pending += block.decode(_ANY_BYTES)

    def other_xml(self) -> Iterator[bytes]:
        """The whole document but for the rows that have been given."""
        yield self._opening + self._pending.encode(_ANY_BYTES)
        yield from self._blocks
