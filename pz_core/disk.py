"""Changes to local files that a crash cannot leave half done."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

_FINE_GRAIN_SECONDS = 0.02
_COARSE_GRAIN_SECONDS = 2.0


class Stamp(NamedTuple):
    """Differs once a file has been changed, unless that was within the grain of the disk's clock.

    `cp -p` and `rsync -t` restore the modification time, but cannot restore the last two.
    """

    size: int
    modified_ns: int
    changed_ns: int
    inode: int

    @property
    def is_coarse(self) -> bool:
        """Its disk keeps whole seconds."""
        return self.changed_ns % 10**9 == 0

    def seconds_until_settled(self) -> float:
        """From then on, a change to the file would give it another stamp."""
        grain = _COARSE_GRAIN_SECONDS if self.is_coarse else _FINE_GRAIN_SECONDS
        # On Windows the other one is the time of creation.
        last_change = self.modified_ns if os.name == "nt" else self.changed_ns
        return max(last_change / 10**9 + grain - time.time(), 0)

    def __str__(self) -> str:
        return " ".join(map(str, self))


def stamp(path: Path | os.DirEntry[str]) -> Stamp | None:
    """None if there is no such file, or it cannot be looked at."""
    try:
        found = path.stat()
    except OSError:
        return None
    return Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def publish(temporary: Path, target: Path) -> None:
    """Put a finished file in the place of `target`, durably and in one step."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    temporary.replace(target)
    _sync_folder(target.parent)


def sync(file: Path) -> None:
    """See that a file which is in its place outlasts a power cut."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
    _sync_folder(file.parent)


def make_folder(folder: Path) -> None:
    """Create a folder and those above it, durably."""
    if not folder.exists():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        with suppress(PermissionError):  # A drop folder may be writable and not readable.
            _sync_folder(folder.parent)
    elif not folder.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, f"{folder.name} is a file", str(folder))


def write_text_atomically(target: Path, text: str) -> None:
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_text(text, encoding="utf-8")
        publish(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path, token: str) -> Iterator[Path]:
    """A hidden folder in `parent`, which is removed when the block ends."""
    make_folder(parent)
    folder = parent / f".pz-{token}.tmp"
    with _owning(folder):
        folder.mkdir()  # Only under the lock, so that it never looks abandoned.
        yield folder


def remove_abandoned_drafts(parent: Path) -> None:
    """Remove the draft folders of processes that were killed."""
    for folder in parent.glob(".pz-*.tmp"):
        if re.fullmatch(r"\.pz-[0-9a-f]{32}\.tmp", folder.name):
            # Owning a folder ends in its removal. The lock of a live owner cannot be had.
            with suppress(OSError), _owning(folder):
                pass


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which dies with the process, and remove both afterwards."""
    lock = folder.with_suffix(".lock")
    with FileLock(lock, blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows refuses, and removes it on release.
                lock.unlink()


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder, and does not need to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def why_unwritable(path: Path) -> str | None:
    """None if it can be written, or be made with the folders above it."""
    present = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if present != path and not present.is_dir():
        return f"{present} is no folder"
    return None if os.access(present, os.W_OK) else f"{present} may only be read"
