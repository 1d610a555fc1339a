"""A connection to MySQL or MariaDB, which moves rows as text within statements and results."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pymysql
from pymysql.cursors import SSCursor

from pz_core.connectors.api import Context, Stage
from pz_core.connectors.databases import failures
from pz_core.connectors.databases.csv_files import FULL_BYTES, CsvFile
from pz_core.connectors.databases.mysql import driver, result_rows
from pz_core.connectors.databases.mysql.options import MySqlOptions
from pz_core.connectors.databases.spool import BATCH_ROWS
from pz_core.connectors.databases.transport import Rows, Transport
from pz_core.connectors.databases.watchdog import Watchdog
from pz_core.errors import Code, ConnectorError

# Strict, so that nothing is cut to fit, and with the quote as the only character to escape.
_MODE_FOR_WRITES = (
    "'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
)
_MODE_FOR_READS = "REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', '')"
# Set against whatever the server has as its default, which could drop rows or refuse a statement.
_SETTINGS = (
    "time_zone = '+00:00', net_write_timeout = 600, sql_select_limit = 18446744073709551615, "
    "sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_notes = 1, "
    "group_concat_max_len = 1073741824 "
    # Only MariaDB runs this. Its cache would give the key 'Bob' the answer that 'bob' had.
    "/*M! , optimizer_switch = 'subquery_cache=off' */"
)
_STATEMENT_CHARACTERS = 500_000

_NOT_GRANTED = {1044, 1142, 1143, 1227, 1345, 1356}
# A number, date, text, geometry or JSON that its column's type cannot hold.
_MISFITS = {1264, 1265, 1292, 1300, 1366, 1367, 1406, 1411, 1416, 3140, 3157, 3988}
_OVER_A_LIMIT = {1260, 1301, 1931}
_DUPLICATE_KEY = 1062
_UNSAFE_FOR_REPLICAS = 1592
_BEING_DEFINED = 1684


class ServerWarning(NamedTuple):
    level: str
    number: int
    text: str

    @property
    def is_over_a_limit(self) -> bool:
        """It says that a value became NULL or was cut, or that rows were left out."""
        return self.number in _OVER_A_LIMIT


class MySqlTransport(Transport):
    def __init__(self, context: Context, db: Any, watchdog: Watchdog) -> None:
        super().__init__(context)
        self._db = db
        self._watchdog = watchdog

    def _run(self, statement: str) -> Any:
        with self._watchdog.waiting():
            cursor = self._db.cursor()
            while True:
                # MariaDB's SHOW does not wait for a table that another connection is creating.
                with driver.ignoring(_BEING_DEFINED):
                    cursor.execute(statement)
                    return cursor
                self.context.sleep(0.05)

    def execute(self, statement: str) -> Rows:
        return list(self._run(statement).fetchall())

    def change(self, statement: str) -> int:
        return int(self._run(statement).rowcount)

    def begin(self) -> None:
        """Nothing to send: autocommit is off, so a statement begins a transaction if none is open.

        That also holds after a CREATE or ALTER, each of which commits.
        """

    def execute_if_allowed(self, statement: str) -> Rows | None:
        with driver.ignoring(*_NOT_GRANTED):
            return self.execute(statement)
        return None

    def execute_with_warnings(self, statement: str) -> tuple[Rows, list[ServerWarning]]:
        cursor = self._run(statement)
        return list(cursor.fetchall()), self._warnings(cursor)

    def _warnings(self, cursor: Any) -> list[ServerWarning]:
        """Those of the cursor's statement, with its notes."""
        if not cursor.warning_count:
            return []
        warnings = [ServerWarning(*row) for row in self.execute("SHOW WARNINGS")]
        unlisted = cursor.warning_count - len(warnings)
        if unlisted > 0:  # The server keeps only the first max_error_count.
            text = f"{unlisted:,} warnings that it did not keep"
            warnings.append(ServerWarning("Warning", 0, text))
        return warnings

    def is_duplicate(self, insert: str) -> bool:
        was_added = False
        with driver.ignoring(_DUPLICATE_KEY):
            self.execute(insert)
            was_added = True
        self.execute("ROLLBACK")
        return not was_added

    def result_columns(self, query: str) -> list[driver.ResultColumn]:
        return driver.result_columns(self._run(query))

    def text_constant(self, text: str) -> str:
        """The text in quotes, escaped as this connection's `sql_mode` demands."""
        return str(self._db.cursor().mogrify("%s", [text]))

    def copy_out(self, query: str, stage: Stage) -> Iterator[CsvFile]:
        """Gives each file as soon as it is full. `query` selects no bytes, only what is text."""
        with self._watchdog.waiting():
            cursor = self._db.cursor(SSCursor)
            cursor.execute(query)
            batches = result_rows.batches(self._db, cursor)
            has_more = True
            while has_more:
                file, has_more = self._fill(stage.scratch_file(), batches)
                yield file
        self._report(self._warnings(cursor))

    def _fill(self, path: Path, batches: Iterator[result_rows.Batch]) -> tuple[CsvFile, bool]:
        """Also returns whether there may be more batches."""
        rows = longest = 0
        with path.open("wb") as file:
            for batch in batches:
                self._watchdog.heard()
                self.context.raise_if_cancelled()
                file.write(batch.csv)
                self.context.meter.add(rows=batch.rows, size=len(batch.csv))
                rows += batch.rows
                longest = max(longest, len(batch.csv))
                if file.tell() > FULL_BYTES:
                    return CsvFile(path, rows, longest), True
        return CsvFile(path, rows, longest), False

    def _report(self, warnings: Sequence[ServerWarning]) -> None:
        """Pass on a SELECT's warnings, which are the only sign that it cut or dropped a value."""
        lossy = [warning.text for warning in warnings if warning.is_over_a_limit]
        if lossy:
            raise _over_a_limit(f"the server could not send all that was asked for: {lossy[0]}")
        texts = [warning.text for warning in warnings if warning.level != "Note"]
        if texts:
            hint = "see what it did to the values, and correct the query or the view"
            self.context.warn(Code.INEXACT, f"the server warns: {texts[0]}", hint)

    def copy_in(self, target: str, values: Sequence[str], rows: str, stage: Stage) -> int:
        """Each of `values` gives the text of a constant."""
        result = stage.db.execute(f"SELECT concat_ws(',', {', '.join(values)}) FROM {rows}")
        count = 0
        pending: list[str] = []
        pending_size = 0
        while batch := result.fetchmany(BATCH_ROWS):
            count += len(batch)
            for (row,) in batch:
                pending.append(row)
                pending_size += len(row)
                if pending_size > _STATEMENT_CHARACTERS:
                    self._insert_exactly(target, pending)
                    pending = []
                    pending_size = 0
        if pending:
            self._insert_exactly(target, pending)
        return count

    def _insert_exactly(self, target: str, rows: Sequence[str]) -> None:
        """Raises for any warning: even strict mode rounds or trims some values with only a note."""
        statement = f"INSERT INTO {target} VALUES ({'),('.join(rows)})"
        cursor = self._run(statement)
        self.context.meter.add(rows=len(rows), size=len(statement))
        texts = [
            each.text for each in self._warnings(cursor) if each.number != _UNSAFE_FOR_REPLICAS
        ]
        if texts:
            raise failures.misfit(f"MySQL would change a value: {texts[0]}")


