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
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.destination import INCOMING, Destination
from pz_core.connectors.databases.duckdb.destination import DuckDbDestination
from pz_core.connectors.databases.duckdb.session import DuckDbSession
from pz_core.connectors.databases.embedded import EmbeddedDatabase
from pz_core.connectors.databases.session import Session, Table
from pz_core.errors import ConnectorError

# The operating system's lock on the file does not keep out threads of the same process.
_TURNS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_SETTING_TURN = threading.Lock()
_POLL_SECONDS = 0.05
_LOCKED = ("Could not set lock", "file handle conflict", "used by another process")
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


class DuckDb(EmbeddedDatabase):
    log_suffix = ".wal"

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[Session]:
        catalog, turn = f"file_{uuid.uuid4().hex}", _TURNS[self.file]
        with ExitStack() as cleanup:
            cleanup.enter_context(_holding(turn, stage))
            try:
                if writes and not self.file.exists():
                    self._create()
                self._attach(catalog, stage, writes)
                try:
                    if writes:
                        cleanup.enter_context(_compressing(stage))
                finally:
                    # Added last, so that it runs first: it is what stores the rows.
                    cleanup.callback(_detach, stage.db, catalog)
                yield DuckDbSession(stage, catalog)
            except duckdb.Error as error:
                raise self._explain(error) from None

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        assert isinstance(session, DuckDbSession)
        return DuckDbDestination(session, table)

    def _create(self) -> None:
        """In one step, since DuckDB cannot open a file whose creation was cut short."""
        disk.remove_abandoned_drafts(self.file.parent)
        with disk.draft_folder(self.file.parent, uuid.uuid4().hex) as folder:
            duckdb.connect(folder / "new.duckdb").close()
            with suppress(FileExistsError):  # Unlike a rename, this never replaces another's file.
                os.link(folder / "new.duckdb", self.file)

    def _attach(self, catalog: str, stage: Stage, writes: bool) -> None:
        how = "TYPE duckdb" if writes else "TYPE duckdb, READ_ONLY"
        deadline = time.monotonic() + self.options.timeout.total_seconds()
        while True:
            try:
                stage.db.execute(f"ATTACH {sql.literal(self.file)} AS {catalog} ({how})")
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
def _holding(lock: threading.Lock, stage: Stage) -> Iterator[None]:
    while not lock.acquire(timeout=_POLL_SECONDS):
        stage.raise_if_cancelled()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _compressing(stage: Stage) -> Iterator[None]:
    """Staging turns compression off, and DuckDB has that setting only for a whole instance."""
    with _holding(_SETTING_TURN, stage):
        before = sql.fetch_value(stage.db, "SELECT current_setting('force_compression')")
        stage.db.execute("RESET GLOBAL force_compression")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # A cancelled run's interrupt can reach this.
                stage.db.execute(f"SET GLOBAL force_compression = {sql.literal(before)}")


def _detach(db: sql.Database, catalog: str) -> None:
    for statement in ("ROLLBACK", f"DROP TABLE IF EXISTS {INCOMING}", f"DETACH {catalog}"):
        with suppress(duckdb.Error):  # What was committed stands, whatever happens here.
            db.execute(statement)
