"""The parts of structs, lists and maps, and the fields that one type has and another lacks."""

from collections.abc import Iterator
from typing import NamedTuple

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.sql import literal

UNTYPED = '"NULL"'
"""The type of a bare NULL."""
LISTS = {"list", "array"}
NESTED = {"struct", "map", *LISTS}


class ExtraField(NamedTuple):
    path: str
    """As in `.address.zip`, with no mention of the lists and maps on the way."""
    is_null: str
    """SQL that says whether the field is NULL throughout a value."""


def fields_of(type_: DuckDBPyType) -> dict[str, DuckDBPyType]:
    """A struct's fields, a map's `key` and `value`, or a list's `child`."""
    return {name: part for name, part in type_.children if isinstance(part, DuckDBPyType)}


def item_of(type_: DuckDBPyType) -> DuckDBPyType:
    """The type of a list's items, or of a map's entries."""
    parts = fields_of(type_)
    return duckdb.struct_type(parts) if type_.id == "map" else parts["child"]


def field(struct: str, name: str) -> str:
    return f"struct_extract({struct}, {literal(name)})"


def items(value: str, type_: DuckDBPyType) -> str:
    """SQL for a list of what `item_of` describes."""
    return f"map_entries({value})" if type_.id == "map" else value


def for_each(values: str, item: str, condition: str) -> str:
    """SQL that says whether `condition` is true of each `item` in a list, which may be NULL."""
    failing = f"list_filter({values}, lambda {item}: ({condition}) IS NOT TRUE)"
    return f"coalesce(len({failing}), 0) = 0"


def are_alike(one: DuckDBPyType, other: DuckDBPyType) -> bool:
    """Whether both are structs, both maps, or both lists."""
    if one.id in LISTS:
        return other.id in LISTS
    return one.id in NESTED and one.id == other.id


def extra_fields(
    value: str, own: DuckDBPyType, other: DuckDBPyType, depth: int = 0
) -> Iterator[ExtraField]:
    """The fields, at any depth, of a `value` of the type `own`, that `other` lacks."""
    if not are_alike(own, other):
        return
    if own.id != "struct":
        item = f"item{depth}"
        for extra in extra_fields(item, item_of(own), item_of(other), depth + 1):
            path = extra.path.removeprefix(".value") if own.id == "map" else extra.path
            yield ExtraField(path, for_each(items(value, own), item, extra.is_null))
        return
    known = {name.lower(): part for name, part in fields_of(other).items()}
    for name, part in fields_of(own).items():
        if name.lower() not in known:
            yield ExtraField(f".{name}", f"{field(value, name)} IS NULL")
            continue
        for extra in extra_fields(field(value, name), part, known[name.lower()], depth):
            yield ExtraField(f".{name}{extra.path}", extra.is_null)


def with_fields_of(own: DuckDBPyType, other: DuckDBPyType) -> DuckDBPyType:
    """`own`, with the fields that only `other` has at the end of each struct."""
    if not are_alike(own, other):
        return own
    if own.id in LISTS:
        item = with_fields_of(item_of(own), item_of(other))
        size = dict(own.children).get("size")
        return duckdb.array_type(item, size) if isinstance(size, int) else duckdb.list_type(item)
    parts = fields_of(own)
    spelt = {name.lower(): name for name in parts}
    for name, part in fields_of(other).items():
        if known := spelt.get(name.lower()):
            parts[known] = with_fields_of(parts[known], part)
        elif str(part) == UNTYPED:
            parts[name] = duckdb.sqltype("VARCHAR")
        else:
            parts[name] = part
    if own.id == "map":
        return duckdb.map_type(parts["key"], parts["value"])
    return duckdb.struct_type(parts)
