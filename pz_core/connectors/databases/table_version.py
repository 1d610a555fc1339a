"""Proof that a table is as a write has left it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from pz_core.connectors.api import digest
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.tables import RowSums, TableColumn


@dataclass
class TableVersion:
    """It is taken before a write, and then follows only the write's own changes.

    If it were taken afterwards, it would also vouch for what others have committed meanwhile.
    """

    destination: Destination
    columns: Sequence[TableColumn] = ()
    sums: RowSums | None = None
    """None if there is no proof."""
    _definition: object = field(default=None)

    @classmethod
    def take(cls, destination: Destination, columns: Sequence[TableColumn]) -> Self:
        dialect, table = destination.dialect, destination.table
        if dialect.may_discard_rows(table):
            return cls(destination)
        sums = dialect.row_sums(table, columns, None)
        return cls(destination, columns, sums, sums and dialect.definition(table))

    @property
    def text(self) -> str | None:
        if self.sums is None:
            return None
        return f"{self.sums.rows} {self.sums.hashes} {digest(self._definition)}"

    @contextmanager
    def changing(self, condition: str) -> Iterator[None]:
        """The block changes no row but those within `condition`, before or after."""
        before = self._sums_within(condition)
        yield
        after = self._sums_within(condition)
        if self.sums and before and after:
            rows = self.sums.rows + after.rows - before.rows
            self.sums = RowSums(rows, self.sums.hashes + after.hashes - before.hashes)
        else:
            self.sums = None

    def _sums_within(self, condition: str) -> RowSums | None:
        if self.sums is None:
            return None
        return self.destination.dialect.row_sums(self.destination.table, self.columns, condition)
