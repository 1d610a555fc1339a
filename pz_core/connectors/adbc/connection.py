"""One connection through the driver manager, each of whose calls can be given up."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import adbc_driver_manager as manager
import pyarrow as pa

from pz_core.connectors.adbc import drivers, failures
from pz_core.connectors.adbc.credentials import mask
from pz_core.connectors.adbc.failures import DriverError
from pz_core.connectors.adbc.options import AdbcOptions
from pz_core.connectors.adbc.worker import OutOfPatience, Worker
from pz_core.connectors.api import Context
from pz_core.connectors.databases.locks import FILE_LOCKS, holding
from pz_core.errors import Code, ConnectorError

T = TypeVar("T")

_GRACE = timedelta(seconds=1)
"""For a call that was cancelled to end, so that the connection is closed in good order."""


class Names(NamedTuple):
    """What a driver says of itself."""

    vendor: str
    driver: str


class Connection:
    """It runs one statement at a time, and raises `DriverError`."""

    def __init__(self, options: AdbcOptions, context: Context) -> None:
        self.options = options
        self.context = context
        self.names = Names("", "")
        self.settings: Mapping[str, str] = {}
        self.in_transaction = False
        self._worker = Worker()
        self._handles = ExitStack()
        self._is_busy = False
        self._statement: manager.AdbcStatement | None = None
        self._reader: pa.RecordBatchReader | None = None
        self._cancelling = threading.Lock()
        """A statement must not be closed while another thread cancels it."""

    def open(self, settings: Mapping[str, str], file: Path | None) -> None:
        def connect() -> Names:
            database = self._handles.enter_context(manager.AdbcDatabase(**settings))
            self._db = self._handles.enter_context(manager.AdbcConnection(database))
            codes = [manager.AdbcInfoCode.VENDOR_NAME, manager.AdbcInfoCode.DRIVER_NAME]
            try:
                info = pa.RecordBatchReader.from_stream(self._db.get_info(list(codes)))
                facts = info.read_all().to_pylist()
            except manager.NotSupportedError:
                facts = []
            said = {fact["info_name"]: fact["info_value"] for fact in facts}
            return Names(*(said.get(code) or "" for code in codes))

        # DuckDB's driver would open it twice, and one copy would overwrite the other's commits.
        if file and "duckdb" in self.options.driver_name:
            self._handles.enter_context(holding(FILE_LOCKS[file], self.context))
        self.settings = settings
        self.names = self._call(connect, "connect_timeout")

    def query(
        self, text: str, options: Mapping[str, str] | None = None
    ) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        def start() -> tuple[pa.RecordBatchReader, int]:
            statement = self._new_statement(options)
            statement.set_sql_query(text)
            stream, announced = statement.execute_query()
            self._reader = pa.RecordBatchReader.from_stream(stream)
            return self._reader, announced

        reader, announced = self._call(start)
        return reader.schema, self._batches(reader, announced)

    def _batches(self, reader: pa.RecordBatchReader, announced: int) -> Iterator[pa.RecordBatch]:
        """`announced` is the number of rows, or less if the driver does not know it."""
        batches, arrived = iter(reader), 0
        while (batch := self._call(lambda: next(batches, None))) is not None:
            arrived += batch.num_rows
            yield batch
            self.context.raise_if_cancelled()
        self._call(self._close_statement)
        if arrived < announced:
            message = f"the driver announced {announced:,} rows, and ended after {arrived:,}"
            raise ConnectorError(Code.UNREACHABLE, message, "run it again", transient=True)

    def planned_schema(self, text: str) -> pa.Schema:
        """That of a query's result, as the driver tells it without running the query."""

        def plan() -> pa.Schema:
            statement = self._new_statement(None)
            statement.set_sql_query(text)
            statement.prepare()
            return pa.schema(statement.execute_schema())

        return self._call(plan)

    def update(self, text: str) -> int:
        """Returns how many rows it has changed, or -1 if the driver does not know."""
        return self._execute_update(lambda statement: statement.set_sql_query(text), None)

    def ingest(self, rows: pa.Table, options: Mapping[str, str]) -> None:
        self._execute_update(lambda statement: statement.bind_stream(rows), options)

    def _execute_update(
        self, prepare: Callable[[manager.AdbcStatement], object], options: Mapping[str, str] | None
    ) -> int:
        def run() -> int:
            statement = self._new_statement(options)
            prepare(statement)
            count = int(statement.execute_update())
            self._close_statement()
            return count

        return self._call(run)

    def begin(self) -> None:
        self._call(self._close_statement)
        self._call(lambda: self._db.set_autocommit(False))
        self.in_transaction = True

    def commit(self) -> None:
        self._call(self._db.commit)

    def masked(self, error: DriverError) -> str:
        """Its words, with no secret."""
        return mask(str(error), self.options.settings, is_connecting=False)

    def close(self) -> None:
        """Rolls back what was not committed."""
        if self._is_busy or self._reader:
            threading.Thread(target=self._cancel, name="pz-adbc-cancel", daemon=True).start()
        self._worker.finish(self._close, _GRACE if self._is_busy else self.options.connect_timeout)

    def _call(self, function: Callable[[], T], limit: str = "timeout") -> T:
        """`limit` names the option that says how long it may take."""
        patience = getattr(self.options, limit)
        self._is_busy = True
        try:
            result = self._worker.call(function, patience, self.context)
        except OutOfPatience:
            raise failures.silent(patience, limit) from None
        except (manager.Error, pa.ArrowException, OSError) as error:
            self._is_busy = False
            raise DriverError(error) from None
        self._is_busy = False
        return result

    def _cancel(self) -> None:
        with self._cancelling, suppress(manager.Error):
            if self._statement:
                self._statement.cancel()

    # These run on the worker's thread.

    def _new_statement(self, options: Mapping[str, str] | None) -> manager.AdbcStatement:
        self._close_statement()
        statement = self._statement = manager.AdbcStatement(self._db)
        statement.set_options(**(options or {}))
        return statement

    def _close_statement(self) -> None:
        if self._reader:
            self._reader.close()
        with self._cancelling:
            statement, self._statement, self._reader = self._statement, None, None
            if statement:
                statement.close()

    def _close(self) -> None:
        with self._handles:
            self._close_statement()
            if self.in_transaction:
                self._db.rollback()


@contextmanager
def open_connection(
    options: AdbcOptions, project_dir: Path, context: Context, *, creates: bool = False
) -> Iterator[Connection]:
    """Within the block, the driver's errors become `ConnectorError`.

    Unless it `creates`, a database file that is missing stays so, and is taken to be empty.
    """
    settings = drivers.database_settings(options, project_dir)
    file = drivers.database_file(options, project_dir)
    if file and not (creates or file.exists()):
        settings["uri"] = ":memory:"

    connection = Connection(options, context)
    is_connecting = True
    try:
        connection.open(settings, file)
        is_connecting = False
        yield connection
    except DriverError as error:
        if is_connecting and error.is_from_manager:
            raise drivers.missing_driver(options, str(error)) from None
        raise failures.explain(error, options.settings, is_connecting=is_connecting) from None
    finally:
        connection.close()
