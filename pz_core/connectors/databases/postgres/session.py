"""One transaction in Postgres."""

import selectors
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq

from pz_core.connectors.api import Stage
from pz_core.connectors.databases.postgres import catalog, types
from pz_core.connectors.databases.postgres.connector import PostgresOptions, as_kept
from pz_core.connectors.databases.postgres.driver import Connection, explain, open_connection
from pz_core.connectors.databases.postgres.read import Part, select_list, spellings, stage_parts
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES, ServerSession, misfit
from pz_core.connectors.databases.session import Rows, Selection, Table, TableColumn
from pz_core.connectors.databases.watchdog import Watchdog

# Local to the transaction, so that they hold behind a pooler and leave it as it was.
_SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';"
    "SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on;"
    "SET LOCAL array_nulls = on; SET LOCAL bytea_output = hex"
)
_LOCK_SPACE = 0x707A  # "pz"
_CHUNK = 2**20


@contextmanager
def open_session(
    options: PostgresOptions, project_dir: Path, stage: Stage, *, writes: bool
) -> Iterator["PostgresSession"]:
    watchdog = None
    try:
        with (
            closing(open_connection(options, project_dir)) as db,
            Watchdog(
                db.fileno(), stage.stopping, options.timeout, lambda: db.cancel_safe(timeout=1)
            ) as watchdog,
        ):
            session = PostgresSession(stage, db, watchdog)
            if not writes:
                session.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}")
            yield session
    except psycopg.Error as error:
        if watchdog and watchdog.timed_out:
            raise options.silent() from None
        failure = explain(error, options)
        if writes and isinstance(error, psycopg.DataError):
            failure = misfit(failure.problems[0].message)
        raise failure from None


class PostgresSession(ServerSession):
    def __init__(self, stage: Stage, db: Connection, watchdog: Watchdog) -> None:
        super().__init__(stage)
        self._db = db
        self._watchdog = watchdog

    def _run(self, statement: str) -> psycopg.Cursor[tuple[Any, ...]]:
        with self._watchdog.waiting():
            return self._db.execute(statement.encode())

    def execute(self, statement: str) -> Rows:
        cursor = self._run(statement)
        return cursor.fetchall() if cursor.description else []

    def change(self, statement: str) -> int:
        return self._run(statement).rowcount

    def execute_if_allowed(self, statement: str) -> Rows | None:
        return self.execute_unless(psycopg.errors.InsufficientPrivilege, statement)

    def execute_unless(self, failure: type[psycopg.Error], statement: str) -> Rows | None:
        """None if it fails in that way, which would otherwise end the transaction."""
        self.execute("SAVEPOINT pz_attempt")
        try:
            rows = self.execute(statement)
        except failure:
            self.execute("ROLLBACK TO pz_attempt; RELEASE pz_attempt")
            return None
        self.execute("RELEASE pz_attempt")
        return rows

    def is_duplicate(self, insert: str) -> bool:
        self.execute("SAVEPOINT pz_attempt")
        added = self.change(f"{insert} ON CONFLICT DO NOTHING")
        self.execute("ROLLBACK TO pz_attempt")
        return added == 0

    def differs(self, one: str, other: str) -> str:
        # A row prints NULL too, and keeps the trailing spaces that a cast to text may drop.
        return f'ROW({one})::text <> ROW({other})::text COLLATE "C"'

    def begin(self, table: Table) -> None:
        # Whatever the server's default, each statement must see what the lock's last holder did.
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}")
        # Without the schema, which one spelling of the table may give and another leave out.
        self.lock(as_kept(table.name))

    def lock(self, name: str) -> None:
        self.execute(
            f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {zlib.crc32(name.encode()) >> 1})"
        )

    def describe(self, table: Table) -> list[TableColumn] | None:
        return catalog.columns(self, table)

    def describe_relation(self, relation: str, select_list: str = "*") -> list[TableColumn]:
        cursor = self._run(f"SELECT {select_list} FROM {relation} LIMIT 0")
        result, names = cursor.pgresult, [column.name for column in cursor.description or ()]
        assert result is not None
        formats = [f"format_type({result.ftype(i)}, {result.fmod(i)})" for i in range(len(names))]
        [natives] = self.execute(f"SELECT {', '.join(formats)}")
        return [
            TableColumn(name, native, types.duckdb_type(native))
            for name, native in zip(names, natives, strict=True)
        ]

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        columns = spellings(selection.columns, declared)
        part = self.copy_out(selection.query(select_list(columns)))
        stage_parts([part], columns, declared, self.stage)

    def copy_out(self, query: str) -> Part:
        """On libpq's own calls: psycopg's COPY costs several times as much for each row."""
        raw, file = self._db.pgconn, self.stage.scratch_file()
        rows = longest = 0
        with (
            self._watchdog.waiting(),
            file.open("wb") as spool,
            selectors.DefaultSelector() as socket,
        ):
            socket.register(raw.socket, selectors.EVENT_READ)

            def receive() -> None:
                socket.select()
                raw.consume_input()
                self._watchdog.heard()

            def require(status: pq.ExecStatus) -> None:
                while raw.is_busy():
                    receive()
                result = raw.get_result()
                if result is not None and result.status != status:
                    raise psycopg.errors.error_from_result(result)

            raw.send_query(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode())
            while raw.flush():
                self.stage.sleep(0.001)
            require(pq.ExecStatus.COPY_OUT)
            take, write = raw.get_copy_data, spool.write
            while True:
                size, row = take(1)
                if size > 0:
                    write(row)
                    rows += 1
                    if size > longest:
                        longest = size
                elif size == 0:
                    receive()
                else:
                    break
            require(pq.ExecStatus.COMMAND_OK)
            require(pq.ExecStatus.COMMAND_OK)  # Reads the end of the results.
        return Part(file, rows, longest)

    def copy_in(self, target: str, file: Path) -> int:
        """Send a CSV file to a table and its list of columns. Returns how many rows it took."""
        cursor = self._db.cursor()
        with (
            self._watchdog.waiting(),
            file.open("rb") as spool,
            cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)".encode()) as copy,
        ):
            while chunk := spool.read(_CHUNK):
                copy.write(chunk)
                # Or libpq would gather all that the server has yet to take.
                self._db.wait(psycopg.generators.send(self._db.pgconn))
                self._watchdog.heard()
        return cursor.rowcount

    def changes(self, table: Table) -> object | None:
        oid = catalog.oid_of(self, table)
        parts = self.execute(
            "SELECT pg_relation_size(relid), pg_relation_filenode(relid), n_tup_ins, n_tup_upd, "
            "n_tup_del FROM pg_stat_all_tables WHERE NOT pg_is_in_recovery() AND "
            f"(relid = {oid} OR "
            f"relid IN (SELECT relid FROM pg_partition_tree({oid}))) ORDER BY relid"
        )
        is_large = sum(size for size, *_ in parts) > SMALL_TABLE_BYTES
        return [counters for _, *counters in parts] if is_large else None

    def checksum(self, relation: str, columns: list[TableColumn]) -> object:
        names = ", ".join(self.quote(column.name) for column in columns)
        rows = f"(SELECT {names} FROM {relation}) AS pz_row"
        return self.execute(f"SELECT count(*), sum(hashtextextended(pz_row::text, 0)) FROM {rows}")
