"""How a database spells names, constants and conditions. The defaults are standard SQL."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Generic, TypeVar

from pz_core import sql
from pz_core.connectors.api import Bounds, Value
from pz_core.connectors.databases.tables import Table, TableColumn
from pz_core.connectors.databases.transport import Transport
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment

T = TypeVar("T", bound=Transport, covariant=True)


class Spelling(Generic[T]):
    def __init__(self, transport: T) -> None:
        self.transport = transport

    def quote(self, name: str) -> str:
        return sql.identifier(name)

    def relation(self, table: Table) -> str:
        return ".".join(map(self.quote, table.parts))

    def table_beside(self, table: Table, name: str) -> Table:
        """The table of this name in the same schema."""
        return Table(table.schema, name)

    def column_list(self, columns: Sequence[TableColumn]) -> str:
        return ", ".join(self.quote(column.name) for column in columns)

    def constant(self, value: Value | str) -> str:
        return sql.literal(value)

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS TEXT)"

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """SQL for the rows within the bounds. None if the column is not of the bounds' kind."""
        is_of_their_kind = is_moment if are_times(bounds) else is_number
        if column.type is None or not is_of_their_kind(column.type):
            return None
        return bounds.condition(self.quote(column.name), self.constant)

    # The times that a history and a soft delete keep.

    def moment(self, value: datetime) -> str:
        """A constant, as a column of timestamps is to store it."""
        return self.constant(value)

    def in_time_order(self, value: str) -> str:
        """SQL for a stored timestamp, which compares with others as time does."""
        return value

    def just_after(self, value: str) -> str:
        """SQL for the timestamp that is a microsecond later."""
        return f"({value} + INTERVAL '1 microsecond')"

    def keeps_microseconds(self, column: TableColumn) -> bool:
        is_coarse = re.search(r"\([0-5]\)", column.native)
        return column.type in ("TIMESTAMP", TIMESTAMPTZ) and not is_coarse


def are_times(bounds: Bounds) -> bool:
    """Whether the bounds are dates or timestamps, and not numbers."""
    return isinstance(bounds.lower, date) or isinstance(bounds.upper, date)
