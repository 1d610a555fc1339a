"""A DuckDB file that is attached to staging, so that rows move by plain SQL."""

import errno
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from pz_core import disk, sql
from pz_core.connectors.api import Context, Stage
from pz_core.connectors.databases import failures
from pz_core.connectors.databases.locks import FILE_LOCKS, holding
from pz_core.connectors.databases.options import EmbeddedOptions
from pz_core.connectors.databases.tables import TEMPORARY_TABLES, Table
from pz_core.connectors.databases.transport import Rows, Transport
from pz_core.errors import ConnectorError

_COMPRESSION_LOCK = threading.Lock()
_POLL_SECONDS = 0.05
_SIGNS_OF_A_LOCK = ("Could not set lock", "file handle conflict", "used by another process")
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


def schema_of(table: Table) -> str:
    return table.schema or "main"


class DuckDbTransport(Transport):
    def __init__(self, context: Context, db: sql.Database) -> None:
        super().__init__(context)
        self._db = db
        self._is_writing = False
        self.catalog = f"file_{uuid.uuid4().hex}"
        """The name under which the file is attached."""
        self._go_back = f"USE {sql.identifier(sql.fetch_value(db, 'SELECT current_database()'))}"

    def execute(self, statement: str) -> Rows:
        return self._db.execute(statement).fetchall()

    def change(self, statement: str) -> int:
        return int(sql.fetch_value(self._db, statement))

    def begin(self) -> None:
        self.execute("BEGIN")
        self._is_writing = True

    def copy_out(self, query: str, stage: Stage) -> None:
        """The rows go straight into `stage.relation`."""
        kind = "TEMP TABLE" if self._is_writing else "TABLE"  # A transaction can write one file.
        self.execute(f"CREATE {kind} {stage.relation} AS {query}")

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        return self.change(f"INSERT INTO {target} SELECT {', '.join(values)} FROM {rows}")

    def is_about(self, table: Table, kind: str = "table") -> str:
        """A condition on DuckDB's own listings, such as `duckdb_tables()`."""
        wanted = [self.catalog, schema_of(table).lower(), table.name.lower()]
        return f"[database_name, lower(schema_name), lower({kind}_name)] = {sql.literal(wanted)}"

    def columns_of(self, relation: str) -> Sequence[sql.Column]:
        return sql.columns_of(self._db, relation)

    @contextmanager
    def inside_file(self) -> Iterator[None]:
        """In the block, a name with no catalog is the file's. If it fails, `detach` goes back."""
        self.execute(f"USE {self.catalog}")
        yield
        self.execute(self._go_back)

    def attach(self, options: EmbeddedOptions, file: Path, *, writes: bool) -> None:
        """Waits while another program has the file locked."""
        how = "TYPE duckdb" if writes else "TYPE duckdb, READ_ONLY"
        deadline = time.monotonic() + options.timeout.total_seconds()
        while True:
            try:
                self._db.execute(f"ATTACH {sql.literal(file)} AS {self.catalog} ({how})")
                return
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in _SIGNS_OF_A_LOCK):
                    raise
            if time.monotonic() > deadline:
                raise failures.still_locked(options)
            self.context.sleep(_POLL_SECONDS)

    def detach(self) -> None:
        drops = [f"DROP TABLE IF EXISTS temp.{name}" for name in TEMPORARY_TABLES]
        for statement in ("ROLLBACK", self._go_back, *drops, f"DETACH {self.catalog}"):
            with suppress(duckdb.Error):  # What was committed stands, whatever happens here.
                self._db.execute(statement)


@contextmanager
def open_transport(
    options: EmbeddedOptions, file: Path, db: sql.Database, context: Context, *, writes: bool
) -> Iterator[DuckDbTransport]:
    """Attaches the file to `db`. The engine interrupts that connection when a run is cancelled."""
    transport = DuckDbTransport(context, db)
    with holding(FILE_LOCKS[file], context), ExitStack() as cleanup:
        try:
            if writes and not file.exists():
                _create(file)
            transport.attach(options, file, writes=writes)
            try:
                if writes:
                    cleanup.enter_context(_compressing(db, context))
            finally:
                # Added last, so that it runs first: detaching is what stores the rows, compressed.
                cleanup.callback(transport.detach)
            yield transport
        except duckdb.Error as error:
            raise _explain(error, options) from None


def _create(file: Path) -> None:
    """Create an empty file in one step, since DuckDB cannot open one that was cut short."""
    disk.remove_abandoned_drafts(file.parent)
    with disk.draft_folder(file.parent, uuid.uuid4().hex) as folder:
        duckdb.connect(folder / "new.duckdb").close()
        with suppress(FileExistsError):  # Unlike a rename, this never replaces another's file.
            os.link(folder / "new.duckdb", file)


@contextmanager
def _compressing(db: sql.Database, context: Context) -> Iterator[None]:
    """Turns all compression on. Staging limits it, by settings that hold for all attached files."""
    with holding(_COMPRESSION_LOCK, context):
        before = {
            name: sql.fetch_value(db, f"SELECT current_setting('{name}')")
            for name in ("force_compression", "disabled_compression_methods")
        }
        for name in before:
            db.execute(f"RESET GLOBAL {name}")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # A cancelled run's interrupt can reach this.
                for name, value in before.items():
                    db.execute(f"SET GLOBAL {name} = {sql.literal(value)}")


def _explain(error: duckdb.Error, options: EmbeddedOptions) -> ConnectorError:
    # A failed commit wraps the system's words in its own, and keeps no error number.
    if not isinstance(error, duckdb.ConstraintException):
        for reason in map(os.strerror, _DISK_FAULTS):
            if reason in str(error):
                return failures.storage_failure(options, reason)
    return failures.file_refusal(options, sql.explain_error(error).message)
