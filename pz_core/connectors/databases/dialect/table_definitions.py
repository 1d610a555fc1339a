"""How a dialect creates and alters tables. The defaults suit most databases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from pz_core import sql
from pz_core.connectors.api import Descriptions, Stage
from pz_core.connectors.databases.dialect.spelling import Spelling, T
from pz_core.connectors.databases.tables import Alteration, Table, TableColumn


class TableDefinitions(Spelling[T], ABC):
    @abstractmethod
    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        """The type of a new column that is to hold this one of `stage.relation`."""

    @abstractmethod
    def duckdb_type(self, native: str) -> str | None:
        """The `TableColumn.type` of a column that is created with a type from `native_type`."""

    @abstractmethod
    def alter_columns(self, table: Table, alteration: Alteration) -> None:
        """Each value is known to fit its new type."""

    @abstractmethod
    def unique_keys(self, table: Table) -> list[list[str]]:
        """The columns of its primary key, and of each of its unique indexes."""

    @abstractmethod
    def keeping_views(self, table: Table, alteration: Alteration) -> AbstractContextManager[None]:
        """Raises if the block, which alters the table and may add columns, would break a view."""

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        """Create the table unless it exists. `natives` has each column's name and native type."""
        definitions = [f"{self.quote(name)} {native}" for name, native in natives.items()]
        if keys:
            definitions.append(f"PRIMARY KEY ({', '.join(map(self.quote, keys))})")
        self.transport.execute(
            f"CREATE TABLE IF NOT EXISTS {self.relation(table)} ({', '.join(definitions)})"
        )

    def create_described(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str], texts: Descriptions
    ) -> None:
        """As `create`, with the descriptions as comments."""
        self.create(table, natives, keys)
        if texts.table:
            self._comment_on(f"TABLE {self.relation(table)}", texts.table)
        self._comment_on_columns(table, texts.of_columns(natives))

    def add_column(self, table: Table, name: str, native: str, texts: Descriptions) -> None:
        definition = f"{self.quote(name)} {native}"
        self.transport.execute(f"ALTER TABLE {self.relation(table)} ADD COLUMN {definition}")
        self._comment_on_columns(table, texts.of_columns([name]))

    keeps_comments = True

    def _comment_on_columns(self, table: Table, comments: Mapping[str, str]) -> None:
        for name, text in comments.items():
            self._comment_on(f"COLUMN {self.relation(table)}.{self.quote(name)}", text)

    def _comment_on(self, subject: str, text: str) -> None:
        if self.keeps_comments:
            self.transport.execute(f"COMMENT ON {subject} IS {self.constant(text)}")

    # For a database that commits each definition at once. The other two are asked only of those.

    can_undo_definitions = True

    def trial_copy(self, table: Table, columns: Sequence[TableColumn]) -> Table:
        """A temporary table with these columns of every row, which can be altered."""
        raise NotImplementedError

    def empty_successor(self, table: Table) -> Table:
        """An empty table like this one, which takes its place in one step after the commit."""
        raise NotImplementedError

    # What `pz validate --connect` asks of a server, in a transaction that is never committed.

    def rehearse_create(
        self, table: Table, natives: Mapping[str, str], keys: Sequence[str]
    ) -> None:
        self.create(table, natives, keys)

    def may_alter(self, table: Table) -> bool:
        """False only if the user surely may not."""
        return True

    def not_null_columns(self, table: Table) -> list[str]:
        """Those that a new row must give, unless they have a default."""
        return []
