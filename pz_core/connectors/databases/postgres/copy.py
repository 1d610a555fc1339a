"""Runs a COPY through libpq's own calls.

psycopg's COPY costs several times as much for each row that it reads. When it writes, it does not
listen, and so waits for good on a server that is itself waiting to send a trigger's notices.
"""

import codecs
import selectors
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn, PGresult

from pz_core.connectors.api import Meter
from pz_core.connectors.databases.csv_files import FULL_BYTES, CsvFile
from pz_core.connectors.databases.watchdog import Watchdog

_BATCH_BYTES = 2**17
_MOST_MESSAGE_BYTES = 2**20
"""The server drops a connection that sends one of 1 GB."""
_BINARY_HEADER_BYTES = 19
_BEFORE_VALUE_BYTES = 6
"""A row's number of columns, and its first value's length."""


class Copy:
    """After an error, the connection is good only for closing."""

    def __init__(self, libpq: PGconn, watchdog: Watchdog, meter: Meter) -> None:
        self._libpq = libpq
        self._watchdog = watchdog
        self._meter = meter
        self._selector = selectors.DefaultSelector()
        self._selector.register(libpq.socket, selectors.EVENT_READ)

    def close(self) -> None:
        self._selector.close()

    def from_chunks(self, statement: str, chunks: Iterable[bytes]) -> int:
        """Send the data of a COPY FROM STDIN, and return how many rows the table took.

        The time that a chunk takes to make does not count as the server's silence.
        """
        with self._watchdog.waiting():
            self._start(statement, pq.ExecStatus.COPY_IN)
        for chunk in _as_messages(chunks):
            with self._watchdog.waiting():
                while not self._libpq.put_copy_data(chunk):
                    self._flush()
                self._flush()  # Or libpq would gather all that the server has yet to take.
            self._meter.add(size=len(chunk))
        with self._watchdog.waiting():
            while not self._libpq.put_copy_end():
                self._flush()
            self._flush()
            return self._finish()

    def to_files(self, statement: str, new_path: Callable[[], Path]) -> Iterator[CsvFile]:
        """Keep the rows of a COPY TO STDOUT in files, and give each as soon as it is full."""
        self._start(statement, pq.ExecStatus.COPY_OUT)
        has_more = True
        while has_more:
            file, has_more = self._fill(new_path())
            yield file
        self._finish()

    def _fill(self, path: Path) -> tuple[CsvFile, bool]:
        """Also returns whether the COPY goes on."""
        rows = 0
        longest_row = 0
        metered_rows = metered_size = 0
        with path.open("wb", buffering=_BATCH_BYTES) as file:
            # DuckDB drops one such mark, which would otherwise be one in the first value.
            metered_size += file.write(codecs.BOM_UTF8)
            # Looked up once, since the loop runs for each row.
            take_row = self._libpq.get_copy_data
            write = file.write
            while True:
                size, row = take_row(1)  # The 1 tells it not to wait.
                if size > 0:
                    write(row)
                    rows += 1
                    if size > longest_row:
                        longest_row = size
                    continue
                written = file.tell()
                self._meter.add(rows=rows - metered_rows, size=written - metered_size)
                metered_rows, metered_size = rows, written
                has_more = size == 0  # No whole row has arrived yet.
                if not has_more or written >= FULL_BYTES:
                    return CsvFile(path, rows, longest_row), has_more
                self._receive()

    def to_function(self, statement: str, take: Callable[[list[bytes]], None]) -> None:
        """For a binary COPY TO STDOUT of one column with no NULL."""
        self._start(statement, pq.ExecStatus.COPY_OUT)
        take_row = self._libpq.get_copy_data
        start = _BINARY_HEADER_BYTES + _BEFORE_VALUE_BYTES
        batch: list[bytes] = []
        batch_bytes = 0
        while True:
            size, row = take_row(1)
            if size > start:  # Or else it is the trailer.
                batch.append(row.tobytes()[start:])
                start = _BEFORE_VALUE_BYTES
                batch_bytes += size
                if batch_bytes > _BATCH_BYTES:
                    take(batch)
                    self._meter.add(size=batch_bytes)
                    batch, batch_bytes = [], 0
            elif size == 0:
                self._receive()
            elif size < 0:
                break
        self._finish()
        take(batch)

    def _start(self, statement: str, status: pq.ExecStatus) -> None:
        self._libpq.send_query(statement.encode())
        self._flush()
        self._next_result(status)

    def _finish(self) -> int:
        """Wait for the end of the statement, and return its count of rows."""
        result = self._next_result(pq.ExecStatus.COMMAND_OK)
        assert result is not None
        self._next_result(pq.ExecStatus.COMMAND_OK)  # The end of the results.
        return result.command_tuples or 0

    def _next_result(self, status: pq.ExecStatus) -> PGresult | None:
        """Wait for the next result, if there is one, and raise unless it has this status."""
        while self._libpq.is_busy():
            self._receive()
        result = self._libpq.get_result()
        if result is not None and result.status != status:
            # Undocumented, but psycopg has no other way to make its error from a result.
            raise psycopg.errors.error_from_result(result)
        return result

    def _flush(self) -> None:
        """Wait until libpq has sent all that it holds, and meanwhile take what the server sends."""
        socket = self._libpq.socket
        self._selector.modify(socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while self._libpq.flush():
            self._receive()
        self._selector.modify(socket, selectors.EVENT_READ)
        self._watchdog.heard()

    def _receive(self) -> None:
        self._selector.select()
        self._libpq.consume_input()
        self._watchdog.heard()


def _as_messages(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), _MOST_MESSAGE_BYTES):
            yield chunk[start : start + _MOST_MESSAGE_BYTES]
