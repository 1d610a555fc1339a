"""Checks JSON against a nested type, where a cast would give NULL or pick one of two keys."""

from collections.abc import Iterator

from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.values.nested_types import LISTS, fields_of, item_of
from pz_core.sql import literal


def has_shape(document: str, type_: DuckDBPyType) -> str:
    """SQL that says whether each array and object is where the type has one.

    It is also false if a key is repeated, or differs only in case from the field that it is for.
    """
    return " AND ".join(_checks(document, type_, "$", is_repeated=False))


def _checks(document: str, type_: DuckDBPyType, path: str, *, is_repeated: bool) -> Iterator[str]:
    def none_is(function: str, fault: str) -> str:
        found = f"{function}({document}, {literal(path)})"
        if not is_repeated:  # Only a path with a wildcard gives a list.
            found = f"[{found}]"
        return f"len(list_filter({found}, lambda it: {fault})) = 0"

    if type_.id in LISTS:
        yield none_is("json_type", "it NOT IN ('ARRAY', 'NULL')")
        yield from _checks(document, item_of(type_), f"{path}[*]", is_repeated=True)
    elif type_.id == "map":
        yield none_is("json_type", "it NOT IN ('OBJECT', 'NULL')")
        yield from _checks(document, fields_of(type_)["value"], f"{path}.*", is_repeated=True)
    elif type_.id == "struct":
        names = list(fields_of(type_))
        absent = f"list_filter({literal(names)}, lambda name: NOT list_contains(it, name))"
        others = f"list_filter(it, lambda key: NOT list_contains({literal(names)}, key))"
        in_other_case = f"list_has_any({_lowered(absent)}, {_lowered(others)})"
        yield none_is("json_type", "it NOT IN ('OBJECT', 'NULL')")
        yield none_is("json_keys", f"len(it) > list_unique(it) OR {in_other_case}")
        for name, part in fields_of(type_).items():
            key = name.replace("\\", "\\\\").replace('"', '\\"')
            yield from _checks(document, part, f'{path}."{key}"', is_repeated=is_repeated)


def _lowered(texts: str) -> str:
    return f"list_transform({texts}, lambda text: lower(text))"
