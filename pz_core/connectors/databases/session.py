"""One connection to a database: the little that differs from one system to the next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from pz_core import sql
from pz_core.connectors.bounds import Bounds, Value
from pz_core.connectors.stage import Stage
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment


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


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What a read asks for."""

    relation: str
    columns: Sequence[TableColumn]
    condition: str | None = None
    limit: int | None = None

    def query(self, select_list: Sequence[str], also: str | None = None) -> str:
        conditions = " AND ".join(filter(None, [self.condition, also]))
        query = f"SELECT {', '.join(select_list)} FROM {self.relation}"
        query += f" WHERE {conditions}" * bool(conditions)
        return query + f" LIMIT {self.limit}" * (self.limit is not None)


class Session:
    """Its methods raise `ConnectorError`, or what the connector's `connect` turns into one."""

    overriding = ""
    """What lets an INSERT give values to an identity column."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def execute(self, statement: str) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    def describe(self, table: Table) -> list[TableColumn] | None:
        """None if there is no such table or view."""
        raise NotImplementedError

    def native_type(self, column: sql.Column, *, is_key: bool) -> str:
        """For a new column that is to hold one of `stage.relation`."""
        raise NotImplementedError

    def fetch(self, selection: Selection, declared: dict[str, str] | None) -> None:
        """Create `stage.relation`. The engine applies `declared` afterwards, if this does not."""
        raise NotImplementedError

    def insert(self, relation: str, columns: Sequence[TableColumn], rows: str) -> None:
        """Add the staged `rows`, which have the names and DuckDB types of `columns`."""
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

    def create(self, table: Table, definitions: Sequence[str]) -> None:
        self.execute(
            f"CREATE TABLE IF NOT EXISTS {self.relation(table)} ({', '.join(definitions)})"
        )

    def temporary(self, target: str, names: Sequence[str]) -> str:
        """An empty table of this connection's own, with these columns of `target`."""
        empty = f"SELECT {', '.join(names)} FROM {target} LIMIT 0"
        self.execute(f"CREATE TEMPORARY TABLE _pz_incoming AS {empty}")
        return "_pz_incoming"

    def update(self, target: str, source: str, matching: str, names: Sequence[str]) -> None:
        """Copy columns from the rows of `source AS s` to those of `target AS t` that match."""
        changes = ", ".join(f"{name} = s.{name}" for name in names)
        self.execute(f"UPDATE {target} AS t SET {changes} FROM {source} AS s WHERE {matching}")

    def quote(self, name: str) -> str:
        return sql.identifier(name)

    def relation(self, table: Table) -> str:
        return ".".join(map(self.quote, filter(None, table)))

    def constant(self, value: Value | str) -> str:
        return sql.literal(value)

    def condition(self, bounds: Bounds, column: TableColumn) -> str | None:
        """None if the database would not compare the column as the bounds do."""
        is_time = isinstance(bounds.lower or bounds.upper, date)
        if column.type is None or not (is_moment if is_time else is_number)(column.type):
            return None
        return bounds.condition(self.quote(column.name), self.constant)