@contextmanager
def open_transport(
    options: MySqlOptions, project_dir: Path, context: Context, *, writes: bool
) -> Iterator[MySqlTransport]:
    connection_id: int | None = None  # Known once signed in.

    def cancel() -> None:
        if connection_id is not None:
            driver.kill(connection_id, options, project_dir)

    line = driver.open_socket(options, options.longest_connect.total_seconds())
    with closing(line), ExitStack() as cleanup:
        watchdog = Watchdog(line.fileno(), context.stopping, options.longest_connect, cancel)
        cleanup.enter_context(watchdog)
        try:
            with watchdog.waiting():
                db = driver.sign_in(line, options, project_dir)
            cleanup.callback(db.close)
            cleanup.callback(driver.abandon_result, db)
            connection_id = db.thread_id()
            watchdog.patience = options.longest_silence
            transport = MySqlTransport(context, db, watchdog)
            mode = _MODE_FOR_WRITES if writes else _MODE_FOR_READS
            transport.execute(f"SET {_SETTINGS}, sql_mode = {mode}")
            if not writes:
                transport.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                transport.execute("START TRANSACTION READ ONLY")
            yield transport
        except pymysql.Error as error:
            if watchdog.timed_out and connection_id is not None:
                raise failures.silent(options) from None
            failure = driver.explain(error, options)
            if writes and driver.number_of(error) in _MISFITS:
                failure = failures.misfit(failure.problems[0].message)
            raise failure from None


def _over_a_limit(message: str) -> ConnectorError:
    hint = "raise that limit on the server, or leave the large column out of `columns`"
    return ConnectorError(Code.LIMIT, message, hint)
