"""What databases with a server have in common."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Generic, TypeVar
from urllib.parse import quote

from pz_core.connectors.api import (
    ABSENT,
    Abilities,
    C,
    Context,
    Identity,
    Read,
    Stage,
    WriteOptions,
    digest,
    strategy_names,
    with_one_loopback,
)
from pz_core.connectors.databases.connector import DatabaseConnector
from pz_core.connectors.databases.dialect import Dialect, T
from pz_core.connectors.databases.options import QueryOptions, ServerOptions
from pz_core.connectors.databases.tables import Table, TableColumn
from pz_core.connectors.databases.transport import Transport
from pz_core.connectors.databases.write import WRITERS
from pz_core.connectors.values.columns import folded
from pz_core.project.model import OptionError

SMALL_TABLE_BYTES = 16 * 2**20
"""Up to this size, a fingerprint is made from every row."""


class ServerDialect(Dialect[T]):
    """Adds what the `query` option and a table's fingerprint need."""

    @abstractmethod
    def describe_result(self, query: str) -> list[TableColumn]:
        """The columns of a query that returns no rows."""

    @abstractmethod
    def change_counters(self, table: Table) -> object | None:
        """What the server itself records of a table's changes. None unless the table is large."""

    @abstractmethod
    def checksum(self, relation: str, columns: Sequence[TableColumn]) -> object:
        """A small value that depends on these columns of every row."""

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        columns = self.describe(table)
        if columns is None:
            return None
        select_list = "*"
        if declared:
            # By name, since a declared column may be invisible, and another one forbidden.
            wanted = set(map(folded, declared))
            named = [each for each in columns if each.is_readable or folded(each.name) in wanted]
            select_list = self.column_list(named) or "*"
        return self.describe_result(f"SELECT {select_list} FROM {self.relation(table)} LIMIT 0")


S = TypeVar("S", bound=ServerOptions)
Q = TypeVar("Q", bound=QueryOptions)
D = TypeVar("D", bound=ServerDialect[Transport])


class QueriedDatabase(DatabaseConnector[C, Q, D], Generic[C, Q, D]):
    """One that a source may read by a `query`, wherever it is."""

    has_row_versions = False
    """A mirror of one of its tables needs no cursor."""

    def connect(self, context: Context, *, writes: bool) -> AbstractContextManager[D]:
        raise NotImplementedError

    def source(self, dialect: D, request: Read[Q]) -> tuple[str, list[TableColumn]]:
        if request.options.query is None:
            return super().source(dialect, request)
        relation = f"(\n{request.options.query.strip().rstrip(';')}\n) AS pz_query"
        return relation, dialect.describe_result(f"SELECT * FROM {relation} LIMIT 0")

    def mirrored_table(self, request: Read[Q]) -> Table | None:
        return None if request.options.query else Table.named(request.entity)

    @classmethod
    def require_mirroring(cls, options: Q) -> None:
        assert options.sync is not None
        if options.query and not (options.sync.keys and options.sync.cursor):
            raise OptionError(
                "a `query` has no key of its own, and nothing that tells when a row has changed",
                "write sync: { mode: mirror, keys: [id], cursor: updated_at }",
            )
        if not cls.has_row_versions:
            super().require_mirroring(options)

    def check(self, stage: Stage) -> None:
        with self.connect(stage, writes=False) as dialect:
            dialect.transport.execute("SELECT 1")

    def fingerprint(self, request: Read[Q]) -> str:
        with self.connect(Context(stopping=request.stopping), writes=False) as dialect:
            if not request.options.query:
                table = Table.named(request.entity)
                if dialect.describe(table) is None:
                    return ABSENT
                if counters := dialect.change_counters(table):
                    return digest(counters)
            relation, columns = self.source(dialect, request)
            return digest(dialect.checksum(relation, columns))


class ServerDatabase(QueriedDatabase[S, Q, D], Generic[S, Q, D]):
    """A subclass supplies `scheme`, `connect`, `table_identity` and its option models."""

    abilities = Abilities(
        strategies=strategy_names(WRITERS), remote=True, bounded_reads=True, deletes=True
    )
    scheme: str
    """That of a URL to the server."""

    def table_identity(self, table: Table) -> Identity:
        """What tells the table from the others on its server."""
        raise NotImplementedError

    def address(self, entity: str, options: Q | WriteOptions) -> str:
        server = f"{self.scheme}://{self.options.host}:{self.options.port}"
        return f"{server}/{quote(self.options.database)}/{quote(entity)}"

    def read_identity(self, request: Read[Q]) -> Identity | None:
        return None if request.options.query else self._identity(request.entity)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return self._identity(entity)

    def _identity(self, entity: str) -> Identity:
        table = self.table_identity(Table.named(entity))
        host = with_one_loopback(self.options.host.lower())
        return replace(table, name=f"{self.scheme}://{host}:{self.options.port}/{table.name}")
