"""A store in a folder, which several machines may mount."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pz_core import disk
from pz_core.connectors.api import Context
from pz_core.store.patience import Patience
from pz_core.store.results import DataFile
from pz_core.store.shelf import Item, StoreUnusable

_BLOCK_BYTES = 4096


class LocalShelf:
    """Results are not synced to the disk, since what a power cut damages is made again."""

    is_remote = False

    def __init__(self, folder: Path, patience: Patience) -> None:
        self.label = str(folder)
        self._folder = folder
        self._visits = folder / "visits"
        self._own_visit: Path | None = None
        self._why_unwritable = "it is open only for reading"
        self._patience = patience
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(folder / "lock", poll_interval=0.001, thread_local=False)

    def read(self, name: str) -> bytes | None:
        try:
            return (self._folder / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return b""  # As a damaged one, it is reported and replaced.

    def update(
        self, name: str, change: Callable[[bytes | None], bytes], *, durable: bool = False
    ) -> None:
        if self._own_visit is None:
            raise StoreUnusable(self._why_unwritable)
        with _translating(), self._locked():
            draft = self._own_visit / "document"
            draft.write_bytes(change(self.read(name)))
            if durable:
                disk.make_folder((self._folder / name).parent)
                disk.publish(draft, self._folder / name)
            else:
                _move(draft, self._folder / name)

    def make_durable(self, files: Sequence[str]) -> None:
        with _translating():
            for name in files:
                disk.sync(self._folder / name)

    @contextmanager
    def batch(self) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(OSError, StoreUnusable):  # Each update says why.
                stack.enter_context(self._locked())
            yield

    def remove(self, name: str) -> None:
        path = self._folder / name
        with _translating():
            path.unlink(missing_ok=True)
        if name.count("/") > 1:  # The folder of one run, or of one node's windows.
            with suppress(OSError), self._locked():
                path.parent.rmdir()

    def items(self, folder: str) -> Iterator[Item]:
        with _translating(), suppress(FileNotFoundError):
            for entry in list(os.scandir(self._folder / folder)):
                name = f"{folder}/{entry.name}"
                if entry.is_dir():
                    yield from self.items(name)
                    continue
                with suppress(FileNotFoundError):
                    found = entry.stat()
                    padding = -found.st_size % _BLOCK_BYTES
                    yield Item(name, found.st_size + padding, found.st_mtime)

    def stamp(self, name: str) -> str | None:
        found = disk.stamp(self._folder / name)
        return str(found) if found else None

    def add(self, draft: Path, name: str, context: Context) -> Path:
        with _translating():
            _move(draft, self._folder / name)
        return self._folder / name

    def fetch(self, name: str, file: DataFile, context: Context) -> Path | None:
        path = self._folder / name
        return path if disk.stamp(path) else None

    @contextmanager
    def visit(self, scratch: Path, *, announced: bool) -> Iterator[Path]:
        with ExitStack() as stack:
            if announced:
                try:
                    folder = disk.draft_folder(self._visits, uuid.uuid4().hex)
                    self._own_visit = stack.enter_context(folder)
                except OSError as error:
                    self._why_unwritable = error.strerror or str(error)
            yield self._own_visit or scratch

    def visitors(self) -> set[str]:
        with _translating():
            disk.remove_abandoned_drafts(self._visits)
            return {path.name for path in self._visits.glob(".pz-*.tmp") if path != self._own_visit}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock:
            self._patience.wait(
                self._locks_within, "another run holds its lock, and does not go on"
            )
            try:
                yield
            finally:
                self._file_lock.release()

    def _locks_within(self, seconds: float) -> bool:
        try:
            self._file_lock.acquire(timeout=seconds)
        except Timeout:
            return False
        return True


def _move(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnusable(error.strerror or str(error)) from None
