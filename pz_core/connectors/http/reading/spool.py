"""Rows of texts on their way to DuckDB, kept in a file so that memory does not grow with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pz_core.connectors.api import Stage
from pz_core.connectors.http.documents import dump
from pz_core.connectors.http.reading.page import Page
from pz_core.sql import glob_literal


class Spool:
    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self._path = path
        self._stream = stream
        self._longest_line = 0
        self._last_parent = 0
        self._is_in_order = True
        self.count = 0

    def add(self, cells: Sequence[str | None], page: Page) -> None:
        """The rows of parents that are read at once may come in any order."""
        parent = page.parent.number
        try:
            line = dump({"parent": parent, "line": self.count, "cells": cells}).encode()
        except UnicodeEncodeError:
            hint = "declare `columns`, and leave out the one that holds it"
            raise page.refusal("has a text with half of a surrogate pair", hint) from None
        self._stream.write(line + b"\n")
        self._longest_line = max(self._longest_line, len(line))
        self._is_in_order = self._is_in_order and parent >= self._last_parent
        self._last_parent = parent
        self.count += 1

    def scan(self) -> str:
        """A relation with `parent`, `line` and the list `cells`, in the order of the parents."""
        self._stream.flush()
        most_bytes = max(2 * self._longest_line, 2**24)
        rows = (
            f"read_json({glob_literal([self._path])}, format = 'newline_delimited', "
            "columns = {parent: 'BIGINT', line: 'BIGINT', cells: 'VARCHAR[]'}, "
            f"maximum_object_size = {most_bytes}, compression = 'uncompressed', "
            "hive_partitioning = false)"
        )
        return rows if self._is_in_order else f"(FROM {rows} ORDER BY parent, line)"


@contextmanager
def spooling(stage: Stage) -> Iterator[Spool]:
    path = stage.scratch_file()
    try:
        with path.open("wb") as stream:
            yield Spool(path, stream)
    finally:
        path.unlink(missing_ok=True)
