"""One transaction in Postgres."""

import selectors
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq

from pz_core import sql
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES, ServerSession
from pz_core.connectors.databases.session import Selection, Table, TableColumn
from pz_core.connectors.databases.watchdog import Watchdog
from pz_core.connectors.postgres import types
from pz_core.connectors.postgres.connector import PostgresOptions
from pz_core.connectors.postgres.copying import Part, select_list, spellings, stage_parts
from pz_core.connectors.postgres.driver import Connection, explain, open_connection
from pz_core.connectors.stage import Stage
from pz_core.errors import Code, ConnectorError

# Local to the transaction, so that they hold behind a pooler and leave it as it was.
_SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';"
    "SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on"
)
_LOCK_SPACE = 0x707A  # "pz"
_LONGEST_NAME_BYTES = 63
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
        raise (
            options.silent() if watchdog and watchdog.timed_out else explain(error, options)
        ) from None


class PostgresSession(ServerSession):
    overriding = " OVERRIDING SYSTEM VALUE"

    def __init__(self, stage: Stage, db: Connection, watchdog: Watchdog) -> None:
        super().__init__(stage)
        self._db = db
        self._watchdog = watchdog

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        with self._watchdog.waiting():
            cursor = self._db.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []

    def begin(self, table: Table) -> None:
        # Whatever the server's default, each statement must see what the lock's last holder did.
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}")
        self._lock(table.name)

    def _lock(self, name: str) -> None:
        self.execute(
            f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {zlib.crc32(name.encode()) >> 1})"
        )

    def describe(self, table: Table) -> list[TableColumn] | None:
        [(found,)] = self.execute(f"SELECT {self._oid(table)}")
        return self.describe_relation(self.relation(table)) if found else None

    def _oid(self, table: Table) -> str:
        return f"to_regclass({sql.literal(self.relation(table))})"

    def describe_relation(self, relation: str) -> list[TableColumn]:
        with self._watchdog.waiting():
            cursor = self._db.execute(f"SELECT * FROM {relation} LIMIT 0".encode())
        result, names = cursor.pgresult, [column.name for column in cursor.description or ()]
        assert result is not None
        formats = [f"format_type({result.ftype(i)}, {result.fmod(i)})" for i in range(len(names))]
        [natives] = self.execute(f"SELECT {', '.join(formats)}")
        return [
            TableColumn(name, native, types.duckdb_type(native))
            for name, native in zip(names, natives, strict=True)
        ]

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        if len(column.name.encode()) > _LONGEST_NAME_BYTES:
            message = f"Postgres would cut the name '{column.name}' to {_LONGEST_NAME_BYTES} bytes"
            raise ConnectorError(Code.INEXACT, message, "give it a shorter one with AS")
        return types.native_type(column.type)

    def create(self, table: Table, definitions: Sequence[str]) -> None:
        # IF NOT EXISTS fails when two transactions create the same thing at once.
        self._lock("creating")
        if schema := table.schema and self.quote(table.schema):
            [(found,)] = self.execute(f"SELECT to_regnamespace({sql.literal(schema)})")
            if not found:  # Asked first, since even IF NOT EXISTS needs the right to create.
                self.execute(f"CREATE SCHEMA {schema}")
        super().create(table, definitions)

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

    def insert(self, relation: str, columns: Sequence[TableColumn], rows: str) -> None:
        stage, file = self.stage, self.stage.scratch_file()
        staged = sql.columns_of(stage.db, rows)
        values = [types.incoming(*each, rows, stage) for each in zip(staged, columns, strict=True)]
        # Unquoted and alone on its line, the text \. would end the data.
        how = "FORMAT csv, HEADER false" + ", FORCE_QUOTE *" * (len(columns) == 1)
        stage.db.execute(
            f"COPY (SELECT {', '.join(values)} FROM {rows}) TO {sql.literal(file)} ({how})"
        )
        names = ", ".join(self.quote(column.name) for column in columns)
        statement = f"COPY {relation} ({names}) FROM STDIN (FORMAT csv)".encode()
        with (
            self._watchdog.waiting(),
            file.open("rb") as spool,
            self._db.cursor().copy(statement) as copy,
        ):
            while chunk := spool.read(_CHUNK):
                copy.write(chunk)
                # Or libpq would gather all that the server has yet to take.
                self._db.wait(psycopg.generators.send(self._db.pgconn))
                self._watchdog.heard()

    def update(self, target: str, source: str, matching: str, names: Sequence[str]) -> None:
        self.execute(f"ANALYZE {source}")  # Nothing else gathers a temporary table's statistics.
        super().update(target, source, matching, names)

    def temporary(self, target: str, names: Sequence[str]) -> str:
        empty = f"SELECT {', '.join(names)} FROM {target} LIMIT 0"
        self.execute(f"CREATE TEMPORARY TABLE _pz_incoming ON COMMIT DROP AS {empty}")
        return "_pz_incoming"

    def changes(self, table: Table) -> object | None:
        oid = self._oid(table)
        parts = self.execute(
            "SELECT pg_relation_size(relid), pg_relation_filenode(relid), n_tup_ins, n_tup_upd, "
            "n_tup_del FROM pg_stat_all_tables WHERE NOT pg_is_in_recovery() AND "
            f"(relid = {oid} OR "
            f"relid IN (SELECT relid FROM pg_partition_tree({oid}))) ORDER BY relid"
        )
        is_large = sum(size for size, *_ in parts) > SMALL_TABLE_BYTES
        return [counters for _, *counters in parts] if is_large else None

    def checksum(self, relation: str, columns: list[TableColumn]) -> object:
        rows = f"(SELECT * FROM {relation}) AS pz_row"
        return self.execute(f"SELECT count(*), sum(hashtextextended(pz_row::text, 0)) FROM {rows}")
