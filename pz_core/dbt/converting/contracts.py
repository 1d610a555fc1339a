"""A model's columns: their descriptions, and the types and constraints of its contract."""

from collections.abc import Iterator
from typing import Any

from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.parts import Test
from pz_core.dbt.converting.queries import plain_or_quoted
from pz_core.dbt.converting.warehouse import writing
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import Notes
from pz_core.dbt.reading.folder import maps_at, texts
from pz_core.dbt.yaml_writer import without_empty
from pz_core.project.column_types import TEXT_LENGTH, canonical_type, is_unsized_decimal
from pz_core.project.model import OptionError
from pz_core.project.yaml_reader import LocatedMap

_COLUMN_KEYS = {"name", "description", "constraints", "quote", "tests", "data_tests"}


class Columns:
    def __init__(self, node: Node, values: SettingValues, notes: Notes) -> None:
        self._node = node
        self._values = values
        self._notes = notes
        self._columns = maps_at(node.properties, "columns")
        enforced = (node.config.get("contract") or {}).get("enforced")
        self._is_enforced = str(enforced).lower() == "true" and node.materialized != "ephemeral"
        # Of a view, dbt checks the columns and makes no table.
        self._shapes_table = self._is_enforced and node.materialized != "view"
        self._types = {str(column["name"]): self._type(column) for column in self._columns}
        for column in self._columns:
            notes.other_keys(
                column, _COLUMN_KEYS | {"data_type"} if self._is_enforced else _COLUMN_KEYS
            )

    def described(self, *, with_types: bool) -> list[dict[str, Any]]:
        entries = []
        for column in self._columns:
            name = str(column["name"])
            type_ = self._types[name] if with_types else None
            details = without_empty(
                {"type": type_, "description": self._values.description(column)}
            )
            if details:
                entries.append({"name": name, **details})
        return entries

    def in_contracts_shape(self, template: str, names: list[str] | None, adapter: str) -> str:
        """dbt inserts into a table that it has made from the contract, which orders the columns.

        It also rounds decimals, except on DuckDB, where their sizes must agree anyway.
        """
        rounded = {
            name: type_
            for name, type_ in self._types.items()
            if type_ and canonical_type(type_).startswith("DECIMAL")
            if adapter != "duckdb" and not is_unsized_decimal(type_)
        }
        is_in_order = names == [name.lower() for name in self._types]
        if not self._shapes_table or not self._types or (is_in_order and not rounded):
            return template
        items = []
        for name in self._types:
            column = plain_or_quoted(name)
            items.append(f"{column}::{rounded[name]} as {column}" if name in rounded else column)
        return f"select {', '.join(items)} from (\n{writing('', template)})\n"

    def constraints(self) -> Iterator[Test]:
        """As checks, which hold back the table as a broken constraint did."""
        owners = [(column, [str(column["name"])]) for column in self._columns]
        for owner, own_column in (*owners, (self._node.properties, [])):
            for constraint in maps_at(owner, "constraints", required="type"):
                columns = own_column or texts(constraint.get("columns"))
                entries = _checks(constraint, columns) if self._shapes_table else []
                if not entries:
                    message = f"this {constraint['type']} constraint is not carried over"
                    self._notes.dropped(constraint.location, message, "write a check for it")
                for entry in entries:
                    yield Test(what="this constraint", location=constraint.location, entry=entry)

    def _type(self, column: LocatedMap) -> str | None:
        if not (self._is_enforced and column.get("data_type")):
            return None
        try:
            canonical_type(str(column["data_type"]))
        except OptionError:
            message = f"DuckDB has no type {column['data_type']}, so this one is not enforced"
            self._notes.differs(column.at("data_type"), message, "give the column a `type`")
            return None
        return TEXT_LENGTH.sub("", str(column["data_type"]))  # DuckDB ignores it in dbt too.


def _checks(constraint: LocatedMap, columns: list[str]) -> list[dict[str, Any]]:
    match constraint["type"]:
        case "not_null" if columns:
            return [{"not_null": columns}]
        case "primary_key" if columns:
            return [{"not_null": columns}, {"unique": columns}]
        case "unique" if columns:
            quoted = list(map(plain_or_quoted, columns))
            given = " and ".join(f"{column} is not null" for column in quoted)
            query = f"select {', '.join(quoted)} from {{{{ this }}}} where {given} "
            query += "group by all having count(*) > 1"
            return [{"custom_sql": {"name": "_".join(["unique", *columns]), "sql": query}}]
        case "check" if constraint.get("expression") and "{{" not in str(constraint["expression"]):
            return [{"expression": str(constraint["expression"])}]
    return []
