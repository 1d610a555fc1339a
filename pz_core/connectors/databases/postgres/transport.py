"""A connection to Postgres, which moves rows by COPY."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from pz_core import sql
from pz_core.connectors.api import Context, Stage
from pz_core.connectors.databases import failures
from pz_core.connectors.databases.csv_files import CsvFile
from pz_core.connectors.databases.postgres.copy import Copy
from pz_core.connectors.databases.postgres.driver import Connection, explain, open_connection
from pz_core.connectors.databases.postgres.options import PostgresOptions
from pz_core.connectors.databases.postgres.session import SETTINGS, PostgresSession
from pz_core.connectors.databases.transport import Rows
from pz_core.connectors.databases.watchdog import Watchdog
from pz_core.connectors.values.streaming import streamed

_SETTINGS = "; ".join(SETTINGS)
_CHUNK_BYTES = 2**20


class ResultColumn(NamedTuple):
    name: str
    type_oid: int
    type_modifier: int


class PostgresTransport(PostgresSession):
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

    def diagnose(self, error: Exception) -> tuple[str, str]:
        if isinstance(error, psycopg.Error) and error.sqlstate:
            return error.sqlstate, error.diag.message_primary or ""
        return "", ""

    def result_columns(self, query: str) -> list[ResultColumn]:
        cursor = self._run(query)
        result = cursor.pgresult
        assert result is not None
        return [
            ResultColumn(column.name, result.ftype(index), result.fmod(index))
            for index, column in enumerate(cursor.description or ())
        ]

    def _copying(self) -> closing[Copy]:
        return closing(Copy(self._db.pgconn, self._watchdog, self.context.meter))

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        path = stage.scratch_file()
        how = "FORMAT csv, HEADER false"
        if len(values) == 1:  # Unquoted and alone on its line, the text \. would end the data.
            how += ", FORCE_QUOTE *"
        query = streamed(stage.db, f"SELECT {', '.join(values)} FROM {rows}")
        stage.db.execute(f"COPY ({query}) TO {sql.literal(path)} ({how})")
        stage.meter.restart(size=path.stat().st_size)
        with path.open("rb") as file:
            return self.copy_chunks_in(target, "csv", iter(partial(file.read, _CHUNK_BYTES), b""))

    def copy_chunks_in(self, target: str, format_: str, chunks: Iterable[bytes]) -> int:
        with self._copying() as copy:
            return copy.from_chunks(f"COPY {target} FROM STDIN (FORMAT {format_})", chunks)

    def copy_out(self, query: str, stage: Stage) -> Iterator[CsvFile]:
        with self._watchdog.waiting(), self._copying() as copy:
            yield from copy.to_files(f"COPY ({query}) TO STDOUT (FORMAT csv)", stage.scratch_file)

    def copy_values_out(self, query: str, take: Callable[[list[bytes]], None]) -> None:
        """Hand over the values of a query's one `bytea` column, a batch at a time."""
        with self._watchdog.waiting(), self._copying() as copy:
            copy.to_function(f"COPY ({query}) TO STDOUT (FORMAT binary)", take)


@contextmanager
def open_transport(
    options: PostgresOptions,
    project_dir: Path,
    context: Context,
    *,
    writes: bool,
    replicates: bool = False,
) -> Iterator[PostgresTransport]:
    watchdog = None
    try:
        with (
            closing(open_connection(options, project_dir, replicates=replicates)) as db,
            Watchdog(
                db.fileno(),
                context.stopping,
                options.longest_silence,
                lambda: db.cancel_safe(timeout=1),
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
