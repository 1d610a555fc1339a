"""Changes to local files that a crash cannot leave half done."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


def publish(temporary: Path, target: Path) -> None:
    """Put a finished file in the place of `target`, durably and in one step."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    temporary.replace(target)
    _sync_folder(target.parent)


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
    any_token = "[0-9a-f]" * 32
    for folder in parent.glob(f".pz-{any_token}.tmp"):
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
