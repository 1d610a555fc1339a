"""The SQL that a database speaks: names, constants, types, its catalog, a write's statements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Generic, TypeVar

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.databases.tables import (
    INCOMING,
    ForeignKey,
    SourceQuery,
    Table,
    TableColumn,
    where,
)
from pz_core.connectors.databases.transport import Transport
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment

T = TypeVar("T", bound=Transport, covariant=True)


class Dialect(ABC, Generic[T]):
    """Words the statements for one connection, and runs them through its transport.

    Wherever a method takes `rows`, that is a DuckDB subquery on `stage.db`: the rows to be written,
    under the names and DuckDB types of the table's columns.
    """

    def __init__(self, transport: T) -> None:
        self.transport = transport

    # Required.

    @abstractmethod
    def describe(self, table: Table) -> list[TableColumn] | None:
        """The columns as a write finds them. None if there is no such table or view."""

    @abstractmethod
    def fetch(self, query: SourceQuery, declared: dict[str, str] | None, stage: Stage) -> None:
        """Create `stage.relation`, through `transport.copy_out`.

        The engine applies the `declared` types afterwards, if this does not.
        """

    @abstractmethod
    def native_type(self, column: sql.Column, stage: Stage, *, is_key: bool) -> str:
        """The type of a new column that is to hold this one of `stage.relation`."""

    @abstractmethod
    def sendable(self, staged: sql.Column, column: TableColumn) -> str:
        """DuckDB SQL for a staged column's values, as `transport.copy_in` is to send them."""

    @abstractmethod
    def differs(self, one: str, other: str) -> str:
        """SQL that compares two values exactly, whatever their collation. It is never NULL."""

    @abstractmethod
    def take_turn(self, table: Table) -> None:
        """Wait until every other write by pz to this table has ended, and keep later ones out.

        This is the first step of each transaction.
        """

    # Names, constants and reads. The defaults are standard SQL.

    def quote(self, name: str) -> str:
        return sql.identifier(name)

    def relation(self, table: Table) -> str:
        return ".".join(map(self.quote, table.parts))

    def column_list(self, columns: Sequence[TableColumn]) -> str:
        return ", ".join(self.quote(column.name) for column in columns)

    def constant(self, value: Value | str) -> str:
        return sql.literal(value)

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """SQL for the rows within the bounds. None if the column is not of the bounds' kind."""
        is_of_their_kind = is_moment if are_times(bounds) else is_number
        if column.type is None or not is_of_their_kind(column.type):
            return None
        return bounds.condition(self.quote(column.name), self.constant)

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """The columns that a read can choose from. None if there is no such table or view."""
        return self.describe(table)

    # The statements of a write. The defaults suit most databases.

    identity_override = ""
    """The clause that lets an INSERT give values to an identity column."""

    def create(self, table: Table, natives: Mapping[str, str], keys: Sequence[str]) -> None:
        """Create the table unless it exists. `natives` has each column's name and native type."""
        definitions = [f"{self.quote(name)} {native}" for name, native in natives.items()]
        if keys:
            definitions.append(f"PRIMARY KEY ({', '.join(map(self.quote, keys))})")
        self.transport.execute(
            f"CREATE TABLE IF NOT EXISTS {self.relation(table)} ({', '.join(definitions)})"
        )

    def accepts_copy(self, table: Table) -> bool:
        """Whether `transport.copy_in` can fill the table. If not, rows go through INCOMING."""
        return True

    def create_incoming(self, table: Table, columns: Sequence[TableColumn]) -> None:
        """Create INCOMING, empty and private to this connection, with these of its columns."""
        empty = f"SELECT {self.column_list(columns)} FROM {self.relation(table)} LIMIT 0"
        self.transport.execute(f"CREATE TEMPORARY TABLE {INCOMING} AS {empty}")

    def prepare_matching(
        self, table: Table, keys: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        """Make INCOMING, which now holds `rows`, ready to be joined with the table on `keys`."""
        return

    def insert(self, table: Table, columns: Sequence[TableColumn], query: str) -> int:
        """Add the rows of a query in this dialect, and return how many the table took."""
        target = f"{self.relation(table)} ({self.column_list(columns)}){self.identity_override}"
        return self.transport.change(f"INSERT INTO {target} {query}")

    def update(self, table: Table, columns: Sequence[TableColumn], matching: str) -> int:
        """Copy columns from each row `s` of INCOMING to the table's rows `t` that match it."""
        names = [self.quote(column.name) for column in columns]
        changes = ", ".join(f"{name} = s.{name}" for name in names)
        return self.transport.change(
            f"UPDATE {self.relation(table)} AS t SET {changes} "
            f"FROM {INCOMING} AS s WHERE {matching}"
        )

    def delete(self, table: Table, condition: str | None) -> None:
        self.transport.execute(f"DELETE FROM {self.relation(table)}{where(condition)}")

    # Values that the database could change (see round_trips.py). By default there are none.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        """Raise for a value that cannot even be sent to this database, such as NaN."""
        return

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        """A DuckDB query for the values that the column's native type might change, as texts.

        None if it keeps every value. To return a query, also supply `round_trip` and `is_same`.
        """
        return None

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        """Each text, with what the database gives back once it has the column's native type."""
        raise NotImplementedError

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        """Whether the two texts of a round trip are one value."""
        raise NotImplementedError

    def may_conflate(self, key: TableColumn) -> bool:
        """Whether the database could find two different values of this column equal."""
        return any(kind in (key.type or "") for kind in ("VARCHAR", "INTERVAL"))

    def require_distinct_keys(self, keys: Sequence[TableColumn], rows: str, stage: Stage) -> None:
        """Raise for a key that would be stored exactly as a different one is."""
        return

    # What else a write can set off: foreign keys, triggers and sequences. By default, nothing.

    latest_rows = ""
    """The clause that makes a SELECT see rows that were committed after its transaction began."""

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return ()

    def bar_new_references(self, table: Table, condition: str | None) -> None:
        """Until the commit, keep others from adding rows that refer to those within `condition`."""
        return

    def may_discard_rows(self, table: Table) -> bool:
        """Whether a trigger, a rule or a policy could pass over a row with no error."""
        return False

    def count_redirected(self, table: Table) -> int:
        """A counter that also rises with the rows that a trigger stores for this table."""
        return 0

    def warn_of_overwriting(self, table: Table) -> None:
        """Warn if the table settles a conflict by changing rows, which no count would show."""
        return

    def advance_sequences(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        """See that the table will not generate an id that `rows` have just taken."""
        return


AnyDialect = Dialect[Transport]


def are_times(bounds: Bounds) -> bool:
    """Whether the bounds are dates or timestamps, and not numbers."""
    return isinstance(bounds.lower, date) or isinstance(bounds.upper, date)
