"""The statements with which a dialect changes rows. The defaults suit most databases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from pz_core import sql
from pz_core.connectors.api import Stage, WriteOptions
from pz_core.connectors.databases.dialect.spelling import Spelling, T
from pz_core.connectors.databases.tables import Table, TableColumn, where


class Writes(Spelling[T], ABC):
    @abstractmethod
    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        """DuckDB SQL for a staged column's values, as `transport.copy_in` is to send them."""

    @abstractmethod
    def differs(self, columns: Sequence[TableColumn]) -> str:
        """SQL that says whether the rows `_t` and `_s` differ in any of these, which are some.

        It is exact, whatever the collation, and is never NULL.
        """

    @abstractmethod
    def take_turn(self, table: Table) -> None:
        """Wait until every other write by pz to this table has ended, and keep later ones out.

        This is the first step of each transaction.
        """

    def refuse_unsupported(self, options: WriteOptions) -> None:
        """Raise for an option that the connector has, and this database cannot honour."""
        return

    def send_ahead(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> str | None:
        """Called once the table has its columns, and before the strategy changes any row.

        If this takes the rows to the database, it returns a query for them there.
        """
        return None

    def accepts_copy(self, table: Table) -> bool:
        """Whether `transport.copy_in` can fill the table. If not, rows go through INCOMING."""
        return True

    def copy_rows(
        self, target: str, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> int:
        """As `transport.copy_in`, which needs the values in another form."""
        staged = sql.columns_of(stage.db, rows)
        values = [self.sendable(*pair) for pair in zip(staged, columns, strict=True)]
        return self.transport.copy_in(target, values, rows, stage)

    def create_temporary(
        self, name: str, table: Table, columns: Sequence[TableColumn], keys: Sequence[TableColumn]
    ) -> None:
        """Create an empty table, private to this connection, with these columns of `table`.

        Its rows will be looked up by `keys`.
        """
        empty = f"SELECT {self.column_list(columns)} FROM {self.relation(table)} LIMIT 0"
        self.transport.execute(f"CREATE TEMPORARY TABLE {name} AS {empty}")

    def prepare_joins(self, name: str, keys: Sequence[TableColumn]) -> None:
        """For a temporary table whose rows have just changed."""
        return

    def respell_keys(
        self, table: Table, keys: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        """Give the keys in INCOMING, which now holds `rows`, the spelling of the table's."""
        return

    identity_override = ""
    """The clause that lets an INSERT give values to an identity column."""

    def insert(self, table: Table, columns: Sequence[TableColumn], query: str) -> int:
        """Add the rows of a query in this dialect, and return how many the table took."""
        target = f"{self.relation(table)} ({self.column_list(columns)}){self.identity_override}"
        return self.transport.change(f"INSERT INTO {target} {query}")

    def expect_few_rows(self) -> None:
        """Called if the write has only the differences from the last one."""
        return

    def allow_updates(self, table: Table) -> None:
        """Called before any row of the table is updated."""
        return

    def update_from(
        self, target: str, source: str, values: Mapping[str, str], matching: str
    ) -> int:
        """Set columns of each row `_t` of `target` that matches a row `_s` of `source`."""
        changes = ", ".join(f"{self.quote(name)} = {value}" for name, value in values.items())
        return self.transport.change(
            f"UPDATE {target} AS _t SET {changes} FROM {source} AS _s WHERE {matching}"
        )

    def delete(self, table: Table, condition: str | None) -> None:
        self.transport.execute(f"DELETE FROM {self.relation(table)}{where(condition)}")

    def delete_temporary(self, name: str, condition: str) -> None:
        """Delete its rows `_s` for which the condition holds."""
        self.transport.execute(f"DELETE FROM {name} AS _s WHERE {condition}")

    # What `pz validate --connect` asks of a server, in a transaction that is never committed.

    def rehearse(self, statement: str) -> None:
        """Raise if the user may not run this INSERT, UPDATE or DELETE. It is not run."""
        return
