"""The connector behind every database."""

from contextlib import AbstractContextManager
from typing import Generic

from pz_core.connectors.api import C, Connector, R, Read, Stage, Write, WriteOptions
from pz_core.connectors.databases.deliveries import (
    deliveries_of,
    prepare_deliveries,
    record_delivery,
    was_delivered,
)
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.session import Selection, Session, Table, TableColumn
from pz_core.connectors.databases.write import write_table
from pz_core.connectors.values.binding import find_column
from pz_core.errors import Code, ConnectorError


class DatabaseConnector(Connector[C, R, WriteOptions], Generic[C, R]):
    probes_cheaply = True

    def connect(self, stage: Stage, *, writes: bool) -> AbstractContextManager[Session]:
        """Also turns the driver's errors within the block into `ConnectorError`."""
        raise NotImplementedError

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        """`session` is one that `connect` gave for writing."""
        raise NotImplementedError

    def read(self, request: Read[R], stage: Stage) -> str | None:
        with self.connect(stage, writes=False) as session:
            session.fetch(self.selection(session, request), request.options.columns)
        return None

    def selection(self, session: Session, request: Read[R]) -> Selection:
        relation, columns = self.source(session, request)
        by_name = {column.name: column for column in columns}
        bounds, condition = request.bounds, None
        if bounds:
            condition = session.condition(
                bounds, by_name[find_column(bounds.column, list(by_name))]
            )
        if declared := request.options.columns:
            columns = [by_name[find_column(name, list(by_name))] for name in declared]
        limit = 0 if request.columns_only else 1 if request.any_row and condition else None
        return Selection(relation=relation, columns=columns, condition=condition, limit=limit)

    def source(self, session: Session, request: Read[R]) -> tuple[str, list[TableColumn]]:
        """What goes after FROM, and its columns."""
        table = Table.named(request.entity)
        columns = session.describe_source(table, request.options.columns)
        if columns is None:
            hint = "name the entity as table or schema.table, in the table's own case"
            raise ConnectorError(Code.NOT_FOUND, f"there is no table {table}", hint)
        return session.relation(table), columns

    def write(self, request: Write[WriteOptions], stage: Stage) -> str:
        table = Table.named(request.entity)
        with self.connect(stage, writes=True) as session, session.transaction(table):
            # Definitions come first, since some systems commit at each.
            if request.tracked:
                prepare_deliveries(self.destination(session, deliveries_of(table)))
            write_table(self.destination(session, table), request)
            if request.tracked:
                record_delivery(session, table, request.token)
            stage.before_commit()
        return self.address(request.entity, request.options)

    def settle(self, request: Write[WriteOptions], receipt: str, stage: Stage) -> bool:
        with self.connect(stage, writes=True) as session:
            return was_delivered(session, Table.named(request.entity), request.token)
