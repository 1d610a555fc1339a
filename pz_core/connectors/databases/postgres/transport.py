"""A connection to Postgres, which moves rows by COPY."""

import selectors
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg import pq

from pz_core import sql
from pz_core.connectors.api import Context, Stage
from pz_core.connectors.databases import failures
from pz_core.connectors.databases.postgres.driver import Connection, explain, open_connection
from pz_core.connectors.databases.postgres.options import PostgresOptions
from pz_core.connectors.databases.transport import Rows, Transport
from pz_core.connectors.databases.watchdog import Watchdog

# Local to the transaction, so that they hold behind a pooler and leave it as it was.
_SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';"
    "SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on;"
    "SET LOCAL array_nulls = on; SET LOCAL bytea_output = hex"
)
_INSUFFICIENT_PRIVILEGE = "42501"
_CHUNK_BYTES = 2**20


class CsvFile(NamedTuple):
    path: Path
    rows: int
    longest_row: int


class ResultColumn(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int


class PostgresTransport(Transport):
    def __init__(self, context: Context, db: Connection, watchdog: Watchdog) -> None:
        super().__init__(context)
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

    def begin(self) -> None:
        # Whatever the server's default, a statement must see what the previous writer committed.
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}")

    def execute_if_allowed(self, statement: str) -> Rows | None:
        return self.execute_unless(_INSUFFICIENT_PRIVILEGE, statement)

    def execute_unless(self, sqlstate: str, statement: str) -> Rows | None:
        """As `execute`, but None if it fails with this SQLSTATE. The transaction then goes on."""
        self.execute("SAVEPOINT pz_attempt")
        try:
            rows = self.execute(statement)
        except psycopg.Error as error:
            if error.sqlstate != sqlstate:
                raise
            self.execute("ROLLBACK TO pz_attempt; RELEASE pz_attempt")
            return None
        self.execute("RELEASE pz_attempt")
        return rows

    def execute_casts(self, query: str, column_name: str) -> Rows:
        """Run a query that casts a column's values. One that fails is blamed on that column."""
        try:
            return self.execute(query)
        except (
            psycopg.DataError,
            # hstore reports a text that it cannot parse in these two ways.
            psycopg.errors.SyntaxError,
            psycopg.errors.InternalError_,
        ) as error:
            reason = f"{error.diag.message_primary}, in the column '{column_name}'"
            raise failures.misfit(reason) from None

    def is_duplicate(self, insert: str) -> bool:
        self.execute("SAVEPOINT pz_attempt")
        added = self.change(f"{insert} ON CONFLICT DO NOTHING")
        self.execute("ROLLBACK TO pz_attempt")
        return added == 0

    def result_columns(self, query: str) -> list[ResultColumn]:
        cursor = self._run(query)
        result = cursor.pgresult
        assert result is not None
        return [
            ResultColumn(column.name, result.ftype(index), result.fmod(index))
            for index, column in enumerate(cursor.description or ())
        ]

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        path = stage.scratch_file()
        how = "FORMAT csv, HEADER false"
        if len(values) == 1:  # Unquoted and alone on its line, the text \. would end the data.
            how += ", FORCE_QUOTE *"
        query = f"SELECT {', '.join(values)} FROM {rows}"
        stage.db.execute(f"COPY ({query}) TO {sql.literal(path)} ({how})")
        cursor = self._db.cursor()
        with (
            self._watchdog.waiting(),
            path.open("rb") as file,
            cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)".encode()) as copy,
        ):
            while chunk := file.read(_CHUNK_BYTES):
                copy.write(chunk)
                self._flush()  # Or libpq would gather all that the server has yet to take.
                self._watchdog.heard()
        return cursor.rowcount

    def copy_out(self, query: str, stage: Stage) -> CsvFile:
        # Through libpq's own calls, since psycopg's COPY costs several times as much for each row.
        libpq = self._db.pgconn
        path = stage.scratch_file()
        rows = 0
        longest_row = 0
        with (
            self._watchdog.waiting(),
            path.open("wb") as file,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(libpq.socket, selectors.EVENT_READ)
            libpq.send_query(f"COPY ({query}) TO STDOUT (FORMAT csv)".encode())
            self._flush()
            self._require_result(pq.ExecStatus.COPY_OUT, selector)
            # Looked up once, since the loop runs for each row.
            take_row = libpq.get_copy_data
            write = file.write
            while True:
                size, row = take_row(1)  # The 1 tells it not to wait.
                if size > 0:
                    write(row)
                    rows += 1
                    if size > longest_row:
                        longest_row = size
                elif size == 0:  # No whole row has arrived yet.
                    self._receive(selector)
                else:
                    break
            self._require_result(pq.ExecStatus.COMMAND_OK, selector)
            self._require_result(pq.ExecStatus.COMMAND_OK, selector)  # The end of the results.
        return CsvFile(path, rows, longest_row)

    def _flush(self) -> None:
        """Wait until libpq has sent all that it holds."""
        libpq = self._db.pgconn
        with selectors.DefaultSelector() as selector:
            selector.register(libpq.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while libpq.flush():
                # The server may stop reading until we have read what it sent, such as notices.
                if any(events & selectors.EVENT_READ for _, events in selector.select()):
                    libpq.consume_input()

    def _receive(self, selector: selectors.BaseSelector) -> None:
        selector.select()
        self._db.pgconn.consume_input()
        self._watchdog.heard()

    def _require_result(self, status: pq.ExecStatus, selector: selectors.BaseSelector) -> None:
        """Wait for the next result, if there is one, and raise unless it has this status."""
        while self._db.pgconn.is_busy():
            self._receive(selector)
        result = self._db.pgconn.get_result()
        if result is not None and result.status != status:
            # Undocumented, but psycopg has no other way to make its error from a result.
            raise psycopg.errors.error_from_result(result)


@contextmanager
def open_transport(
    options: PostgresOptions, project_dir: Path, context: Context, *, writes: bool
) -> Iterator[PostgresTransport]:
    watchdog = None
    try:
        with (
            closing(open_connection(options, project_dir)) as db,
            Watchdog(
                db.fileno(), context.stopping, options.timeout, lambda: db.cancel_safe(timeout=1)
            ) as watchdog,
        ):
            transport = PostgresTransport(context, db, watchdog)
            if not writes:
                transport.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}")
            yield transport
    except psycopg.Error as error:
        if watchdog and watchdog.timed_out:
            raise failures.silent(options) from None
        failure = explain(error, options)
        if writes and isinstance(error, psycopg.DataError):
            failure = failures.misfit(failure.problems[0].message)
        raise failure from None
