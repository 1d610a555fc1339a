"""The readings that are tried for a column, best first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.values.converter import (
    PRINTS_BACK,
    TEXT,
    Reading,
    Spelling,
    cast,
    matches,
)
from pz_core.connectors.values.json_fit import has_shape
from pz_core.connectors.values.json_numbers import unmarked, with_marked_numbers
from pz_core.connectors.values.nested_types import LISTS, NESTED, fields_of, item_of
from pz_core.connectors.values.numbers import (
    PLAIN,
    UNSIZED_DECIMAL,
    declared_numbers,
    inferred_numbers,
    is_number,
)
from pz_core.connectors.values.times import declared_times, inferred_times, is_moment, told_times
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal

Holds = Literal["anything", "numbers", "decimals", "strings"]
"""What a format says of its text: JSON tells numbers from strings, and CSV does not."""

_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "hugeint"}
_INTEGERS |= {f"u{name}" for name in _INTEGERS}


# DuckDB takes twice as long to plan a conversion for each list within a list.
_MOST_LISTS = 10


@dataclass(frozen=True)
class _How:
    nearest: bool
    has_marked_numbers: bool = False
    lists: int = 0
    """How many lists the value is within."""

    def within_list(self) -> "_How":
        if self.lists == _MOST_LISTS:
            message = f"cannot convert values to a type with lists more than {_MOST_LISTS} deep"
            raise ConnectorError(Code.LIMIT, message, "declare the column json")
        return replace(self, lists=self.lists + 1)


@cache
def inferred(holds: Holds, spelling: Spelling) -> tuple[Reading, ...]:
    if holds == "numbers":
        return (*inferred_numbers(PLAIN), *declared_numbers("DOUBLE", PLAIN, nearest=False))
    if holds == "decimals":
        # One scale for as long as it will do, so that each load gives the same type.
        unsized = (each for each in inferred_numbers(PLAIN) if each.type == UNSIZED_DECIMAL)
        return (*declared_numbers("DECIMAL(38,9)", PLAIN), *unsized)
    others = () if holds == "strings" else (*inferred_numbers(spelling), _boolean("true|false"))
    return (*told_times(None, spelling), *others, *inferred_times(spelling))


@cache
def declared(type_: str, spelling: Spelling) -> tuple[Reading, ...]:
    if is_number(type_):
        return tuple(declared_numbers(type_, spelling))
    if is_moment(type_):
        return tuple(declared_times(type_, spelling))
    if type_ == "BOOLEAN":
        return (_boolean("true|false|t|f|yes|no|y|n|1|0"),)
    target = duckdb.sqltype(type_)
    if target.id in NESTED:
        return (_nested_text(target),)
    if type_ == "TIME":  # A cast would drop a date or an offset.
        clock = r"\d\d?:\d\d(?::\d\d(?:\.\d{0,6}0*)?)?"
        return (Reading(type=type_, pattern=clock, value=cast(type_), exact=matches(clock)),)
    cuts = type_.startswith(("TIME", "INTERVAL")) and type_ != "TIME_NS"
    exact = rf"NOT regexp_matches({TEXT}, '\.\d{{6}}\d*[1-9]') OR {PRINTS_BACK}" if cuts else "true"
    return (Reading(type=type_, value=cast(type_), exact=exact),)


def _boolean(words: str) -> Reading:
    pattern = f"(?i:{words})"
    return Reading(type="BOOLEAN", pattern=pattern, value=cast("BOOLEAN"), exact=matches(pattern))


def conversion(source: str, target: str, *, nearest: bool = True) -> Reading:
    """From values that have a type already, for which TEXT then stands."""
    value, fits = _convert(TEXT, duckdb.sqltype(source), duckdb.sqltype(target), _How(nearest))
    return Reading(type=target, value=value, exact=fits)


def _nested_text(target: DuckDBPyType) -> Reading:
    """JSON, or DuckDB's own notation. Leaves stay text until each is checked."""
    shape, is_json = _with_text_leaves(target), f"json_valid({TEXT})"
    from_json = cast(shape, f"{with_marked_numbers(TEXT)}::JSON")
    parsed = f"if({is_json}, {from_json}, {cast(shape)})"
    how = _How(nearest=True, has_marked_numbers=True)
    value, fits = (
        f"list_transform([{parsed}], lambda whole: {each})[1]"
        for each in _convert("whole", duckdb.sqltype(shape), target, how)
    )
    exact = f"{fits} AND if({is_json}, {has_shape(TEXT, target)}, true)"
    return Reading(type=str(target), value=value, exact=exact)


