"""Where files are kept: the little that differs between a disk and a bucket."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from pz_core.connectors.stage import Stage


class StoredFile(NamedTuple):
    key: str
    """Its path below the store's root, with forward slashes."""
    size: int
    version: str
    """Changes whenever the file does."""


class Store(Protocol):
    def find(self, pattern: str) -> Iterator[StoredFile]:
        """The file of exactly that name, or else those that the glob matches."""

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        """For each file, a local path that holds its bytes."""

    def drafting(self, folder: str, token: str, stage: Stage) -> AbstractContextManager[Path]:
        """An empty local folder for drafts of files below `folder`, gone after the block."""

    def publish(self, draft: Path, key: str, stage: Stage) -> None:
        """Make a draft the file at `key`, in one step."""

    def remove(self, key: str) -> None:
        """Delete a file, if it is still there."""

    def label(self, key: str) -> str:
        """How messages name a file."""

    def address(self, key: str) -> str:
        """How another program finds a file."""
