"""The DuckDB database in which a run's relations stand."""

import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Context, Stage
from pz_core.errors import Code, ProjectError
from pz_core.graph import MAIN_CATALOG
from pz_core.project.loader import Project
from pz_core.store.tables import SMALL_BLOCKS

INTERRUPT_EVERY_SECONDS = 0.05
"""Again and again, since an interrupt that arrives between two queries is lost."""
_MOST_IDLE_FILES = 64
"""The next window may need the same ones, and a process can have only so many open."""


class _Attached(NamedTuple):
    name: str
    users: set[str]
    """The catalogs that read it."""


class StagingDatabase:
    def __init__(self, project: Project, stopping: threading.Event | None = None) -> None:
        """Applies the project's settings, and writes nothing until `open`."""
        self._project = project
        self._db = sql.connect(file_search_path=str(project.root))
        self._cursors: dict[sql.Database, threading.Event] = {}
        """Each with the event that says when its work is to stop."""
        self._catalogs: dict[str, set[str]] = {MAIN_CATALOG: set()}
        """The names that each has borrowed from another."""
        self._attached: dict[Path, _Attached] = {}
        self._scratch = Path()
        self.row_folder = Path()
        """For the files of which a relation is a view. They are kept as long as the database."""
        self.stopping = stopping or threading.Event()
        """Set to cancel the work of every stage."""
        self._lock = threading.Lock()
        self._apply_settings()

    def _apply_settings(self) -> None:
        settings = self._project.settings
        tuning = settings.engine.duckdb
        for key, value in {"memory_limit": tuning.memory_limit, "threads": tuning.threads}.items():
            if value is not None:
                try:
                    self._db.execute(f"SET GLOBAL {key} = {sql.literal(value)}")
                except duckdb.Error as error:
                    message = f"DuckDB refuses this {key}: {sql.explain_error(error).message}"
                    hint = "write a size with its unit, as in 4GB, and threads as a number"
                    problem = tuning.at(key).problem(Code.BAD_CONFIG, message, hint)
                    raise ProjectError(problem) from None
        for extension in settings.extensions:
            self._load_extension(extension)

    def _load_extension(self, name: str) -> None:
        try:
            try:
                self._db.load_extension(name)
            except duckdb.Error:
                self._db.install_extension(name)
                self._db.load_extension(name)
        except duckdb.Error as error:
            raise ProjectError(
                self._project.settings.at("extensions").problem(
                    Code.BAD_CONFIG,
                    f"cannot load the extension '{name}': {sql.explain_error(error).message}",
                    "check its name; DuckDB needs the network the first time it installs one",
                )
            ) from None

    def open(self, folder: Path, *, in_memory: bool = False, has_mirrors: bool = False) -> None:
        """The staging file and all temporary files go in `folder`."""
        self._scratch = folder / "scratch"
        self.row_folder = folder / "staging.rows"
        spill = self._project.settings.engine.duckdb.temp_directory
        # A folder of this run's own, since DuckDB gives its spill files fixed names.
        spill_dir = folder / "spill"
        if spill and not in_memory:
            (self._project.root / spill).mkdir(parents=True, exist_ok=True)
            spill_dir = self._project.root / spill / f"pz-{folder.parent.name}-{folder.name}"
        file = ":memory:" if in_memory else folder / "staging.duckdb"
        # No log: a run that dies starts anew.
        how = "(RECOVERY_MODE no_wal_writes)"
        if in_memory:
            how = ""
        elif self._project.settings.store:  # Large results are then built in files of their own.
            how = f"(RECOVERY_MODE no_wal_writes, {SMALL_BLOCKS})"
        # Compression costs more time than the SQL. Rows that stay get the quick kinds of it.
        if self._project.settings.store or has_mirrors:
            self._db.execute("SET GLOBAL disabled_compression_methods = 'fsst,dict_fsst,zstd,rle'")
        else:
            self._db.execute("SET GLOBAL force_compression = 'uncompressed'")
        # Opened directly, the file's name would make `staging` both a catalog and a schema.
        self._db.execute(
            f"SET GLOBAL temp_directory = {sql.literal(spill_dir)};"
            f"ATTACH {sql.literal(file)} AS {MAIN_CATALOG} {how};"
            f"CREATE SCHEMA {MAIN_CATALOG}.staging"
        )

    @contextmanager
    def stage(
        self, relation: str, catalog: str = MAIN_CATALOG, reports: Context | None = None
    ) -> Iterator[Stage]:
        """A stage with a DuckDB connection and a scratch folder of its own, for the block.

        Its notices and warnings are added to those of `reports`, and it stops with that.
        """
        reports = reports or Context(stopping=self.stopping)
        scratch = self._scratch / uuid.uuid4().hex
        try:
            with self._cursor(catalog, reports.stopping) as db, reports.meter.following(db):
                yield Stage(
                    db=db,
                    relation=relation,
                    scratch=scratch,
                    stopping=reports.stopping,
                    notices=reports.notices,
                    warnings=reports.warnings,
                    meter=reports.meter,
                )
        finally:
            if scratch.exists():
                shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _cursor(self, catalog: str, stopping: threading.Event) -> Iterator[sql.Database]:
        with self._lock:
            self._require(catalog)
            cursor = self._db.cursor()
        try:
            cursor.execute(f"USE {catalog}")
            with self._lock:
                self._cursors[cursor] = stopping
            yield cursor
        finally:
            with self._lock:
                self._cursors.pop(cursor, None)
            cursor.close()

    def _require(self, catalog: str) -> None:
        if catalog not in self._catalogs:
            self._db.execute(f"ATTACH ':memory:' AS {catalog}; CREATE SCHEMA {catalog}.staging")
            self._catalogs[catalog] = set()

    def has_borrowed(self, catalog: str, name: str) -> bool:
        with self._lock:
            return name in self._catalogs.get(catalog, ())

    def borrow(self, catalog: str, name: str, kind: str, query: str) -> None:
        """Make `staging.<name>` in `catalog` a VIEW, or a TABLE, of a relation in another."""
        with self._lock:
            self._require(catalog)
            if name not in self._catalogs[catalog]:
                self._db.execute(f"CREATE {kind} {catalog}.staging.{name} AS {query}")
                self._catalogs[catalog].add(name)

    def attach(self, file: Path, catalog: str) -> str:
        """Attach a file of the store for at least as long as `catalog` lasts. Returns its name."""
        with self._lock:
            if file not in self._attached:
                name = f"stored_{uuid.uuid4().hex}"
                self._db.execute(f"ATTACH {sql.literal(file)} AS {name} (TYPE duckdb, READ_ONLY)")
                self._attached[file] = _Attached(name, users=set())
            self._attached[file].users.add(catalog)
            return self._attached[file].name

    def drop(self, catalog: str) -> None:
        """Free what a catalog other than the main one holds, with those that are named below it."""
        if catalog == MAIN_CATALOG:
            return
        with self._lock:
            dropped = {name for name in self._catalogs if name.partition("__")[0] == catalog}
            for name in dropped:
                del self._catalogs[name]
                self._db.execute(f"DETACH {name}")
            for attached in self._attached.values():
                attached.users.difference_update(dropped)
            idle = [file for file, attached in self._attached.items() if not attached.users]
            for file in idle[:-_MOST_IDLE_FILES]:
                self._db.execute(f"DETACH {self._attached.pop(file).name}")

    def interrupt(self) -> None:
        """End the query of each stage that is to stop. DuckDB interrupts one at a time."""
        with self._lock:
            for cursor, stopping in self._cursors.items():
                if stopping.is_set():
                    cursor.interrupt()

    def close(self) -> None:
        self._db.close()


@contextmanager
def temporary_stage() -> Iterator[Stage]:
    """For a call to a connector outside a run: an empty database, and a temporary folder."""
    with closing(sql.connect()) as db, tempfile.TemporaryDirectory() as scratch:
        yield Stage(db=db, relation="staged", scratch=Path(scratch))
