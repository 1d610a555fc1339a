"""The connector. What needs the driver manager is imported only to connect, as it is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from pz_core import disk
from pz_core.connectors.adbc import drivers
from pz_core.connectors.adbc.identity import identity_of
from pz_core.connectors.adbc.leftovers import Leftovers
from pz_core.connectors.adbc.options import AdbcOptions
from pz_core.connectors.api import (
    APPEND,
    REPLACE,
    Abilities,
    Context,
    Identity,
    Read,
    Stage,
    Write,
    WriteOptions,
    Written,
    strategy_names,
)
from pz_core.connectors.databases.options import QueryOptions
from pz_core.connectors.databases.server import QueriedDatabase
from pz_core.connectors.databases.tables import TableColumn
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from pz_core.connectors.adbc.dialect import AnyAdbcDialect


class Adbc(QueriedDatabase[AdbcOptions, QueryOptions, "AnyAdbcDialect"]):
    abilities = Abilities(
        strategies=strategy_names([APPEND, REPLACE]), remote=True, bounded_reads=True
    )
    connection_options = AdbcOptions
    read_options = QueryOptions

    @contextmanager
    def connect(self, context: Context, *, writes: bool) -> Iterator["AnyAdbcDialect"]:
        from pz_core.connectors.adbc.choice import dialect_for
        from pz_core.connectors.adbc.connection import open_connection

        leftovers = Leftovers()
        opened = partial(open_connection, self.options, self.project_dir)
        try:
            with opened(context) as connection:
                dialect = dialect_for(connection, leftovers)
                dialect.start(writes=writes)
                yield dialect
        finally:
            leftovers.clear(partial(opened, Context()), context)  # Also in a cancelled run.

    def write(self, request: Write[WriteOptions], stage: Stage) -> Written:
        from pz_core.connectors.adbc.connection import open_connection

        file = drivers.database_file(self.options, self.project_dir)
        if file and not file.exists():
            disk.make_folder(file.parent)
            with open_connection(self.options, self.project_dir, stage, creates=True):
                pass
        return super().write(request, stage)

    def source(
        self, dialect: "AnyAdbcDialect", request: Read[QueryOptions]
    ) -> tuple[str, list[TableColumn]]:
        file = drivers.database_file(self.options, self.project_dir)
        if file and not file.is_file():
            hint = "check `uri`, which is relative to the project"
            raise ConnectorError(Code.NOT_FOUND, "the database file does not exist", hint)
        return super().source(dialect, request)

    def address(self, entity: str, options: QueryOptions | WriteOptions) -> str:
        """With no part of the `uri`, which is a secret."""
        return f"adbc:{drivers.short_name(self.options)}:{entity}"

    def read_identity(self, request: Read[QueryOptions]) -> Identity | None:
        return None if request.options.query else self._identity(request.entity)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return self._identity(entity)

    def _identity(self, entity: str) -> Identity:
        return identity_of(self.options, self.project_dir, entity)
