"""State in a SQLite file, with a file for each lock."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from pz_core import disk
from pz_core.errors import Code, Problem, PzError
from pz_core.state.backend import Execute, damaged
from pz_core.state.migrations import current_version, migrate, stored_version

_BUSY_SECONDS = 60
_OF_THE_DISK = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


class LocalBackend:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "state.db"
        self.label = str(self._file)
        self._is_prepared = False
        self._mutex = threading.Lock()
        self._locks: dict[str, BaseFileLock] = {}

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Execute]:
        if not writes and not self._file.exists():
            with empty_state() as execute:
                yield execute
            return
        try:
            with self._mutex, closing(self._connect()) as db:
                execute = _executor(db)
                if not self._is_prepared:
                    self._prepare(execute)
                    self._is_prepared = True
                execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield execute
                execute("COMMIT")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(_OF_THE_DISK):
                message = f"cannot use the state in {self.label}: {error}"
                hint = "check the disk's free space and permissions"
                raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint)) from None
            raise damaged(self.label, str(error)) from None

    def _prepare(self, execute: Execute) -> None:
        """Check the file, and bring it up to the current version."""
        [(verdict,)] = execute("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise damaged(self.label, verdict)
        if stored_version(execute, self.label) < current_version():
            execute("BEGIN IMMEDIATE")
            # Asked again, since another process may have migrated it in between.
            migrate(execute, stored_version(execute, self.label))
            execute("COMMIT")

    def _connect(self) -> sqlite3.Connection:
        if not self._file.exists():
            self._create()
        db = sqlite3.connect(self._file, timeout=_BUSY_SECONDS, isolation_level=None)
        db.execute("PRAGMA synchronous = EXTRA")
        return db

    def _create(self) -> None:
        """In one step, so that a file with no tables is always damage, and never a fresh start."""
        disk.make_folder(self._folder)
        with FileLock(self._folder / ".creating"):
            if not self._file.exists():
                draft = self._folder / ".draft.db"
                draft.unlink(missing_ok=True)
                with closing(sqlite3.connect(draft, isolation_level=None)) as db:
                    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    migrate(_executor(db), 0)
                disk.publish(draft, self._file)

    def try_lock(self, name: str) -> bool:
        file = self._folder / "locks" / hashlib.sha256(name.encode()).hexdigest()[:24]
        lock = FileLock(file, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return False
        self._locks[name] = lock
        return True

    def unlock(self, name: str) -> None:
        if lock := self._locks.pop(name, None):
            lock.release()

    def confirm_locks(self) -> None:
        """A living process cannot lose a file lock."""

    def close(self) -> None:
        for name in list(self._locks):
            self.unlock(name)


@contextmanager
def empty_state() -> Iterator[Execute]:
    """What a state that has yet to be created reads as."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(_executor(db), 0)
        yield _executor(db)


def _executor(db: sqlite3.Connection) -> Execute:
    def execute(statement: str, *values: Any) -> list[tuple[Any, ...]]:
        return db.execute(statement, values).fetchall()

    return execute
