"""One transaction in MySQL."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from pz_core import sql
from pz_core.connectors.bounds import Value
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES, ServerSession
from pz_core.connectors.databases.session import Selection, Table, TableColumn
from pz_core.connectors.databases.spool import BATCH_ROWS, spooled
from pz_core.connectors.databases.watchdog import Watchdog
from pz_core.connectors.mysql import driver, types
from pz_core.connectors.mysql.connector import MySqlOptions
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.loading import Input, load
from pz_core.errors import Code, ConnectorError

# Strict, so that nothing is cut to fit, and with the quote as the only character to escape.
_WRITING = "STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
_STATEMENT_CHARACTERS = 500_000
_UNSAFE_FOR_REPLICAS = 1592


@contextmanager
def open_session(
    options: MySqlOptions, project_dir: Path, stage: Stage, *, writes: bool
) -> Iterator["MySqlSession"]:
    sessions: list[int] = []

    def kill() -> None:
        for number in sessions:
            with closing(
                driver.sign_in(driver.open_socket(options), options, project_dir)
            ) as other:
                other.kill(number)

    with closing(driver.open_socket(options)) as line, ExitStack() as cleanup:
        watchdog = Watchdog(line.fileno(), stage.stopping, options.connect_timeout, kill)
        try:
            with cleanup.enter_context(watchdog).waiting():
                db = cleanup.enter_context(closing(driver.sign_in(line, options, project_dir)))
            cleanup.callback(driver.abandon_result, db)
            watchdog.patience = options.timeout
            sessions.append(db.thread_id())
            session = MySqlSession(stage, db, watchdog)
            session.execute("SET time_zone = '+00:00', net_write_timeout = 600")
            session.execute(
                f"SET sql_mode = '{_WRITING}'" if writes else "START TRANSACTION READ ONLY"
            )
            yield session
        except pymysql.Error as error:
            silent = watchdog.timed_out and sessions
            raise options.silent() if silent else driver.explain(error, options) from None


class MySqlSession(ServerSession):
    def __init__(self, stage: Stage, db: Any, watchdog: Watchdog) -> None:
        super().__init__(stage)
        self._db = db
        self._watchdog = watchdog

    def _run(self, statement: str) -> Any:
        with self._watchdog.waiting():
            cursor = self._db.cursor()
            cursor.execute(statement)
        return cursor

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        return list(self._run(statement).fetchall())

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def constant(self, value: Value | str) -> str:
        if isinstance(value, datetime):
            value = value.replace(tzinfo=None)  # It is in UTC, as the session is.
        return (
            str(self._db.escape(str(value)))
            if isinstance(value, date | str)
            else sql.literal(value)
        )

    def begin(self, table: Table) -> None:
        """With autocommit off, a transaction begins anew after a definition has ended one."""
        name = hashlib.sha256(f"{self._db.db!r} {table.name}".encode()).hexdigest()[:40]
        while self.execute(f"SELECT GET_LOCK('pz {name}', 86400)") != [(1,)]:
            self.stage.sleep(1)
        engines = "information_schema.engines WHERE transactions <> 'YES'"
        for (engine,) in self.execute(
            f"SELECT engine FROM {self._entry(table)} AND engine IN (SELECT engine FROM {engines})"
        ):
            message = f"{table} is a {engine} table, in which a failed write cannot be undone"
            raise ConnectorError(Code.REFUSED, message, f"run ALTER TABLE {table} ENGINE = InnoDB")

    def _entry(self, table: Table) -> str:
        schema = self.constant(table.schema) if table.schema else "DATABASE()"
        name = self.constant(table.name)
        return f"information_schema.tables WHERE table_schema = {schema} AND table_name = {name}"

    def describe(self, table: Table) -> list[TableColumn] | None:
        try:
            return self.describe_relation(self.relation(table))
        except pymysql.Error as error:
            if driver.number_of(error) not in (driver.NO_SUCH_TABLE, driver.NO_SUCH_DATABASE):
                raise
            return None

    def describe_relation(self, relation: str) -> list[TableColumn]:
        # The cursor's public description lacks signs and character sets.
        return list(
            map(types.table_column, self._run(f"SELECT * FROM {relation} LIMIT 0")._result.fields)
        )

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        return types.native_type(column.type, is_key=is_key)

    def update(self, target: str, source: str, matching: str, names: Sequence[str]) -> None:
        changes = ", ".join(f"t.{name} = s.{name}" for name in names)
        self.execute(f"UPDATE {target} AS t JOIN {source} AS s ON {matching} SET {changes}")

    def _as_json(self, columns: Sequence[TableColumn]) -> str:
        return f"JSON_ARRAY({', '.join(types.outgoing(c, self.quote(c.name)) for c in columns)})"

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        # One value for each row, since the driver's time goes by the value.
        query = selection.query([f"CAST({self._as_json(selection.columns)} AS BINARY)"])
        zero_dates = []

        def batches() -> Iterator[bytes]:
            with self._watchdog.waiting():
                cursor = self._db.cursor(SSCursor)
                cursor.execute(query)
                while rows := cursor.fetchmany(BATCH_ROWS):
                    self._watchdog.heard()
                    if (None,) in rows:
                        message = "a row is larger than the server's max_allowed_packet"
                        raise ConnectorError(
                            Code.LIMIT, message, "raise that, or read fewer `columns`"
                        )
                    batch = b"[%b]" % b",".join([row for (row,) in rows])
                    zero_dates.append(types.ZERO_DATE.encode() in batch)
                    yield batch

        rows = spooled(batches(), self.stage)
        raw = [types.raw_column(c, f"cells[{n}]") for n, c in enumerate(selection.columns, 1)]
        cells = ", ".join(f"{cell} AS {sql.identifier(column.name)}" for column, cell in raw)
        load(
            Input(query=f"SELECT {cells} FROM {rows}", columns=[c for c, _ in raw]),
            declared,
            self.stage,
        )
        for number, (column, _) in enumerate(raw if any(zero_dates) else (), 1):
            zero = f"{rows} WHERE starts_with(cells[{number}], '{types.ZERO_DATE}')"
            if column.wanted and (
                count := sql.fetch_value(self.stage.db, f"SELECT count(*) FROM {zero}")
            ):
                message = f"read {count:,} zero date{'s' * (count != 1)} in '{column.name}' as NULL"
                self.stage.warn(Code.INEXACT, message, "to keep them, cast it to CHAR in a `query`")

    def insert(self, relation: str, columns: Sequence[TableColumn], rows: str) -> None:
        staged = sql.columns_of(self.stage.db, rows)
        values = [
            types.incoming(*each, rows, self.stage) for each in zip(staged, columns, strict=True)
        ]
        opening = (
            f"INSERT INTO {relation} ({', '.join(self.quote(c.name) for c in columns)}) VALUES"
        )
        result = self.stage.db.execute(f"SELECT concat_ws(',', {', '.join(values)}) FROM {rows}")
        pending: list[str] = []
        size = 0
        while batch := result.fetchmany(BATCH_ROWS):
            for (row,) in batch:
                pending.append(row)
                if (size := size + len(row)) > _STATEMENT_CHARACTERS:
                    self._insert_exactly(opening, pending)
                    pending, size = [], 0
        if pending:
            self._insert_exactly(opening, pending)

    def _insert_exactly(self, opening: str, rows: list[str]) -> None:
        """Even in strict mode, some values are rounded or trimmed with only a note."""
        if self._run(f"{opening} ({'),('.join(rows)})").warning_count:
            for _, number, text in self.execute("SHOW WARNINGS"):
                if number != _UNSAFE_FOR_REPLICAS:
                    hint = "round or cast it in SQL, or widen the column"
                    raise ConnectorError(Code.INEXACT, f"MySQL would change a value: {text}", hint)

    def changes(self, table: Table) -> object | None:
        # MySQL 8 would answer from a cache that is up to a day old. MariaDB skips the comment.
        self.execute("SET sql_notes = 1 /*!80003 , information_schema_stats_expiry = 0 */")
        query = f"SELECT data_length, update_time, create_time FROM {self._entry(table)}"
        for size, *times in self.execute(query):
            if size and size > SMALL_TABLE_BYTES:
                return times
        return None

    def checksum(self, relation: str, columns: list[TableColumn]) -> object:
        return self.execute(
            f"SELECT count(*), sum(crc32({self._as_json(columns)})) FROM {relation}"
        )
