"""Attaches a DuckDB file for the length of one read or write."""

import errno
import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from pz_core import disk, sql
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.session import Session, Table
from pz_core.connectors.duckdb.destination import DuckDbDestination
from pz_core.connectors.duckdb.session import DuckDbSession
from pz_core.connectors.stage import Stage
from pz_core.errors import ConnectorError

# The operating system's lock on the file does not keep out threads of the same process.
_TURNS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_POLL_SECONDS = 0.05
_LOCKED = ("Could not set lock", "file handle conflict", "used by another process")
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


class DuckDb(EmbeddedDatabase):
    log_suffix = ".wal"

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[Session]:
        catalog, turn = f"file_{uuid.uuid4().hex}", _TURNS[self.file]
        with ExitStack() as cleanup:
            while not turn.acquire(timeout=_POLL_SECONDS):
                stage.raise_if_cancelled()
            cleanup.callback(turn.release)
            try:
                if writes and not self.file.exists():
                    self._create()
                db = cleanup.enter_context(_instance_beside(stage)) if writes else stage.db
                self._attach(db, catalog, stage, writes)
                cleanup.callback(_detach, db, catalog)
                yield DuckDbSession(stage, db, catalog)
            except duckdb.Error as error:
                raise self._explain(error) from None

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        assert isinstance(session, DuckDbSession)
        return DuckDbDestination(session, table)

    def _create(self) -> None:
        """In one step, since DuckDB cannot open a file whose creation was cut short."""
        with disk.draft_folder(self.file.parent, uuid.uuid4().hex) as folder:
            duckdb.connect(folder / "new.duckdb").close()
            with suppress(FileExistsError):  # Unlike a rename, this never replaces another's file.
                os.link(folder / "new.duckdb", self.file)

    def _attach(self, db: sql.Database, catalog: str, stage: Stage, writes: bool) -> None:
        how = "TYPE duckdb" if writes else "TYPE duckdb, READ_ONLY"
        deadline = time.monotonic() + self.options.timeout.total_seconds()
        while True:
            try:
                db.execute(f"ATTACH {sql.literal(self.file)} AS {catalog} ({how})")
                return
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in _LOCKED):
                    raise
            if time.monotonic() > deadline:
                raise self.still_locked()
            stage.sleep(_POLL_SECONDS)

    def _explain(self, error: duckdb.Error) -> ConnectorError:
        # A failed commit wraps the system's words in its own, and keeps no error number.
        if not isinstance(error, duckdb.ConstraintException):
            for reason in map(os.strerror, _DISK_FAULTS):
                if reason in str(error):
                    return self.storage_failure(reason)
        return self.refusal(sql.explain_error(error).message)


@contextmanager
def _instance_beside(stage: Stage) -> Iterator[sql.Database]:
    """A DuckDB instance with staging's limits and extensions, which stops when the run does.

    Staging turns compression off, and DuckDB has that setting only for a whole instance.
    """
    limits = "SELECT current_setting('memory_limit'), current_setting('threads')"
    memory, threads = sql.fetch_row(stage.db, limits)
    added = "duckdb_extensions() WHERE loaded AND install_mode <> 'STATICALLY_LINKED'"
    extensions = stage.db.execute(f"SELECT extension_name FROM {added}").fetchall()
    spill, done = str(stage.scratch_file()), threading.Event()

    def interrupt_once_cancelled() -> None:
        while not done.wait(_POLL_SECONDS):
            if stage.stopping.is_set():
                db.interrupt()

    with sql.connect(memory_limit=memory, threads=threads, temp_directory=spill) as db:
        for (name,) in extensions:
            db.load_extension(name)
        watcher = threading.Thread(target=interrupt_once_cancelled, name="pz-duckdb", daemon=True)
        watcher.start()
        try:
            yield db
        finally:
            done.set()
            watcher.join()


def _detach(db: sql.Database, catalog: str) -> None:
    for statement in ("ROLLBACK", f"DETACH {catalog}"):
        with suppress(duckdb.Error):  # What was committed stands, whatever happens here.
            db.execute(statement)
