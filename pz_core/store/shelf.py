"""What the store needs of the place that it is kept in."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from pz_core.connectors.api import Context
from pz_core.store.results import DataFile


class StoreUnusable(Exception):
    """The place cannot be reached or written. The message says why, and holds no secret."""


class Item(NamedTuple):
    name: str
    size: int
    """The room that it takes."""
    changed_at: float


class Shelf(Protocol):
    """Small documents and large files, by names with slashes. Any method may raise `StoreUnusable`.

    Several threads, processes and machines use one at once.
    """

    label: str
    is_remote: bool

    def read(self, name: str) -> bytes | None: ...

    def update(
        self, name: str, change: Callable[[bytes | None], bytes], *, durable: bool = False
    ) -> None:
        """Replace a document in one step, with no other update lost. May call `change` again."""

    def make_durable(self, files: Sequence[str]) -> None:
        """See that they outlast a power cut."""

    def batch(self) -> AbstractContextManager[None]:
        """Updates within this block are quicker, and those of others may have to wait for it."""

    def remove(self, name: str) -> None:
        """Does nothing if it is gone already."""

    def items(self, folder: str) -> Iterator[Item]:
        """All below it, at any depth."""

    def stamp(self, name: str) -> str | None:
        """Differs once the file may have changed. None if it is gone."""

    def add(self, draft: Path, name: str, context: Context) -> Path:
        """Make a finished file visible in one step. Returns where it can now be read."""

    def fetch(self, name: str, file: DataFile, context: Context) -> Path | None:
        """A local path that holds the file's bytes, or None if they cannot be had."""

    def visit(self, scratch: Path, *, announced: bool) -> AbstractContextManager[Path]:
        """The shelf is used within this block, which gives a local folder for drafts.

        If it is `announced`, it counts among the `visitors` until it ends or the process dies. A
        shelf that cannot be written can still be visited. `scratch` is a folder that it may use.
        """

    def visitors(self) -> set[str]:
        """The ids of the visits that are going on, but for this shelf's own."""


def measure(path: Path) -> tuple[int, int]:
    """A file's size and checksum."""
    size = checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(2**16):
            size += len(chunk)
            checksum = zlib.crc32(chunk, checksum)
    return size, checksum


def is_whole(path: Path, file: DataFile) -> bool:
    try:
        return measure(path) == (file.size, file.checksum)
    except OSError:
        return False
