"""Takes apart the messages of `pgoutput`, in version 1 of its protocol."""

import re
import struct
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from pz_core.connectors.api import LoadInFull
from pz_core.connectors.databases.postgres.cdc.tables import Captured, Part

# No UTF-8 text has these bytes.
NULL = b"\xff"
UNCHANGED = b"\xfe"
"""A large value that an update has left as it was, and that the log does not repeat."""

_INSERT, _UPDATE, _DELETE, _RELATION, _TRUNCATE, _COMMIT = b"IUDRTC"
_TEXT, _IS_NULL, _NEW_ROW = b"tnN"
_NUMBER = struct.Struct("!I")
_LSN = struct.Struct("!Q")
_ROW_START = 5
"""Past a change's kind and its table's id."""
_LONGEST_SHORT_TEXT = 2**16 - 1
_BEFORE_SHORT_TEXT = re.compile(rb"t\0\0..", re.S)
"""A value's kind and length. No text has a zero byte, so this splits a row of short texts."""


_Picker = Callable[[list[bytes]], tuple[bytes, ...]]


class _Layout(NamedTuple):
    """Each picks cells from a row of one table or partition."""

    values: _Picker
    """With the key after them."""
    key: _Picker
    width: int


class Decoder:
    """Turns each change into cells: the values, the new key, and the old key if it is given."""

    def __init__(self, captured: Captured, names: Sequence[str]) -> None:
        self._parts = {part.oid: part for part in captured.parts}
        self._names = names
        self._key = key = captured.root.key
        self._last_described: Part | None = None
        self._layouts: dict[bytes, _Layout] = {}
        self._no_key = (NULL,) * len(key)
        self._no_values = (NULL,) * (len(names) + len(key))
        self.inserts = self.updates = self.deletes = 0
        self.last_commit = 0
        """Where the last transaction ends."""
        self.last_own_commit = 0
        """The same for the last one that has changed this table."""
        self._changes_at_last_commit = 0

    def cells(self, message: bytes) -> tuple[bytes, ...] | None:
        """None for a message that is no change to this table."""
        kind = message[0]
        if kind not in (_INSERT, _UPDATE, _DELETE):
            self._note(kind, message)
            return None
        layout = self._layouts.get(message[1:_ROW_START])
        if layout is None:
            return None

        if message[_ROW_START] == _NEW_ROW:
            if kind == _INSERT:
                self.inserts += 1
            else:
                self.updates += 1
            head, *row = _BEFORE_SHORT_TEXT.split(message[_ROW_START + 3 :])
            if head or len(row) != layout.width or len(message) > _LONGEST_SHORT_TEXT:
                row, _ = _row(message, _ROW_START + 1)
            return layout.values(row) + self._no_key

        row, end = _row(message, _ROW_START + 1)
        old_key = layout.key(row)
        if NULL in old_key or UNCHANGED in old_key:
            raise LoadInFull("the log lacks the key of a row")
        if kind == _DELETE:
            self.deletes += 1
            return self._no_values + old_key
        self.updates += 1
        new_row, _ = _row(message, end + 1)
        if UNCHANGED in new_row:  # The old row has it if it is part of the replica identity.
            pairs = zip(row, new_row, strict=True)
            new_row = [old if new is UNCHANGED and old is not NULL else new for old, new in pairs]
        return layout.values(new_row) + old_key

    def _note(self, kind: int, message: bytes) -> None:
        if kind == _COMMIT:
            (self.last_commit,) = _LSN.unpack_from(message, 10)
            changes = self.inserts + self.updates + self.deletes
            if changes > self._changes_at_last_commit:
                self._changes_at_last_commit, self.last_own_commit = changes, self.last_commit
        elif kind == _RELATION:
            self._note_description(message)
        elif kind == _TRUNCATE and any(
            oid in self._parts for (oid,) in _NUMBER.iter_unpack(message[6:])
        ):
            raise LoadInFull("it was truncated")

    def _note_description(self, message: bytes) -> None:
        part = self._parts.get(_NUMBER.unpack_from(message, 1)[0])
        if part:
            self._layouts[message[1:_ROW_START]] = self._layout(message)
        elif self._last_described and self._last_described.is_partitioned:
            # A partition whose changes go by its root's name is described right after the root.
            raise LoadInFull("it had another partition for a time")
        self._last_described = part

    def _layout(self, message: bytes) -> _Layout:
        """From the description that comes before a table's first change, and after any ALTER."""
        _schema, _table, rest = message[_ROW_START:].split(b"\0", 2)
        rest = rest[3:]  # Its replica identity, and the number of its columns.
        places: dict[str, int] = {}
        in_identity = set()
        while rest:
            name, after = rest[1:].split(b"\0", 1)
            places[name.decode()] = len(places)
            if rest[0]:
                in_identity.add(name.decode())
            rest = after[8:]  # Its type.
        if not (places.keys() >= set(self._names) and in_identity >= set(self._key)):
            raise LoadInFull("it had other columns or another replica identity for a time")
        key = [places[name] for name in self._key]
        return _Layout(
            values=itemgetter(*[places[name] for name in self._names], *key),
            key=lambda row: tuple(row[place] for place in key),
            width=len(places),
        )


def _row(message: bytes, at: int) -> tuple[list[bytes], int]:
    """The cells of the row that starts there, and where it ends."""
    count = message[at] << 8 | message[at + 1]
    at += 2
    cells: list[bytes] = []
    # Looked up once, since the loop runs for each value.
    add, read_length = cells.append, _NUMBER.unpack_from
    for _ in range(count):
        kind = message[at]
        if kind == _TEXT:
            start = at + 5
            at = start + read_length(message, at + 1)[0]
            add(message[start:at])
        else:
            add(NULL if kind == _IS_NULL else UNCHANGED)
            at += 1
    return cells, at
