"""The table that a write goes to, with the connection and the stage that the write uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import INCOMING, Table, TableColumn
from pz_core.connectors.databases.transport import Transport
from pz_core.errors import Code


@dataclass(frozen=True)
class FittedRows:
    """The staged rows, under the names and DuckDB types of the table's columns."""

    subquery: str
    columns: Sequence[TableColumn]
    """The table's column for each of the subquery's."""


@dataclass(frozen=True)
class Destination:
    table: Table
    dialect: AnyDialect
    stage: Stage

    @property
    def transport(self) -> Transport:
        return self.dialect.transport

    @property
    def relation(self) -> str:
        return self.dialect.relation(self.table)

    def insert(self, rows: FittedRows) -> int:
        """Add the rows to the table, and return how many the database says it took."""
        if self.dialect.accepts_copy(self.table):
            return self._copy(rows, self.relation)
        self.fill_incoming(rows)
        return self.dialect.insert(self.table, rows.columns, f"SELECT * FROM {INCOMING}")

    def fill_incoming(self, rows: FittedRows) -> None:
        """Create the temporary table INCOMING, with these rows."""
        self.dialect.create_incoming(self.table, rows.columns)
        self._copy(rows, INCOMING)

    def _copy(self, rows: FittedRows, relation: str) -> int:
        staged_columns = sql.columns_of(self.stage.db, rows.subquery)
        values = [
            self.dialect.sendable(staged, column)
            for staged, column in zip(staged_columns, rows.columns, strict=True)
        ]
        target = f"{relation} ({self.dialect.column_list(rows.columns)})"
        return self.transport.copy_in(target, values, rows.subquery, self.stage)

    def warn_of_discarded(self, what: str) -> None:
        """Warn that the table passed over rows. Its owner may intend that, so it is no error."""
        message = f"a trigger, rule or policy of {self.table} {what}"
        hint = "change that, or leave those rows out of the write"
        self.stage.warn(Code.REFUSED, message, hint)
