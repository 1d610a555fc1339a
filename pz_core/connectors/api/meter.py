"""How far a task has come, for a progress bar."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pz_core.sql import Database

_TRACK_QUERIES = (
    "SET enable_progress_bar_print = false; SET progress_bar_time = 0; "
    "SET enable_progress_bar = true"
)


class Reading(NamedTuple):
    rows: int
    size: int
    """In bytes."""
    share: float | None
    """From 0 to 1. None if nothing tells how much there is to do."""


class Meter:
    """Any thread may add to it while another reads it. No result depends on what it says."""

    def __init__(self, *, is_watched: bool = False) -> None:
        self._is_watched = is_watched
        self._lock = threading.Lock()
        self._db: Database | None = None
        self.restart()

    def restart(self, *, rows: int = 0, size: int = 0) -> None:
        """Begin a step from nothing, with its whole rows or bytes if they are known."""
        with self._lock:
            self._rows = self._size = 0
            self._all_rows = rows
            self._whole_size = size

    def rewind(self) -> None:
        """Begin another step over the same whole."""
        self.restart(rows=self._all_rows, size=self._whole_size)

    def add(self, *, rows: int = 0, size: int = 0) -> None:
        with self._lock:
            self._rows += rows
            self._size += size

    @contextmanager
    def following(self, db: Database) -> Iterator[None]:
        """For a step that adds nothing, since DuckDB does its work, go by DuckDB's query."""
        if self._is_watched:  # Tracking takes a little time.
            db.execute(_TRACK_QUERIES)
            self._db = db
        try:
            yield
        finally:
            with self._lock:
                self._db = None

    def reading(self) -> Reading:
        with self._lock:
            if self._rows or self._size:
                return Reading(self._rows, self._size, self._counted_share())
            percent = self._db.query_progress() if self._db else -1
            if percent < 0:
                return Reading(0, 0, None)
            share = min(percent / 100, 1)
            return Reading(round(share * self._all_rows), round(share * self._whole_size), share)

    def _counted_share(self) -> float | None:
        if self._rows and self._all_rows:
            return min(self._rows / self._all_rows, 1)
        if self._size and self._whole_size:
            return min(self._size / self._whole_size, 1)
        return None
