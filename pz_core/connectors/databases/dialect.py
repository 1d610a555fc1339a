"""The SQL that a database speaks: names, constants, types, its catalog, a write's statements."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from typing import Generic, TypeVar

from pz_core import sql
from pz_core.connectors.api import Bounds, Descriptions, Stage, Value, WriteOptions
from pz_core.connectors.databases.tables import (
    Alteration,
    ForeignKey,
    Marker,
    RowSums,
    SourceQuery,
    Table,
    TableColumn,
    where,
)
from pz_core.connectors.databases.transport import Transport
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import TIMESTAMPTZ, is_moment

T = TypeVar("T", bound=Transport, covariant=True)

_INTEGER = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)")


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

    @abstractmethod
    def primary_key(self, table: Table) -> list[str]:
        """The names of its columns. Empty if there is none."""

    @abstractmethod
    def exact_text(self, column: TableColumn) -> Marker:
        """A text that differs for any two of the column's values, and is NULL for NULL."""

    @abstractmethod
    def key_constant(self, column: TableColumn, text: str) -> str:
        """SQL for the value whose `marker` has this text."""

    # Names, constants and reads. The defaults are standard SQL.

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

    def source_condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """As `condition`, for a read, which more rows do no harm."""
        return self.condition(bounds, column)

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """The columns that a read can choose from. None if there is no such table or view."""
        return self.describe(table)

    # What a mirror compares.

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

    # The statements of a write. The defaults suit most databases.

    identity_override = ""
    """The clause that lets an INSERT give values to an identity column."""

    def refuse_unsupported(self, options: WriteOptions) -> None:
        """Raise for an option that the connector has, and this database cannot honour."""
        return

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

    # For a database that commits each definition at once. The other two are asked only of those.

    can_undo_definitions = True

    def trial_copy(self, table: Table, columns: Sequence[TableColumn]) -> Table:
        """A temporary table with these columns of every row, which can be altered."""
        raise NotImplementedError

    def empty_successor(self, table: Table) -> Table:
        """An empty table like this one, which takes its place in one step after the commit."""
        raise NotImplementedError

    # What `pz validate --connect` asks of a server, in a transaction that is never committed.

    def rehearse(self, statement: str) -> None:
        """Raise if the user may not run this INSERT, UPDATE or DELETE. It is not run."""
        return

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

    # Proof that a table is as it was left. By default there is none.

    def definition(self, table: Table) -> object:
        """What can change a table's values and leave its `row_sums` as they were."""
        return self.describe(table)

    def row_sums(
        self, table: Table, columns: Sequence[TableColumn], condition: str | None
    ) -> RowSums | None:
        """Of the rows within `condition`. A change to any of these columns changes them."""
        return None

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

    def warn_of_rows_in_no_window(self, table: Table, column: TableColumn) -> None:
        """Warn of stored times that no `condition` finds, and so no window's write removes."""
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
