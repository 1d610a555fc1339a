"""State in a Postgres schema, with advisory locks.

One connection holds the locks and makes every change, and is never opened again. A run that has
lost its locks therefore cannot record an intent, and so cannot commit.
"""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import psycopg

from pz_core.connectors.databases.postgres.driver import Connection, explain, open_connection
from pz_core.connectors.databases.postgres.options import PostgresOptions
from pz_core.errors import Code, Problem, PzError
from pz_core.sql import identifier
from pz_core.state.backend import Execute, damaged
from pz_core.state.local import empty_state
from pz_core.state.migrations import migrate, stored_version, tables_after
from pz_core.state.poolers import shares_its_session
from pz_core.state.postgres_tables import StateTables, find_tables

_SETTINGS = {
    # The server frees the locks of a machine that has vanished after about a minute.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    # The session is idle while a run does its work, and must keep its locks all that time.
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "transaction_timeout": "0",
    "default_transaction_isolation": "read committed",
}
# Older servers lack some of the settings.
_SET = """
    SELECT set_config(name, value, false)
    FROM unnest(%s::text[], %s::text[]) AS wanted (name, value)
    WHERE current_setting(name, true) IS NOT NULL
"""
# If a crash of the server lost an intent, the rows that it announced would be written again.
_COMMIT_DURABLY = """
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_CONNECT_DIRECTLY = (
    "give `state` a connection that goes straight to the server, or to a pooler in session mode"
)


class PostgresBackend:
    def __init__(self, options: PostgresOptions, schema: str, project_dir: Path) -> None:
        self._options = options
        self._schema = schema
        self._project_dir = project_dir
        self.label = f"the schema {schema} of {options.host}/{options.database}"
        self._mutex = threading.Lock()
        self._held: set[str] = set()
        self._tables: StateTables | None = None

    @cached_property
    def _db(self) -> Connection:
        connect = partial(open_connection, self._options, self._project_dir)
        db = connect()
        try:
            # Before any setting or lock, which the pooler would hand to its other clients.
            if shares_its_session(db, connect):
                reason = "it is behind a pooler in transaction mode, which cannot hold its locks"
                raise self._unusable(reason, _CONNECT_DIRECTLY)
            db.execute(_SET, [list(_SETTINGS), list(_SETTINGS.values())])
            db.execute(_COMMIT_DURABLY)
        except BaseException:
            db.close()
            raise
        return db

    def _execute(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._run(statement.replace("?", "%s"), values)

    def _executor(self, tables: StateTables) -> Execute:
        def execute(statement: str, *values: Any) -> list[tuple[Any, ...]]:
            # In pieces, since the schema's name may hold a `?` or a `%` that is no mark.
            pieces = [tables.qualified(piece).replace("%", "%%") for piece in statement.split("?")]
            return self._run("%s".join(pieces), values)

        return execute

    def _run(self, statement: str, values: tuple[Any, ...] | None) -> list[tuple[Any, ...]]:
        cursor = self._db.execute(statement.encode(), values)
        return cursor.fetchall() if cursor.description else []

    def _unusable(self, reason: str, hint: str) -> PzError:
        message = f"cannot use the state in {self.label}: {reason}"
        return PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn) as error:
            raise damaged(self.label, str(error.diag.message_primary)) from None
        except psycopg.Error as error:
            [cause] = explain(error, self._options).problems
            raise self._unusable(cause.message, cause.hint) from None

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Execute]:
        with self._using():
            self._tables = self._tables or self._prepare(create=writes)
            if self._tables is None:
                with empty_state() as execute:
                    yield execute
                return
            with self._db.transaction():
                yield self._executor(self._tables)

    def _prepare(self, *, create: bool) -> StateTables | None:
        """Find the state and bring it up to the current version, or create it.

        None if there is no state yet, and none is to be created.
        """
        with self._db.transaction():
            self._execute("SELECT pg_advisory_xact_lock(?)", self._key("creating"))
            tables = find_tables(self._execute, self._schema, self.label)
            if tables.exist:
                version = stored_version(self._executor(tables), self.label)
            elif create:
                version = 0
                self._create_schema()
            else:
                return None
            tables.require_free(tables_after(version))
            migrate(self._executor(tables), version)
            return tables

    def _create_schema(self) -> None:
        # IF NOT EXISTS would need the right to create one even where it is there.
        if not self._execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
            self._run(f"CREATE SCHEMA {identifier(self._schema)}", None)

    def _key(self, name: str) -> int:
        digest = hashlib.sha256(f"{self._schema}\n{name}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def try_lock(self, name: str) -> bool:
        with self._using():
            if name in self._held:
                return False  # Postgres would grant it again, to another thread of this run.
            [(taken,)] = self._execute("SELECT pg_try_advisory_lock(?)", self._key(name))
            if taken:
                self._held.add(name)
        return bool(taken)

    def unlock(self, name: str) -> None:
        # A lock that cannot be given back has gone with the connection.
        with self._mutex, suppress(psycopg.Error):
            if name in self._held:
                self._held.remove(name)
                self._execute("SELECT pg_advisory_unlock(?)", self._key(name))

    def confirm_locks(self) -> None:
        mine = "pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
        with self._using():
            if self._execute(f"SELECT count(*) FROM {mine}") != [(len(self._held),)]:
                message = f"the locks in {self.label} are no longer this run's"
                raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=_CONNECT_DIRECTLY))

    def close(self) -> None:
        if "_db" in vars(self):  # Asking for the property itself would connect.
            self._db.close()
