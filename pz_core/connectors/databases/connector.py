"""The read, the write and the settling that every database's connector inherits."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from pz_core.connectors.api import C, Connector, R, Read, Stage, Survey, Write, WriteOptions
from pz_core.connectors.databases.deliveries import Deliveries
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import SourceQuery, Table, TableColumn, column_named
from pz_core.connectors.databases.write import write_table
from pz_core.errors import Code, ConnectorError

D = TypeVar("D", bound=AnyDialect)


class DatabaseConnector(Connector[C, R, WriteOptions], Generic[C, R, D]):
    probes_cheaply = True

    def connect(self, stage: Stage, /, *, writes: bool) -> AbstractContextManager[D]:
        """Open a transport for the length of a block, and give the dialect that speaks over it.

        An override should ask for a mere `Context`. Only DuckDB needs the stage, since its
        connection is the one to staging.
        """
        raise NotImplementedError

    def read(self, request: Read[R], stage: Stage) -> str | None:
        with self.connect(stage, writes=False) as dialect:
            dialect.fetch(self.source_query(dialect, request), request.options.columns, stage)
        return None

    def source_query(self, dialect: D, request: Read[R]) -> SourceQuery:
        relation, columns = self.source(dialect, request)
        condition = None
        if request.bounds:
            bounded = column_named(request.bounds.column, columns)
            condition = dialect.condition(request.bounds, bounded)
        if request.options.columns:
            columns = [column_named(name, columns) for name in request.options.columns]
        limit = None
        if request.columns_only:
            limit = 0
        elif request.any_row and condition:
            limit = 1
        return SourceQuery(relation=relation, columns=columns, condition=condition, limit=limit)

    def source(self, dialect: D, request: Read[R]) -> tuple[str, list[TableColumn]]:
        """What goes after FROM, and its columns."""
        table = Table.named(request.entity)
        columns = dialect.describe_source(table, request.options.columns)
        if columns is None:
            hint = "name the entity as table or schema.table, in the table's own case"
            raise ConnectorError(Code.NOT_FOUND, f"there is no table {table}", hint)
        return dialect.relation(table), columns

    def write(self, request: Write[WriteOptions], stage: Stage) -> str:
        table = Table.named(request.entity)
        with self.connect(stage, writes=True) as dialect, dialect.transport.transaction():
            dialect.take_turn(table)
            deliveries = Deliveries(dialect, table)
            # Tables are defined before any row changes, since MySQL commits at each definition.
            if request.tracked:
                deliveries.create_if_missing()
            write_table(Destination(table, dialect, stage), request)
            if request.tracked:
                deliveries.record(request.token)
            stage.before_commit()
        return self.address(request.entity, request.options)

    def settle(self, request: Write[WriteOptions], receipt: str, stage: Stage) -> bool:
        table = Table.named(request.entity)
        with self.connect(stage, writes=True) as dialect, dialect.transport.transaction():
            dialect.take_turn(table)  # The write in question may still be committing.
            return Deliveries(dialect, table).contains(request.token)

    def survey(
        self, request: Write[WriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        table = Table.named(request.entity)
        # A user who may only insert finds a token by trying to.
        with self.connect(stage, writes=bool(tokens)) as dialect:
            if tokens:
                dialect.transport.begin()
            if dialect.describe(table) is None:
                return Survey(is_table=True, exists=False)
            if tokens is None:
                return Survey(is_table=True, exists=True)
            any_row = f"SELECT 1 FROM {dialect.relation(table)} LIMIT 1"
            is_empty = dialect.transport.execute_if_allowed(any_row) == []
            held = frozenset(filter(Deliveries(dialect, table).contains, tokens))
            return Survey(is_table=True, exists=True, is_empty=is_empty, tokens=held)