def _with_text_leaves(type_: DuckDBPyType) -> str:
    if type_.id in LISTS:
        return f"{_with_text_leaves(item_of(type_))}[]"
    if type_.id == "map":
        return f"MAP(VARCHAR, {_with_text_leaves(fields_of(type_)['value'])})"
    if type_.id == "struct":
        fields = [f"{identifier(n)} {_with_text_leaves(t)}" for n, t in fields_of(type_).items()]
        return f"STRUCT({', '.join(fields)})"
    return "JSON" if str(type_) == "JSON" else "VARCHAR"


def _convert(old: str, source: DuckDBPyType, target: DuckDBPyType, how: _How) -> tuple[str, str]:
    """SQL for the new value, and for whether it is exact. Both take NULL."""
    to = str(target)
    if how.has_marked_numbers and source.id not in NESTED:
        old = f"{unmarked(old)}::{source}"
    if str(source) == to and not (how.has_marked_numbers and source.id in NESTED):
        return old, "true"
    if source.id in LISTS and target.id in LISTS:
        how = how.within_list()
        item = f"item{how.lists}"  # A name of its own at each depth.
        value, fits = _convert(item, item_of(source), item_of(target), how)
        misfits = f"list_filter({old}, lambda {item}: ({fits}) IS NOT TRUE)"
        items = f"list_transform({old}, lambda {item}: {value})"
        return cast(to, items), f"coalesce(len({misfits}), 0) = 0"
    if source.id == target.id == "map":
        before, after = duckdb.list_type(item_of(source)), duckdb.list_type(item_of(target))
        value, fits = _convert(f"map_entries({old})", before, after, how)
        return f"try(map_from_entries({value}))", fits
    if source.id == target.id == "struct":
        return _convert_fields(old, source, target, how)
    if to == "JSON" and source.id != "varchar":
        return f"to_json({old})", "true"
    if to == "VARCHAR" and source.id in NESTED:
        return f"to_json({old})::VARCHAR", "true"
    if source.id == "blob" and to == "VARCHAR":
        value = f"try(decode({old}))"
    elif to == "VARCHAR" or (target.id in _INTEGERS and source.id in (*_INTEGERS, "boolean")):
        value = cast(to, old)
    else:
        return _convert_as_text(old, to, how.nearest)
    return value, f"({old} IS NULL OR {value} IS NOT NULL)"


def _convert_fields(
    old: str, source: DuckDBPyType, target: DuckDBPyType, how: _How
) -> tuple[str, str]:
    known = {name.lower(): part for name, part in fields_of(source).items()}
    values, checks = [], []
    for name, part in fields_of(target).items():
        value, fits = "NULL", "true"
        if name.lower() in known:
            field = f"struct_extract({old}, {literal(name)})"
            value, fits = _convert(field, known[name.lower()], part, how)
        values.append(f"{literal(name)}: {value}")
        checks.append(fits)
    value = f"CASE WHEN {old} IS NOT NULL THEN {{{', '.join(values)}}}::{target} END"
    return value, f"({' AND '.join(checks)})"


def _convert_as_text(old: str, to: str, nearest: bool) -> tuple[str, str]:
    """By way of text, so that one set of rules says what is exact."""
    text = f"{old}::VARCHAR"
    *_, reading = _plain_readings(to, nearest)
    return reading.value_of(text), f"({old} IS NULL OR {reading.fits(text)})"


def _plain_readings(type_: str, nearest: bool) -> Iterator[Reading]:
    if is_number(type_):
        return declared_numbers(type_, PLAIN, nearest=nearest)
    return (each for each in declared(type_, PLAIN) if not each.notice and not each.doubt)
