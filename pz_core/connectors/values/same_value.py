"""Says whether a value that was converted to a column's type is still the same value.

A conversion takes every spelling that a user may mean by declaring a type. Nobody has declared that
the text 007 is a number merely because the table has an integer column, so a write asks for more.
"""

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.converter import matches
from pz_core.connectors.values.json_numbers import JSON_STRING
from pz_core.connectors.values.nested_types import (
    NESTED,
    are_alike,
    field,
    fields_of,
    for_each,
    item_of,
    items,
)
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.sql import identifier, literal

PLAIN_NUMBER = (
    r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+|\d+(?:\.\d+[eE][-+]?|[eE][-+])\d+|(?i:inf|infinity))"
    r"|[-+]?\d+\.\d+|(?i:nan)"
)
"""A text that is surely meant as a number. 007, +49 and 12E3 may be codes, and do not match."""

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{0,9})?)?"
_SPELLINGS = {
    "BOOLEAN": "(?i:true|false|t|f)|1|0",
    "TIME_NS": _CLOCK,
    "TIME WITH TIME ZONE": rf"{_CLOCK}(?:[-+]\d\d(?::?\d\d){{0,2}})?",
}
# A number with no unit, or a part of a unit that has no fixed length or cannot be divided.
_VAGUE_INTERVAL = r"(?i)^\s*[-+]?[\d.]+\s*$|\.\d*[1-9]\d*\s*(?:mon|y|q|dec|c|mille|us|micro)"


def survives(old: str, new: str, source: DuckDBPyType, target: DuckDBPyType, depth: int = 0) -> str:
    """SQL that is true if `new`, which `conversion` found exact, is the same value as `old`.

    It does not look at struct fields that `target` lacks.
    """
    if str(source) == str(target):
        return "true"
    if target.id not in NESTED:
        same = _leaf_survives(old, new, source, target)
    elif are_alike(source, target):
        same = _parts_survive(old, new, source, target, depth)
    else:
        same = _nested_text_survives(f"{old}::VARCHAR", new, target, depth)
    return f"({old} IS NULL OR ({new} IS NOT NULL AND {same}))"


def without_json_strings(text: str) -> str:
    """SQL for a JSON text with its strings removed, so that a search finds only its numbers."""
    return f"regexp_replace({text}, {literal(JSON_STRING)}, '', 'g')"


def has_distinct_json_keys(text: str) -> str:
    """SQL that is false if an object in a JSON text has a key twice."""
    objects = f"list_append(json_keys({text}, '$..*'), json_keys({text}))"
    repeating = f"list_filter({objects}, lambda keys: list_unique(keys) < len(keys))"
    return f"CASE WHEN json_valid({text}) THEN len({repeating}) = 0 ELSE true END"


def _leaf_survives(old: str, new: str, source: DuckDBPyType, target: DuckDBPyType) -> str:
    text = f"{old}::VARCHAR"
    to = str(target)
    if target.id == "varchar":
        # JSON within a struct or list is parsed again on its way into the text of the whole.
        holds_json = source.id in NESTED and "JSON" in str(source)
        return _json_within_survives(old, source) if holds_json else "true"
    if is_number(to):
        if is_number(str(source)) or str(source) in ("BOOLEAN", "BIGNUM", "JSON"):
            return "true"
        if str(source) == "BIT":  # Its digits are no decimal ones.
            return f"{text} IN ('0', '1')"
        is_plain = matches(PLAIN_NUMBER, text)
        # Within a text that holds a list or struct, a conversion takes the nearest DOUBLE.
        return f"{is_plain} AND {_is_a_double(text)}" if to == "DOUBLE" else is_plain
    if is_moment(to) or to in ("TIME", "UUID"):
        return "true"  # Their conversions take only spellings that have one meaning.
    if to in _SPELLINGS:
        return matches(_SPELLINGS[to], text)
    if to == "INTERVAL":
        return f"NOT regexp_matches({text}, {literal(_VAGUE_INTERVAL)})"
    if to == "BLOB":
        return f"({new} = encode({text}) OR lower({new}::VARCHAR) = lower({text}))"
    if to == "BIGNUM":
        return rf"{new}::VARCHAR = regexp_replace({text}, '\.0+$', '')"
    if to.startswith("GEOMETRY"):
        return f"replace({new}::VARCHAR, ' ', '') = replace(upper({text}), ' ', '')"
    return f"{new}::VARCHAR = {text}"


def _parts_survive(
    old: str, new: str, source: DuckDBPyType, target: DuckDBPyType, depth: int
) -> str:
    if target.id == "struct":
        kept = {name.lower(): type_ for name, type_ in fields_of(target).items()}
        checks = [
            survives(field(old, name), field(new, name), type_, kept[name.lower()], depth)
            for name, type_ in fields_of(source).items()
            if name.lower() in kept
        ]
        return " AND ".join(checks) or "true"
    pair = f"pair{depth}"
    same = survives(f"{pair}[1]", f"{pair}[2]", item_of(source), item_of(target), depth + 1)
    return for_each(f"list_zip({items(old, source)}, {items(new, target)})", pair, same)


def _nested_text_survives(text: str, new: str, target: DuckDBPyType, depth: int) -> str:
    """Compare a text in JSON or DuckDB's own notation, one level at a time."""
    checks = []
    if "DOUBLE" in str(target):  # Taking it apart would hide that a number was too long for one.
        checks.append(f"(NOT json_valid({text}) OR {_json_numbers_survive(text)})")
    if target.id == "struct":
        names = list(fields_of(target))
        shape = f"STRUCT({', '.join(f'{identifier(name)} VARCHAR' for name in names)})"
        entries = f"map_entries(TRY_CAST(TRY_CAST({text} AS JSON) AS MAP(VARCHAR, JSON)))"
        is_kept = f"entry.key IN {literal(names)} OR coalesce(entry.value, 'null') = 'null'"
        checks.append(for_each(entries, "entry", is_kept))
    else:
        shape = "MAP(VARCHAR, VARCHAR)" if target.id == "map" else "VARCHAR[]"
    from_json = f"TRY_CAST(TRY_CAST({text} AS JSON) AS {shape})"
    parts = f"coalesce({from_json}, TRY_CAST({text} AS {shape}))"
    whole = f"whole{depth}"
    same = _parts_survive(whole, new, duckdb.sqltype(shape), target, depth + 1)
    return " AND ".join([*checks, for_each(f"[{parts}]", whole, same)])


def _json_within_survives(value: str, type_: DuckDBPyType, depth: int = 0) -> str:
    if str(type_) == "JSON":
        return f"({value} IS NULL OR {_json_numbers_survive(f'{value}::VARCHAR')})"
    if type_.id == "struct":
        return " AND ".join(
            _json_within_survives(field(value, name), part, depth)
            for name, part in fields_of(type_).items()
        )
    if type_.id in NESTED:
        item = f"part{depth}"
        same = _json_within_survives(item, item_of(type_), depth + 1)
        return for_each(items(value, type_), item, same)
    return "true"


def _json_numbers_survive(text: str) -> str:
    """Check the numbers with a point or an exponent, which DuckDB parses as DOUBLE."""
    numbers = rf"regexp_extract_all({without_json_strings(text)}, '\d+[.eE][-+\deE]+')"
    return for_each(numbers, "digits", _is_a_double("digits"))


def _is_a_double(text: str) -> str:
    return conversion("VARCHAR", "DOUBLE", nearest=False).fits(text)
