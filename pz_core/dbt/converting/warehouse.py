"""The connection that the new tables go to, and the calls that write and read them."""

from functools import cache
from typing import Any

from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import Relation, TableName
from pz_core.project.references import Reference

WAREHOUSE = "warehouse"
FILES = "files"
SEEDS = "seeds"
_PREFIX = "pz_"


class Warehouse:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self.is_duckdb = not emulator.profile.shares_database
        self.read_back = cache(self._read_back)

    def sink(self, table: TableName, **options: Any) -> str:
        return sink_call(WAREHOUSE, self._argument(table), **options)

    def replacing(self, table: TableName) -> str:
        """dbt makes such a table anew, so it has whatever columns the query has."""
        return self.sink(table, strategy="replace", schema_policy="follow")

    def schema(self, table: TableName) -> str:
        return table.schema if self.is_duckdb else _PREFIX + table.schema

    def _read_back(self, table: TableName) -> Relation:
        reference = Reference(WAREHOUSE, f"{self.schema(table)}.{table.name}")
        call = f"source({WAREHOUSE!r}, {self._argument(table)})"
        return self._emulator.catalog.add(table, reference, call)

    def _argument(self, table: TableName) -> str:
        entity = repr(f"{table.schema}.{table.name}")
        if self.is_duckdb:
            return entity
        return f"{self._emulator.variables.add('schema_prefix', _PREFIX)} ~ {entity}"


def sink_call(connection: str, entity: str, **options: Any) -> str:
    """`entity` is a Jinja expression."""
    listed = "".join(f", {key}: {value!r}" for key, value in options.items() if value)
    return f"{{{{ sink({connection!r}, {entity}{listed}) }}}}"


def writing(sink: str, query: str) -> str:
    """A pipeline's text. The query keeps the indent of its first line."""
    lines = query.rstrip().split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    opening = [f"INSERT INTO {sink}"] if sink else []
    return "\n".join([*opening, *lines[first:], ""])
