"""The table that a write goes to, with the connection and the stage that the write uses."""

from collections.abc import Sequence

from pz_core.connectors.api import Bounds, Stage
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import INCOMING, Table, TableColumn, column_named
from pz_core.connectors.databases.transport import Transport
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class FittedRows(Frozen):
    """The staged rows, under the names and DuckDB types of the table's columns."""

    subquery: str
    columns: Sequence[TableColumn]
    """The table's column for each of the subquery's."""
    sent_ahead: str | None = None
    """A query for the rows in the database, if they are there already."""


class Destination(Frozen):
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
        if rows.sent_ahead:
            return self.dialect.insert(self.table, rows.columns, rows.sent_ahead)
        if self.dialect.accepts_copy(self.table):
            return self._copy(rows, self.relation)
        self.fill_temporary(INCOMING, rows, keys=())
        return self.dialect.insert(self.table, rows.columns, f"SELECT * FROM {INCOMING}")

    def fill_temporary(self, name: str, rows: FittedRows, keys: Sequence[TableColumn]) -> int:
        """Create a temporary table with these rows, and return their number."""
        self.dialect.create_temporary(name, self.table, rows.columns, keys)
        return self._copy(rows, name)

    def has_a_key_twice(self, rows: str, keys: Sequence[TableColumn]) -> bool:
        grouped = f"SELECT 1 FROM {rows} GROUP BY {self.dialect.column_list(keys)}"
        return bool(self.transport.execute(f"{grouped} HAVING count(*) > 1 LIMIT 1"))

    def count(self, rows: str) -> int:
        """`rows` is what goes after FROM."""
        [(count,)] = self.transport.execute(f"SELECT count(*) FROM {rows}")
        return int(count)

    def within(self, window: Bounds, columns: Sequence[TableColumn]) -> str:
        """The condition that holds for the table's rows in the window."""
        column = column_named(window.column, columns)
        condition = self.dialect.condition(window, column)
        if condition is None:
            message = f"the window_column '{column.name}' is {column.native} in {self.table}"
            raise ConnectorError(Code.BAD_CURSOR, message, "make it a date or a timestamp there")
        return condition

    def _copy(self, rows: FittedRows, relation: str) -> int:
        target = f"{relation} ({self.dialect.column_list(rows.columns)})"
        return self.dialect.copy_rows(target, rows.columns, rows.subquery, self.stage)

    def warn_of_any(self, rows: str, what: str) -> None:
        """Warn if a statement has left any of these rows. `what` may have their `{count}`."""
        if self.dialect.may_discard_rows(self.table) and (count := self.count(rows)):
            self.warn_of_discarded(what.format(count=count))

    def warn_of_discarded(self, what: str) -> None:
        """Warn that the table passed over rows. Its owner may intend that, so it is no error."""
        message = f"a trigger, rule or policy of {self.table} {what}"
        hint = "change that, or leave those rows out of the write"
        self.stage.warn(Code.REFUSED, message, hint)
