"""A table that is being written: the steps of a write that differ from one system to the next."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pz_core import sql
from pz_core.connectors.databases.session import Session, Table, TableColumn, where

S = TypeVar("S", bound=Session, covariant=True)

INCOMING = "_pz_incoming"
"""The temporary table that holds a merge's rows."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A foreign key to the destination, or to a table that holds the destination's rows."""

    child: Table
    child_columns: Sequence[str]
    parent: Table
    parent_columns: Sequence[str]
    on_delete: str | None
    """Such as CASCADE or NO ACTION. None if the user may not know."""
    on_update: str | None
    is_own: bool = False
    """The child is the destination too."""
    is_below_view: bool = False
    """The destination is a view, so the parent may have other rows and other names."""
    hides_rows: bool = False
    """The user may not see every row of the child."""


class Destination(Generic[S]):
    overriding = ""
    """What lets an INSERT give values to an identity column."""
    latest_rows = ""
    """What makes a SELECT see the rows that were committed after its transaction began."""

    def __init__(self, session: S, table: Table) -> None:
        self.session = session
        self.stage = session.stage
        self.table = table
        self.relation = session.relation(table)

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        """For a new column that is to hold one of `stage.relation`."""
        raise NotImplementedError

    def create(self, columns: Sequence[tuple[str, str]], keys: Sequence[str]) -> None:
        """`columns` has the name and the native type of each."""
        quote = self.session.quote
        definitions = [f"{quote(name)} {native}" for name, native in columns]
        if keys:
            definitions.append(f"PRIMARY KEY ({', '.join(map(quote, keys))})")
        self.session.execute(
            f"CREATE TABLE IF NOT EXISTS {self.relation} ({', '.join(definitions)})"
        )

    def refuse_unsendable(self, staged: sql.Column, column: TableColumn, rows: str) -> None:
        """Raise for a value that this database has no spelling for, in any column."""

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        """A DuckDB query for the values that are not known to be safe, as they would be sent.

        The values have the column's DuckDB type already. None if that is enough for all of them.
        """
        return None

    def round_trip(self, column: TableColumn, texts: Sequence[str]) -> Iterable[tuple[str, str]]:
        """Each text, with what the database gives back once it has the column's own type."""
        raise NotImplementedError

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        """Whether the two texts of a round trip are one value."""
        raise NotImplementedError

    def may_conflate(self, key: TableColumn) -> bool:
        """Whether the database could find two different values of this column equal."""
        return any(kind in (key.type or "") for kind in ("VARCHAR", "INTERVAL"))

    def require_distinct_keys(self, keys: Sequence[TableColumn], rows: str) -> None:
        """Raise for a key that is stored just as another one would be."""

    def insert(self, columns: Sequence[TableColumn], rows: str) -> int:
        """Add the staged `rows`, which have the names and DuckDB types of `columns`."""
        return self.load(self.relation, columns, rows)

    def load(self, relation: str, columns: Sequence[TableColumn], rows: str) -> int:
        """The same for any plain table. Returns how many rows the database says it took."""
        raise NotImplementedError

    def create_incoming(self, columns: Sequence[TableColumn]) -> None:
        """Make INCOMING, an empty table of this connection's own with these columns."""
        empty = f"SELECT {self.listed(columns)} FROM {self.relation} LIMIT 0"
        self.session.execute(f"CREATE TEMPORARY TABLE {INCOMING} AS {empty}")

    def respell_incoming(self, keys: Sequence[TableColumn], rows: str) -> None:
        """Where the table keeps one key in several spellings, give INCOMING those that it has."""

    def analyze_incoming(self) -> None:
        """Let the planner know what INCOMING holds."""

    def insert_selected(self, columns: Sequence[TableColumn], query: str) -> int:
        target = f"{self.relation} ({self.listed(columns)}){self.overriding}"
        return self.session.change(f"INSERT INTO {target} {query}")

    def update(self, matching: str, names: Sequence[str]) -> int:
        """Copy columns from the rows of `INCOMING AS s` to the rows `t` that match."""
        changes = ", ".join(f"{name} = s.{name}" for name in names)
        return self.session.change(
            f"UPDATE {self.relation} AS t SET {changes} FROM {INCOMING} AS s WHERE {matching}"
        )

    def delete(self, condition: str | None) -> None:
        self.session.execute(f"DELETE FROM {self.relation}{where(condition)}")

    def references(self) -> Sequence[Reference]:
        return ()

    def bar_new_references(self, condition: str | None) -> None:
        """Until the commit, keep others from adding rows that refer to those within `condition`."""

    def may_discard_rows(self) -> bool:
        """Whether a trigger, a rule or a policy could pass over a row with no error."""
        return False

    def warn_of_overwriting(self) -> None:
        """If the table settles a conflict by changing rows, which no count would show."""

    def count_redirected(self) -> int:
        """A counter that also rises with the rows that a trigger stores for this table."""
        return 0

    def advance_sequences(self, columns: Sequence[TableColumn], rows: str) -> None:
        """See that the table will not generate an id that `rows` have just taken."""

    def listed(self, columns: Sequence[TableColumn]) -> str:
        return ", ".join(self.session.quote(column.name) for column in columns)
