"""Finds the shape that some JSON values share, and the type that holds all of them."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values import candidates
from pz_core.connectors.values.best_fit import Values
from pz_core.connectors.values.converter import Converter, Spelling
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal

Shape = Any
"""As json_structure gives it: a dict, a list of one shape, or a type's name. JSON is a mix."""

NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
MAX_DEPTH = 100
# An object with more keys than this is a dictionary, and stays JSON.
_MOST_FIELDS = 500
# DuckDB holds every record that it takes a structure from, at several times its size.
_BATCH_BYTES = 2 * 2**20


class Nested(NamedTuple):
    type: str
    with_texts: str
    """The same with text for each number, on the way to which no digit is lost."""


def pointer_to(key: str) -> str:
    """The JSON pointer to a key of the top object."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def cells_of(document: str, keys: Iterable[str]) -> str:
    """SQL for the list of these keys' values."""
    pointers = [pointer_to(key) for key in keys] or ["/"]  # The list must not be empty.
    return f"json_extract({document}, {literal(pointers)})"


def shape_of_records(stage: Stage, table: str) -> dict[str, Shape]:
    """The shape of each key's values, among the objects in the table's column `record`."""
    count, size = sql.fetch_row(stage.db, f"SELECT count(*), sum(strlen(record)) FROM {table}")
    step = _BATCH_BYTES * count // (size or 1) + 1
    shape: dict[str, Shape] = {}
    for start in range(0, count, step):
        stage.raise_if_cancelled()
        batch = f"{table} WHERE rowid >= {start} AND rowid < {start + step}"
        found = sql.fetch_value(stage.db, f"SELECT json_group_structure(record) FROM {batch}")
        try:
            shape = _merged(shape, json.loads(found))
        except RecursionError:
            raise _too_deep() from None
    return shape


def _merged(one: Shape, other: Shape) -> Shape:
    if isinstance(one, dict) and isinstance(other, dict):
        for key, inner in other.items():
            one[key] = _merged(one.get(key, "NULL"), inner)
        return one
    if isinstance(one, list) and isinstance(other, list):
        return [_merged(one[0], other[0])]
    if _covers(one, other):
        return one
    if _covers(other, one):
        return other
    return "DOUBLE" if one in NUMBERS and other in NUMBERS else "JSON"


def _covers(wider: Shape, other: Shape) -> bool:
    # JSON is also the shape of objects with no key. `nested_type` tells which it was.
    return other in ("NULL", wider) or (other == "JSON" and isinstance(wider, dict))


def nested_type(stage: Stage, shape: Shape, values: str, depth: int = 1) -> Nested:
    """The type that holds the JSON values in the column `v` of the relation `values`."""
    if isinstance(shape, dict | list) and depth >= MAX_DEPTH:
        raise _too_deep()
    if isinstance(shape, dict):
        return _struct_type(stage, shape, values, depth)
    if isinstance(shape, list):
        with scratch_table(stage, f"SELECT unnest(v -> '$[*]') AS v FROM {values}") as items:
            item = nested_type(stage, shape[0], items, depth + 1)
        return Nested(f"{item.type}[]", f"{item.with_texts}[]")
    if shape in NUMBERS:
        texts = Values(stage.db, f"(SELECT v ->> '$' AS v FROM {values})")
        found = texts.choose(candidates.inferred("numbers", Spelling()))
        return Nested(found.type if isinstance(found, Converter) else "VARCHAR", "VARCHAR")
    type_ = "VARCHAR" if shape == "NULL" else str(shape)
    return Nested(type_, type_)


def _struct_type(stage: Stage, shape: dict[str, Shape], values: str, depth: int) -> Nested:
    keys_clash = len({key.lower() for key in shape}) < len(shape)
    if "" in shape or keys_clash or len(shape) > _MOST_FIELDS:
        return Nested("JSON", "JSON")
    is_mixed, repeats_key = sql.fetch_row(
        stage.db,
        "SELECT bool_or(NOT starts_with(v, '{') AND v::VARCHAR <> 'null'), "
        "bool_or(len(keys) > list_unique(keys)) "
        f"FROM (SELECT v, json_keys(v) AS keys FROM {values})",
    )
    if is_mixed:
        return Nested("JSON", "JSON")
    if repeats_key:
        raise ConnectorError(Code.DAMAGED_FILE, "a key is repeated in an object", "keep one")
    types = []
    texts = []
    listed = ", ".join(f"cells[{place}] AS c{place}" for place in range(1, len(shape) + 1))
    query = f"SELECT {listed} FROM (SELECT {cells_of('v', shape)} AS cells FROM {values})"
    with scratch_table(stage, query) as fields:
        for place, (key, inner) in enumerate(shape.items(), 1):
            field = nested_type(stage, inner, f"(SELECT c{place} AS v FROM {fields})", depth + 1)
            types.append(f"{identifier(key)} {field.type}")
            texts.append(f"{identifier(key)} {field.with_texts}")
    return Nested(f"STRUCT({', '.join(types)})", f"STRUCT({', '.join(texts)})")


def _too_deep() -> ConnectorError:
    message = f"a record is nested more than {MAX_DEPTH} levels deep"
    return ConnectorError(Code.LIMIT, message, "flatten it")
