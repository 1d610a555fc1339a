"""Where files are kept: the little that differs between a disk and a bucket."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

import duckdb

from pz_core.connectors.api import Context, ExactVersion, Stage
from pz_core.errors import Code, ConnectorError
from pz_core.sql import explain_error


class StoredFile(NamedTuple):
    """A file as a store found it.

    Sensors keep a digest of its `repr`, so a new or renamed field would fire them all.
    """

    key: str
    """Its path below the store's root, with forward slashes."""
    size: int
    version: str
    """Changes whenever the file does."""


class Store(Protocol):
    """Finds, fetches and publishes files, and knows nothing of their formats.

    One that is on a server serves a single read or write, and may remember what it has seen.
    """

    def find(self, pattern: str) -> Iterator[StoredFile]:
        """The file of exactly that name, or else those that the glob matches."""

    def keys(self, pattern: str) -> Iterator[str]:
        """The names that a glob matches. Quicker than `find`, but some may be folders."""

    def out_of_reach(self, pattern: str) -> Iterator[str]:
        """What `find` passes over with no error, since it cannot be opened."""

    def may_have_folder(self, folder: str) -> bool:
        """False only if there surely is no such folder."""

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        """For each file, a local path that holds its bytes."""

    def stamp(self, file: StoredFile) -> Hashable | None:
        """A value that differs once the bytes that `fetch` gives may have changed.

        None if the file is gone, or is no longer the one that was found.
        """

    def exact_version(self, files: Sequence[StoredFile], context: Context) -> ExactVersion | None:
        """Of files that are about to be read. None if a change from now on could go unseen."""

    def written_version(self, files: Sequence[StoredFile]) -> ExactVersion | None:
        """Of files that pz has published, and that nobody is expected to be writing."""

    def checksums(self, files: Sequence[StoredFile], stage: Stage) -> list[str]:
        """Each differs if the file's bytes do, and not with its name, times or permissions."""

    def drafting(self, folder: str, token: str, stage: Stage) -> AbstractContextManager[Path]:
        """An empty local folder for drafts of files below `folder`, gone after the block."""

    def publish(self, draft: Path, key: str, context: Context) -> None:
        """Make a draft the file at `key`, in one step."""

    def remove(self, key: str) -> None:
        """Delete a file, if it is still there."""

    def label(self, key: str) -> str:
        """How messages name a file."""

    def address(self, key: str) -> str:
        """How another program finds a file."""


def changed_while_read(label: str, *, transient: bool = False) -> ConnectorError:
    return ConnectorError(
        Code.FILES_DISAGREE,
        f"{label} changed while the run was reading it",
        "run again once its writer has finished",
        transient=transient,
        file=label,
    )


def why_unwritable(error: duckdb.IOException, drafts: str) -> str | None:
    """The system's reason, or None if the error is about no file in the folder named `drafts`."""
    message = explain_error(error).message
    if drafts not in message:
        return None
    return message.rpartition(": ")[2]
