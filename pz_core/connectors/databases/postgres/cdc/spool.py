"""Writes decoded changes as the CSV that a COPY of the table would give, a batch at a time."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from pz_core import sql
from pz_core.connectors.databases.postgres import types
from pz_core.connectors.databases.postgres.cdc.messages import NULL, UNCHANGED
from pz_core.connectors.databases.postgres.copy import CsvFile
from pz_core.connectors.databases.postgres.read import CsvColumn
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.databases.transport import Transport

_BATCH_BYTES = 2**20
# No UTF-8 text from Postgres has these bytes.
_NEXT_CELL, _NEXT_ROW = b"\0", b"\xfd"


class Spool:
    """Each row gains a last cell, which lists the columns that are UNCHANGED, as in `,0,3,`."""

    def __init__(
        self,
        path: Path,
        file: BinaryIO,
        columns: Sequence[CsvColumn],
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
        self._batch: list[Sequence[bytes]] = []
        self._batch_bytes = 0
        self._rows = 0
        self._longest_row = 0
        self.unchanged_places: set[int] = set()

    def add(self, cells: tuple[bytes, ...], size: int) -> None:
        listed = NULL
        if UNCHANGED in cells:
            places = [place for place, cell in enumerate(cells) if cell == UNCHANGED]
            self.unchanged_places.update(places)
            listed = f",{','.join(map(str, places))},".encode()
            cells = tuple(NULL if cell == UNCHANGED else cell for cell in cells)
        self._batch.append((*cells, listed))
        self._batch_bytes += size
        if self._batch_bytes > _BATCH_BYTES:
            self._write_batch()

    def finish(self) -> CsvFile:
        if self._batch:
            self._write_batch()
        self._file.flush()
        return CsvFile(self._path, self._rows, self._longest_row)

    def _write_batch(self) -> None:
        rows = self._batch
        if self._respelt:
            columns: list[Sequence[bytes]] = list(zip(*rows, strict=True))
            for place, column in self._respelt.items():
                columns[place] = self._as_read(columns[place], column)
            rows = list(zip(*columns, strict=True))
        lines = [_NEXT_CELL.join(row) for row in rows]
        # Quoted all at once, which is several times as quick as each by itself.
        text = _NEXT_ROW.join(lines).replace(b'"', b'""')
        text = b'"' + text.replace(_NEXT_CELL, b'","').replace(_NEXT_ROW, b'"\n"') + b'"\n'
        self._file.write(text.replace(b'"' + NULL + b'"', b""))
        self._rows += len(rows)
        self._longest_row = max(self._longest_row, 3 * max(map(len, lines)) + 3)
        self._batch, self._batch_bytes = [], 0

    def _as_read(self, cells: Sequence[bytes], column: TableColumn) -> list[bytes]:
        """A read has the server spell some types otherwise than the log does."""
        if column.native == "bytea":
            return [cell.removeprefix(b"\\x") for cell in cells]
        texts = sorted(set(cells) - {NULL})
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
        return [respelt.get(cell, NULL) for cell in cells]
