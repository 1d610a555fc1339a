"""What is known of a table, in the same terms for every database."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pz_core.connectors.values.columns import find_column
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

INCOMING = "_pz_incoming"
"""The temporary table that holds rows on their way into a destination, as for a merge."""
GONE = "_pz_gone"
"""Another, with the destination's keys that the rows lack."""
GONE_AGAIN = "_pz_gone_again"
"""A copy of that, since MySQL lets a statement name a temporary table only once."""
LAST_TIMES = "_pz_last_times"
"""Another, with the time at which each incoming key's history was last changed."""
TRIAL = "_pz_trial"
"""Another, in which values are tried."""
TEMPORARY_TABLES = (INCOMING, GONE, GONE_AGAIN, LAST_TIMES, TRIAL)


class Table(NamedTuple):
    schema: str | None
    name: str

    @classmethod
    def named(cls, entity: str) -> "Table":
        schema, dot, name = entity.partition(".")
        return cls(schema, name) if dot else cls(None, entity)

    @property
    def parts(self) -> list[str]:
        """The schema, if there is one, and the name."""
        return [part for part in (self.schema, self.name) if part]

    def __str__(self) -> str:
        return ".".join(self.parts)


class TableColumn(NamedTuple):
    name: str
    native: str
    """Its type in the database's own words."""
    type: str | None
    """The DuckDB type that has the same values, if there is one."""
    has_default: bool = False
    """The database gives it a value in a row that has none."""
    is_readable: bool = True
    """The user may select it."""
    is_updatable: bool = True
    is_nullable: bool = True
    category: str = ""
    """The family of its type, where the name does not tell. In Postgres, its `typcategory`."""


def grouped(pairs: Iterable[tuple[Any, ...]]) -> list[list[str]]:
    """The columns of each index, from pairs of an index and a column."""
    columns: dict[object, list[str]] = {}
    for index, name in pairs:
        columns.setdefault(index, []).append(name)
    return list(columns.values())


def column_named(name: str, columns: Sequence[TableColumn]) -> TableColumn:
    """The column of this name, or else of this name in another case. Raises if there is none."""
    by_name = {column.name: column for column in columns}
    return by_name[find_column(name, list(by_name))]


class ForeignKey(Frozen, kw_only=True):
    """One that refers to the destination, or to a table that holds the destination's rows."""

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


class SourceQuery(Frozen, kw_only=True):
    """The columns and rows that a read asks of a database."""

    relation: str
    """What goes after FROM."""
    columns: Sequence[TableColumn]
    condition: str | None = None
    limit: int | None = None

    def select(self, values: Sequence[str], also_where: str | None = None) -> str:
        """A SELECT of these SQL expressions from the wanted rows."""
        conditions = " AND ".join(filter(None, [self.condition, also_where]))
        query = f"SELECT {', '.join(values)} FROM {self.relation}{where(conditions)}"
        return query if self.limit is None else f"{query} LIMIT {self.limit}"


class Alteration(Frozen, kw_only=True):
    dropped: Sequence[TableColumn]
    retyped: Mapping[TableColumn, str]
    """The new native type of each."""


class Marker(NamedTuple):
    """A value by which a mirror knows a row, or a row's version."""

    sql: str
    native: str
    type: str


class RowSums(NamedTuple):
    """Those of two sets of rows add up to those of both."""

    rows: int
    hashes: int


def no_such_table(table: Table) -> ConnectorError:
    hint = "name the entity as table or schema.table, in the table's own case"
    return ConnectorError(Code.NOT_FOUND, f"there is no table {table}", hint)


def no_columns() -> ConnectorError:
    hint = "give it one, or read something else"
    return ConnectorError(Code.REFUSED, "this table or query has no columns", hint)


def where(condition: str | None) -> str:
    return f" WHERE {condition}" if condition else ""
