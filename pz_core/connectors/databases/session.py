"""One connection to a database: the little that differs from one system to the next."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from pz_core import sql
from pz_core.connectors.api import Bounds, Stage, Value
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment

Rows = list[tuple[Any, ...]]


class Table(NamedTuple):
    schema: str | None
    name: str

    @classmethod
    def named(cls, entity: str) -> "Table":
        schema, dot, name = entity.partition(".")
        return cls(schema, name) if dot else cls(None, entity)

    def __str__(self) -> str:
        return ".".join(filter(None, self))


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


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What a read asks for."""

    relation: str
    columns: Sequence[TableColumn]
    condition: str | None = None
    limit: int | None = None

    def query(self, select_list: Sequence[str], also: str | None = None) -> str:
        conditions = " AND ".join(filter(None, [self.condition, also]))
        query = f"SELECT {', '.join(select_list)} FROM {self.relation}{where(conditions)}"
        return query if self.limit is None else f"{query} LIMIT {self.limit}"


def where(condition: str | None) -> str:
    return f" WHERE {condition}" if condition else ""


class Session:
    """Its methods raise `ConnectorError`, or what the connector's `connect` turns into one."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def execute(self, statement: str) -> Rows:
        raise NotImplementedError

    def execute_if_allowed(self, statement: str) -> Rows | None:
        """None if the user lacks a right that it needs. The transaction goes on either way."""
        return self.execute(statement)

    def is_duplicate(self, insert: str) -> bool:
        """Whether a unique index would refuse this INSERT. It adds no row."""
        raise NotImplementedError

    def change(self, statement: str) -> int:
        """Run an INSERT, UPDATE or DELETE, and return how many rows it affected."""
        raise NotImplementedError

    def describe(self, table: Table) -> list[TableColumn] | None:
        """The columns as a write finds them. None if there is no such table or view."""
        raise NotImplementedError

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """The columns that a read can choose from."""
        return self.describe(table)

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        """Create `stage.relation`. The engine applies `declared` afterwards, if this does not."""
        raise NotImplementedError

    def begin(self, table: Table) -> None:
        """Start a transaction, once every other that pz has begun for this table has ended."""
        self.execute("BEGIN")

    @contextmanager
    def transaction(self, table: Table) -> Iterator[None]:
        """If the block fails, closing the connection rolls back."""
        self.begin(table)
        yield
        self.execute("COMMIT")

    def quote(self, name: str) -> str:
        return sql.identifier(name)

    def relation(self, table: Table) -> str:
        return ".".join(map(self.quote, filter(None, table)))

    def constant(self, value: Value | str) -> str:
        return sql.literal(value)

    def differs(self, one: str, other: str) -> str:
        """SQL that compares two values exactly, whatever their collation. It is never NULL."""
        raise NotImplementedError

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """None if the database would not compare the column as the bounds do."""
        is_time = isinstance(bounds.lower or bounds.upper, date)
        if column.type is None or not (is_moment if is_time else is_number)(column.type):
            return None
        return bounds.condition(self.quote(column.name), self.constant)
