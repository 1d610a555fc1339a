"""What a dialect reads: a table's columns, its rows, and the signs that they have changed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from pz_core.connectors.api import Bounds, Stage
from pz_core.connectors.databases.dialect.spelling import Spelling, T
from pz_core.connectors.databases.tables import Marker, RowSums, SourceQuery, Table, TableColumn

_INTEGER = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)")


class Reads(Spelling[T], ABC):
    @abstractmethod
    def describe(self, table: Table) -> list[TableColumn] | None:
        """The columns as a write finds them. None if there is no such table or view."""

    @abstractmethod
    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        """Create `stage.relation`, through `transport.copy_out`.

        The engine applies the `declared` types afterwards, if this does not.
        """

    @abstractmethod
    def primary_key(self, table: Table) -> list[str]:
        """The names of its columns. Empty if there is none."""

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """The columns that a read can choose from. None if there is no such table or view."""
        return self.describe(table)

    def source_condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """As `condition`, for a read, which more rows do no harm."""
        return self.condition(bounds, column)

    # What a mirror compares.

    @abstractmethod
    def exact_text(self, column: TableColumn) -> Marker:
        """A text that differs for any two of the column's values, and is NULL for NULL."""

    @abstractmethod
    def key_constant(self, column: TableColumn, text: str) -> str:
        """SQL for the value whose `marker` has this text."""

    def marker(self, column: TableColumn) -> Marker:
        if column.type and _INTEGER.fullmatch(column.type):  # Much quicker than its text.
            return Marker(self.quote(column.name), column.native, column.type)
        return self.exact_text(column)

    def has_key_among(self, keys: Sequence[TableColumn], texts: Sequence[Sequence[str]]) -> str:
        """A condition, given the texts of each wanted row's markers."""
        rows = (", ".join(map(self.key_constant, keys, row)) for row in texts)
        return f"({self.column_list(keys)}) IN (VALUES ({'), ('.join(rows)}))"

    def longest_condition(self) -> int:
        """In bytes."""
        return 64 * 2**20

    def row_version(self, table: Table) -> Marker | None:
        """What the database itself changes with each change of a row, if it has such a thing."""
        return None

    def value_sums(self, query: SourceQuery) -> RowSums | None:
        """A change to any of these values changes them. None where listing them is as cheap."""
        return None

    # Proof that a table is as it was left. By default there is none.

    def definition(self, table: Table) -> object:
        """What can change a table's values and leave its `row_sums` as they were."""
        return self.describe(table)

    def row_sums(
        self, table: Table, columns: Sequence[TableColumn], condition: str | None
    ) -> RowSums | None:
        """Of the rows within `condition`. A change to any of these columns changes them."""
        return None
