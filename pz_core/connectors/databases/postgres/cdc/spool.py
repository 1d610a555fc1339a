"""Writes decoded changes as the CSV that a COPY of the table would give, a batch at a time."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from pz_core import sql
from pz_core.connectors.databases.csv_files import CsvFile
from pz_core.connectors.databases.postgres import types
from pz_core.connectors.databases.postgres.cdc.messages import NULL, UNCHANGED
from pz_core.connectors.databases.postgres.texts import TextColumn
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.databases.transport import Transport

_BYTES_FOR_EACH_CELL = 8
# No UTF-8 text from Postgres has these bytes.
_NEXT_CELL, _NEXT_ROW = b"\0", b"\xfd"
_NONE_UNCHANGED = _NEXT_CELL + NULL + _NEXT_ROW


class Spool:
    """Each row gains a last cell, which lists the columns that are UNCHANGED, as in `,0,3,`."""

    def __init__(
        self,
        path: Path,
        file: BinaryIO,
        columns: Sequence[TextColumn],
        server: Callable[[], Transport],
    ) -> None:
        """`server` gives a connection other than the one that the changes come through."""
        self._path = path
        self._file = file
        self._server = server
        self._respelt = {
            place: column.source
            for place, column in enumerate(columns)
            if types.readable(column.source, as_text=column.as_text)
            != sql.identifier(column.source.name)
        }
        self._rows = 0
        self._longest_row = 0
        self.unchanged_places: set[int] = set()

    def add(self, rows: Sequence[Sequence[bytes]]) -> None:
        if not rows:
            return
        if self._respelt:
            columns: list[Sequence[bytes]] = list(zip(*rows, strict=True))
            for place, column in self._respelt.items():
                columns[place] = self._as_read(columns[place], column)
            rows = list(zip(*columns, strict=True))
        lines = [_NEXT_CELL.join(row) for row in rows]
        text = _NONE_UNCHANGED.join(lines) + _NONE_UNCHANGED
        if UNCHANGED in text:
            text = b"".join(map(self._with_unchanged_listed, rows))
        # Quoted all at once, which is several times as quick as each cell by itself.
        text = text.replace(b'"', b'""').replace(_NEXT_CELL, b'","').replace(_NEXT_ROW, b'"\n"')
        self._file.write((b'"' + text[:-1]).replace(b'"' + NULL + b'"', b""))
        self._rows += len(rows)
        longest = max(map(len, lines)) + _BYTES_FOR_EACH_CELL * len(rows[0])
        self._longest_row = max(self._longest_row, 2 * longest)

    def finish(self) -> CsvFile:
        self._file.flush()
        return CsvFile(self._path, self._rows, self._longest_row)

    def _with_unchanged_listed(self, row: Sequence[bytes]) -> bytes:
        places = [place for place, cell in enumerate(row) if cell == UNCHANGED]
        self.unchanged_places.update(places)
        cells = [NULL if cell == UNCHANGED else cell for cell in row]
        cells.append(f",{','.join(map(str, places))},".encode())
        return _NEXT_CELL.join(cells) + _NEXT_ROW

    def _as_read(self, cells: Sequence[bytes], column: TableColumn) -> list[bytes]:
        """A read has the server spell some types otherwise than the log does."""
        if column.native == "bytea":
            return [cell.removeprefix(b"\\x") for cell in cells]
        texts = sorted(set(cells) - {NULL, UNCHANGED})
        if not texts:
            return list(cells)
        listed = sql.literal(json.dumps([text.decode() for text in texts], ensure_ascii=False))
        value = types.readable(column._replace(name="value"), as_text=False)
        spellings = self._server().execute(
            f"SELECT ({value})::text FROM (SELECT text::{column.native} AS value, place "
            f"FROM json_array_elements_text({listed}) WITH ORDINALITY AS given(text, place)) AS t "
            "ORDER BY place"
        )
        respelt = {old: new.encode() for old, (new,) in zip(texts, spellings, strict=True)}
        return [respelt.get(cell, cell) for cell in cells]
