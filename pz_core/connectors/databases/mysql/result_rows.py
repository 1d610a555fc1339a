"""Turns the rows of a result into CSV.

The driver takes several times as long over each value as the server does, and so does any SQL that
would join a row's values on the server. So ordinary rows are taken from the bytes that the driver
has received. It reads all else itself: a long row, the end of the result, and an error.

In MySQL's text protocol, a row is a header of four bytes and then each value after its length.
The header and the lengths are overwritten with marks, which are bytes that no UTF-8 has. A whole
batch can then be escaped and punctuated at once, and no value becomes an object.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pz_core.errors import Code, ConnectorError

_HEADER_BYTES = 4
# What the first byte of a value means, unless it is less than these and so the length itself.
_IS_NULL = 0xFB
_HAS_TWO_BYTES_OF_LENGTH = 0xFC
_IS_NO_ROW = 0xFE

_ROW = b"\xf9"
_VALUE = b"\xfa"
_NULL = bytes([_IS_NULL])
# With padding, a mark is as long as what it overwrites.
_PADDING = b"\xfc"
_OVER_HEADER = _PADDING * 3 + _ROW
_OVER_TWO_BYTES_OF_LENGTH = _PADDING * 2 + _VALUE

# Few texts hold these control characters, so that most batches need no quotes.
SEPARATOR = "\x1f"
NULL_TEXT = "\x1e"
_NEEDING_QUOTES = f'"\r\n{SEPARATOR}{NULL_TEXT}'.encode()
_PUNCTUATION = bytes.maketrans(_ROW + _VALUE + _NULL, f"\n{SEPARATOR}{NULL_TEXT}".encode())

_BATCH_BYTES = 2**18


class Batch(NamedTuple):
    csv: bytes
    """Each row has an empty cell before its values, so that a lone NULL is no blank line."""
    rows: int


def batches(db: Any, cursor: Any) -> Iterator[Batch]:
    """Of an unbuffered cursor, whose values are all text."""
    width = len(cursor.description)
    db._result.converters = [(None, None)] * width  # To leave each value as bytes.
    marked = bytearray()
    rows = 0
    while (row := cursor.fetchone()) is not None:
        marked += _marked(row)
        received, count = _take_received_rows(db, width)
        marked += received
        rows += 1 + count
        if len(marked) > _BATCH_BYTES:
            yield _as_csv(bytes(marked), rows, width)
            marked.clear()
            rows = 0
    if rows:
        yield _as_csv(bytes(marked), rows, width)


def _marked(row: Sequence[bytes | None]) -> bytes:
    return _ROW + b"".join([_NULL if value is None else _VALUE + value for value in row])


def _take_received_rows(db: Any, width: int) -> tuple[bytearray, int]:
    """The whole rows that wait in the driver's buffer, marked, and their number."""
    data = bytearray()
    with suppress(OSError):  # The driver then finds the connection broken.
        data += db._rfile.peek()
    # Looked up once, since the loops run for each row and each value.
    size, columns, value_mark, is_null = len(data), range(width), _VALUE[0], _IS_NULL
    taken = rows = 0
    while (at := taken + _HEADER_BYTES) < size:
        end = at + data[taken] + 256 * data[taken + 1]
        is_long = data[taken + 2]
        if is_long or end > size or data[at] >= _IS_NO_ROW:
            break
        data[taken:at] = _OVER_HEADER
        for _ in columns:
            length = data[at]
            if length < is_null:
                data[at] = value_mark
                at += length + 1
            elif length == _HAS_TWO_BYTES_OF_LENGTH:
                length = data[at + 1] + 256 * data[at + 2]
                data[at : at + 3] = _OVER_TWO_BYTES_OF_LENGTH
                at += length + 3
            else:  # A NULL is its own mark.
                at += 1
        taken = end
        rows += 1
    db._rfile.read(taken)
    db._next_seq_id = (db._next_seq_id + rows) % 256
    return data[:taken], rows


def _as_csv(marked: bytes, rows: int, width: int) -> Batch:
    text = marked.replace(_NULL, _VALUE + _NULL)
    if text.count(_VALUE) != rows * width or text.count(_ROW) != rows:
        message = "the server sent a text that is not UTF-8"
        raise ConnectorError(Code.INEXACT, message, "cast its column to BINARY in a `query`")
    text = text.lstrip(_PADDING + _ROW) + _ROW  # A line ends where the next row began.
    if any(character in text for character in _NEEDING_QUOTES):
        text = _quoted(text)
    return Batch(text.translate(_PUNCTUATION, delete=_PADDING), rows)


def _quoted(text: bytes) -> bytes:
    """With every cell but a NULL in quotes."""
    text = text.translate(None, delete=_PADDING).replace(b'"', b'""')
    for mark in (_VALUE, _ROW):
        text = text.replace(mark, b'"' + mark + b'"')
    text = b'"' + text.removesuffix(b'"')
    return text.replace(b'"' + _NULL + b'"', _NULL)
