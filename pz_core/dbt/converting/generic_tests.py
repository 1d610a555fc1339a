"""Reads a generic test of a property file, and finds the check of pz that means the same."""

import re
from collections.abc import Iterator
from typing import Any

from pz_core.dbt.converting.configs import picked
from pz_core.dbt.jinja.settings import as_expression
from pz_core.dbt.reading.credentials import has_jinja
from pz_core.dbt.reading.folder import as_map, items_at, map_at, maps_at, texts
from pz_core.errors import Code, Location, ProjectError
from pz_core.frozen import Frozen
from pz_core.project.yaml_reader import LocatedMap
from pz_core.sql import identifier

THRESHOLDS = ("error_if", "warn_if", "fail_calc", "limit")
_CONFIG_KEYS = (
    *("severity", "where", "enabled", "tags", "meta", "store_failures", "store_failures_as"),
    *("database", "schema", "alias", *THRESHOLDS),
)
_KIND = re.compile(r"([A-Za-z_]\w*\.)?[A-Za-z_]\w*")
_COLUMN = re.compile(r'[^\W\d]\w*|"[^"]+"')


class GenericTest(Frozen, kw_only=True):
    kind: str
    """As in unique, or dbt_utils.recency."""
    location: Location
    own_name: str | None
    arguments: dict[str, Any]
    layers: list[LocatedMap]

    @property
    def name(self) -> str:
        words = [self.kind.rpartition(".")[2], *texts(self.arguments.get("column_name"))]
        return self.own_name or "_".join(re.findall(r"\w+", " ".join(words)))

    @property
    def column(self) -> str | None:
        """None if it has none, or if that is an expression."""
        return column_name(self.arguments.get("column_name"))

    def template(self, subject: str, where: str | None) -> str:
        """The call that dbt makes of it. `subject` is a call of ref() or source()."""
        if where:
            condition = as_expression(f" where {where}) as chosen_rows")
            subject = f"'(select * from ' ~ {subject} ~ {condition}"
        package, dot, name = self.kind.rpartition(".")
        listed = "".join(f", {key}={as_expression(each)}" for key, each in self.arguments.items())
        return f"{{{{ {package}{dot}test_{name}(model={subject}{listed}) }}}}"

    def plain_check(self, never_null: set[str | None]) -> dict[str, Any] | None:
        """`never_null` has the columns that another test keeps free of NULLs."""
        arguments, column = self.arguments, self.column
        others = arguments.keys() - {"column_name"}
        if has_jinja(str(list(arguments.values()))):
            return None
        match self.kind:
            case "not_null" if column and not others:
                return {"not_null": [column]}
            # pz counts NULLs as equal, and dbt passes over them.
            case "unique" if column and column in never_null and not others:
                return {"unique": [column]}
            case "accepted_values" if column and others <= {"values", "quote"}:
                if values := _plain_values(arguments.get("values"), arguments.get("quote", True)):
                    return {"accepted_values": {"column": column, "values": values}}
            case "dbt_utils.unique_combination_of_columns" if others == {"combination_of_columns"}:
                columns = list(map(column_name, texts(arguments["combination_of_columns"])))
                if columns and all(columns):
                    return {"unique": columns}
            case "dbt_utils.expression_is_true" if others == {"expression"}:
                words = [*texts(arguments.get("column_name")), str(arguments["expression"])]
                return {"expression": {"sql": " ".join(words), "name": self.name}}
        return None


def generic_tests(properties: LocatedMap) -> Iterator[GenericTest]:
    """Those of a model, seed, snapshot or source table, and those of its columns."""
    for owner in (properties, *maps_at(properties, "columns")):
        column = {}
        if owner is not properties:
            name = str(owner["name"])
            column["column_name"] = identifier(name) if owner.get("quote") else name
        for entry, location in [*items_at(owner, "tests"), *items_at(owner, "data_tests")]:
            kind, body = _kind_and_body(entry, location)
            beside = body.without("arguments", "config", "name", "description", *_CONFIG_KEYS)
            yield GenericTest(
                kind=kind,
                location=location,
                own_name=str(body["name"]) if body.get("name") else None,
                arguments=column | beside | map_at(body, "arguments"),
                layers=[picked(body, "description", *_CONFIG_KEYS), map_at(body, "config")],
            )


def column_name(written: object) -> str | None:
    return written.strip('"') if isinstance(written, str) and _COLUMN.fullmatch(written) else None


def _kind_and_body(entry: object, location: Location) -> tuple[str, LocatedMap]:
    kind, body = entry, LocatedMap(location)
    if isinstance(entry, LocatedMap) and "test_name" in entry:
        kind, body = entry["test_name"], entry.without("test_name")
    elif isinstance(entry, LocatedMap) and len(entry) == 1:
        [(kind, written)] = entry.items()
        body = as_map(written, location, "what follows a test's name")
    if not (isinstance(kind, str) and _KIND.fullmatch(kind)):
        hint = "write `- not_null`, or indent its settings below `- not_null:`"
        raise ProjectError(location.problem(Code.BAD_CONFIG, "this is not a test", hint))
    return kind, body


def _plain_values(values: object, quote: object) -> list[Any] | None:
    """dbt writes each value into its SQL as Python prints it, and doubles no quote.

    A number with no quotes, or with a fraction, is cast there as pz's own check would not.
    """
    if not isinstance(values, list) or not quote:
        return None
    if all(type(value) is int for value in values):
        return values
    if any(re.search(r"['(]|^-?\d*\.\d+$", str(value)) for value in values):
        return None
    return [str(value) for value in values]
