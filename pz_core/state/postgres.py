"""State in a Postgres schema, with advisory locks.

One connection holds the locks and makes every change, and is never opened again. A run that has
lost its locks therefore cannot record an intent, and so cannot commit.
"""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg

from pz_core.connectors.postgres.connector import PostgresOptions
from pz_core.connectors.postgres.driver import Connection, explain, open_connection
from pz_core.errors import Code, Problem, PzError
from pz_core.sql import identifier
from pz_core.state.backend import TABLES, Execute, create_tables, damaged, require_version
from pz_core.state.local import empty_state

# The server frees the locks of a machine that has vanished after about a minute.
_SESSION = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"
    "SET default_transaction_isolation = 'read committed'"
)


class PostgresBackend:
    def __init__(self, options: PostgresOptions, schema: str, project_dir: Path) -> None:
        self._options, self._schema, self._project_dir = options, schema, project_dir
        self.label = f"the schema {schema} of {options.host}/{options.database}"
        self._mutex = threading.Lock()
        self._held: set[str] = set()
        self._exists = False

    @cached_property
    def _db(self) -> Connection:
        db = open_connection(self._options, self._project_dir)
        db.execute(f"{_SESSION}; SET search_path = {identifier(self._schema)}".encode())
        return db

    def _execute(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        marked = statement.replace("?", "%s") if values else statement
        cursor = self._db.execute(marked.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn) as error:
            raise damaged(self.label, str(error.diag.message_primary)) from None
        except psycopg.Error as error:
            [cause] = explain(error, self._options).problems
            message = f"cannot use the state in {self.label}: {cause.message}"
            raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=cause.hint)) from None

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Execute]:
        with self._using():
            self._exists = self._exists or self._prepare(create=writes)
            if not self._exists:
                with empty_state() as execute:
                    yield execute
                return
            with self._db.transaction():
                yield self._execute

    def _prepare(self, *, create: bool) -> bool:
        with self._db.transaction():
            self._execute("SELECT pg_advisory_xact_lock(?)", self._key("creating"))
            tables = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ANY(?)"
            if self._execute(tables, self._schema, list(TABLES)):
                require_version(self._execute, self.label)
                return True
            if create:
                if not self._execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                    self._execute(f"CREATE SCHEMA {identifier(self._schema)}")
                create_tables(self._execute)
            return create

    def _key(self, name: str) -> int:
        digest = hashlib.sha256(f"{self._schema}\n{name}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def try_lock(self, name: str) -> bool:
        with self._using():
            [(taken,)] = self._execute("SELECT pg_try_advisory_lock(?)", self._key(name))
            self._held.update([name] if taken else [])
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
                hint = "connect directly, or through a pooler in session mode"
                raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()
