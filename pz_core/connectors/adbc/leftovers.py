"""What a write leaves in a database that neither a rollback nor the end of a session removes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pz_core.connectors.api import Context
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from pz_core.connectors.adbc.connection import Connection


class OldRows(NamedTuple):
    """Those that a replace deletes with no transaction. The texts are SQL."""

    table: str
    rows: str
    """From FROM to the end of a query for them."""
    copy: str
    are_needed: Callable[[], bool]
    """Whether the write has failed after its first change."""


@dataclass
class Leftovers:
    tables: list[str] = field(default_factory=list)
    old_rows: OldRows | None = None

    def clear(
        self, reopen: Callable[[], AbstractContextManager["Connection"]], context: Context
    ) -> None:
        """On a new connection, since a DROP could commit what a failed write had begun."""
        if not self.tables:
            return
        lost = self.old_rows if self.old_rows and self.old_rows.are_needed() else None
        try:
            with reopen() as connection:
                if lost:
                    connection.update(f"DELETE {lost.rows}")
                    connection.update(f"INSERT INTO {lost.table} SELECT * FROM {lost.copy}")
                    lost = None
                while self.tables:
                    connection.update(f"DROP TABLE {self.tables[-1]}")
                    self.tables.pop()
        except ConnectorError as error:
            reason = error.problems[0].message
            if lost:
                raise ConnectorError(
                    Code.REFUSED,
                    f"the replace of {lost.table} broke off, and its old rows could not be put "
                    f"back: {reason}",
                    f"run it again, or take them from {lost.copy}; then drop "
                    f"{' and '.join(self.tables)}",
                ) from None
            message = f"{' and '.join(self.tables)} could not be dropped: {reason}"
            context.warn(Code.REFUSED, message, "drop it yourself; nothing needs it")
