"""One transaction in MySQL."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from pz_core import sql
from pz_core.connectors.api import Stage, Value
from pz_core.connectors.databases.mysql import catalog, driver, types
from pz_core.connectors.databases.mysql.connector import MySqlOptions
from pz_core.connectors.databases.server import SMALL_TABLE_BYTES, ServerSession, misfit
from pz_core.connectors.databases.session import Rows, Selection, Table, TableColumn
from pz_core.connectors.databases.spool import BATCH_ROWS, spooled
from pz_core.connectors.databases.watchdog import Watchdog
from pz_core.connectors.values.loading import Input, load
from pz_core.errors import Code, ConnectorError

# Strict, so that nothing is cut to fit, and with the quote as the only character to escape.
_WRITING = "STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
_READING = "REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')"
# Set against whatever the server has as its default, which could drop rows or refuse a statement.
_SETTINGS = (
    "time_zone = '+00:00', net_write_timeout = 600, sql_select_limit = 18446744073709551615, "
    "sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_notes = 1, "
    "group_concat_max_len = 1073741824"
)
# A number, date, text, geometry or JSON that its column's type cannot hold.
_MISFITS = {1264, 1265, 1292, 1300, 1366, 1367, 1406, 1411, 1416, 3140, 3157, 3988}
# Warnings that a value became NULL or was cut, or that rows were left out.
_OVER_A_LIMIT = {1260, 1301, 1931}
_DUPLICATE_KEY, _BEING_DEFINED = 1062, 1684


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
            mode = f"'{_WRITING}'" if writes else _READING
            session.execute(f"SET {_SETTINGS}, sql_mode = {mode}")
            if not writes:
                session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                session.execute("START TRANSACTION READ ONLY")
            yield session
        except pymysql.Error as error:
            if watchdog.timed_out and sessions:
                raise options.silent() from None
            failure = driver.explain(error, options)
            if writes and driver.number_of(error) in _MISFITS:
                failure = misfit(failure.problems[0].message)
            raise failure from None


class MySqlSession(ServerSession):
    def __init__(self, stage: Stage, db: Any, watchdog: Watchdog) -> None:
        super().__init__(stage)
        self._db = db
        self._watchdog = watchdog

    def _run(self, statement: str) -> Any:
        with self._watchdog.waiting():
            cursor = self._db.cursor()
            while True:
                try:
                    cursor.execute(statement)
                    return cursor
                except pymysql.Error as error:
                    # MariaDB's SHOW does not wait for a table that another session is creating.
                    if driver.number_of(error) != _BEING_DEFINED:
                        raise
                self.stage.sleep(0.05)

    def execute(self, statement: str) -> Rows:
        return list(self._run(statement).fetchall())

    def change(self, statement: str) -> int:
        return int(self._run(statement).rowcount)

    def execute_if_allowed(self, statement: str) -> Rows | None:
        return self.execute_unless(catalog.NOT_GRANTED, statement)

    def execute_unless(self, failures: Collection[int], statement: str) -> Rows | None:
        """None if it fails with one of these error numbers."""
        try:
            return self.execute(statement)
        except pymysql.Error as error:
            if driver.number_of(error) not in failures:
                raise
            return None

    def warnings_of(self, statement: str) -> Rows:
        """Run it, and return the level, number and text of each of its warnings and notes."""
        return self._warnings(self._run(statement))

    def _warnings(self, cursor: Any) -> Rows:
        count = cursor.warning_count
        listed = self.execute("SHOW WARNINGS") if count else []
        if count > len(listed):  # The server keeps only the first max_error_count.
            listed.append(("Warning", 0, f"{count - len(listed):,} warnings that it did not keep"))
        return listed

    def is_duplicate(self, insert: str) -> bool:
        added = self.execute_unless([_DUPLICATE_KEY], insert)
        self.execute("ROLLBACK")
        return added is None

    def differs(self, one: str, other: str) -> str:
        return f"NOT (CAST({one} AS BINARY) <=> CAST({other} AS BINARY))"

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
        [(ignores_case, database)] = self.execute("SELECT @@lower_case_table_names, DATABASE()")
        place = f"{(table.schema or database).encode()!r} {table.name}"
        name = hashlib.sha256((place.lower() if ignores_case else place).encode()).hexdigest()[:40]
        while self.execute(f"SELECT GET_LOCK('pz {name}', 86400)") != [(1,)]:
            self.stage.sleep(1)
        catalog.require_transactions(self, table)
        # That took a snapshot, which could not read a table that another sink is about to create.
        self.execute("COMMIT")

    def describe(self, table: Table) -> list[TableColumn] | None:
        try:
            return catalog.columns(self, table)
        except pymysql.Error as error:
            if driver.number_of(error) not in (driver.NO_SUCH_TABLE, driver.NO_SUCH_DATABASE):
                raise
            return None

    def describe_relation(self, relation: str, select_list: str = "*") -> list[TableColumn]:
        # The cursor's public description lacks signs and character sets.
        fields = self._run(f"SELECT {select_list} FROM {relation} LIMIT 0")._result.fields
        return list(map(types.table_column, fields))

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
                        raise _over_a_limit("a row is larger than the server's max_allowed_packet")
                    batch = b"[%b]" % b",".join([row for (row,) in rows])
                    zero_dates.append(types.ZERO_DATE.encode() in batch)
                    yield batch
            self._report(self._warnings(cursor))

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

    def _report(self, warnings: Rows) -> None:
        """A SELECT gives NULL, or a part of a value, with only a warning."""
        for _, number, text in warnings:
            if number in _OVER_A_LIMIT:
                raise _over_a_limit(f"the server could not send all that was asked for: {text}")
        texts = [text for level, _, text in warnings if level != "Note"]
        if texts:
            hint = "see what it did to the values, and correct the query or the view"
            self.stage.warn(Code.INEXACT, f"the server warns: {texts[0]}", hint)

    def changes(self, table: Table) -> object | None:
        # MySQL 8 would answer from a cache that is up to a day old. MariaDB skips the comment.
        self.execute("SET sql_notes = 1 /*!80003 , information_schema_stats_expiry = 0 */")
        query = f"SELECT data_length, update_time, create_time FROM {catalog.entry(self, table)}"
        for size, *times in self.execute(query):
            if size and size > SMALL_TABLE_BYTES:
                return times
        return None

    def checksum(self, relation: str, columns: list[TableColumn]) -> object:
        cursor = self._run(f"SELECT count(*), sum(crc32({self._as_json(columns)})) FROM {relation}")
        totals = list(cursor.fetchall())
        if any(number in _OVER_A_LIMIT for _, number, _ in self._warnings(cursor)):
            # A value was too large to be made text, and so counted as NULL.
            sums = ", ".join(f"sum(crc32({self.quote(column.name)}))" for column in columns)
            totals += self.execute(f"SELECT {sums} FROM {relation}")
        return totals


def _over_a_limit(message: str) -> ConnectorError:
    hint = "raise that limit on the server, or leave the large column out of `columns`"
    return ConnectorError(Code.LIMIT, message, hint)
