"""The converters that are tried for a column, best first."""

from dataclasses import replace
from functools import cache
from typing import Literal

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.values.converter import (
    PRINTS_BACK,
    TEXT,
    Converter,
    Spelling,
    cast,
    matches,
)
from pz_core.connectors.values.json_fit import has_shape
from pz_core.connectors.values.json_numbers import unmarked, with_marked_numbers
from pz_core.connectors.values.nested_types import LISTS, NESTED, field, fields_of, item_of
from pz_core.connectors.values.numbers import (
    PLAIN,
    UNSIZED_DECIMAL,
    declared_numbers,
    inferred_numbers,
    is_number,
)
from pz_core.connectors.values.times import declared_times, inferred_times, is_moment, told_times
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.sql import identifier, literal

Holds = Literal["anything", "numbers", "decimals", "strings"]
"""What a format says of its text: JSON tells numbers from strings, and CSV does not."""

_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "hugeint"}
_INTEGERS |= {f"u{name}" for name in _INTEGERS}


# DuckDB takes twice as long to plan a conversion for each list within a list.
_MOST_LISTS = 10


class _How(Frozen):
    """What holds for a whole conversion, as it descends into a nested type."""

    nearest: bool
    """A DOUBLE may be the nearest one to the value, and need not print back the same."""
    has_marked_numbers: bool = False
    """The value went through `with_marked_numbers`."""
    lists: int = 0
    """How many lists the value is within."""

    def within_list(self) -> "_How":
        if self.lists == _MOST_LISTS:
            message = f"cannot convert values to a type with lists more than {_MOST_LISTS} deep"
            raise ConnectorError(Code.LIMIT, message, "declare the column json")
        return replace(self, lists=self.lists + 1)


@cache
def inferred(holds: Holds, spelling: Spelling) -> tuple[Converter, ...]:
    """For text that has no declared type."""
    if holds == "numbers":
        return (*inferred_numbers(PLAIN), *declared_numbers("DOUBLE", PLAIN, nearest=False))
    if holds == "decimals":
        # One scale for as long as it will do, so that each load gives the same type.
        unsized = (each for each in inferred_numbers(PLAIN) if each.type == UNSIZED_DECIMAL)
        return (*declared_numbers("DECIMAL(38,9)", PLAIN), *unsized)
    converters = list(told_times(None, spelling))
    if holds == "anything":
        converters += [*inferred_numbers(spelling), _boolean("true|false")]
    return (*converters, *inferred_times(spelling))


@cache
def declared(type_: str, spelling: Spelling) -> tuple[Converter, ...]:
    """For text that is declared as `type_`. These take more spellings than inferred ones."""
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
        return (Converter(type=type_, pattern=clock, value=cast(type_), exact=matches(clock)),)
    if type_.startswith(("TIME", "INTERVAL")) and type_ != "TIME_NS":
        # A cast would cut off what is finer than a microsecond.
        exact = rf"NOT regexp_matches({TEXT}, '\.\d{{6}}\d*[1-9]') OR {PRINTS_BACK}"
        return (Converter(type=type_, value=cast(type_), exact=exact),)
    return (Converter(type=type_, value=cast(type_)),)


def _boolean(words: str) -> Converter:
    pattern = f"(?i:{words})"
    return Converter(type="BOOLEAN", pattern=pattern, value=cast("BOOLEAN"), exact=matches(pattern))


def conversion(source: str, target: str, *, nearest: bool = True) -> Converter:
    """For values that have the type `source` already. TEXT stands for such a value."""
    value, fits = _convert(TEXT, duckdb.sqltype(source), duckdb.sqltype(target), _How(nearest))
    return Converter(type=target, value=value, exact=fits)


def _nested_text(target: DuckDBPyType) -> Converter:
    """For a list, struct or map that is written as JSON, or in DuckDB's own notation."""
    shape = _with_text_leaves(target)  # Leaves stay text until each is checked.
    is_json = f"json_valid({TEXT})"
    from_json = cast(shape, f"{with_marked_numbers(TEXT)}::JSON")
    parsed = f"if({is_json}, {from_json}, {cast(shape)})"

    def of_parsed(expression: str) -> str:
        # A lambda over a list of one gives the parsed value a name, so that it is parsed once.
        return f"list_transform([{parsed}], lambda whole: {expression})[1]"

    how = _How(nearest=True, has_marked_numbers=True)
    value, fits = _convert("whole", duckdb.sqltype(shape), target, how)
    exact = f"{of_parsed(fits)} AND if({is_json}, {has_shape(TEXT, target)}, true)"
    return Converter(type=str(target), value=of_parsed(value), exact=exact)


def _with_text_leaves(type_: DuckDBPyType) -> str:
    if type_.id in LISTS:
        return f"{_with_text_leaves(item_of(type_))}[]"
    if type_.id == "map":
        return f"MAP(VARCHAR, {_with_text_leaves(fields_of(type_)['value'])})"
    if type_.id == "struct":
        fields = [
            f"{identifier(name)} {_with_text_leaves(part)}"
            for name, part in fields_of(type_).items()
        ]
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
        before = duckdb.list_type(item_of(source))
        after = duckdb.list_type(item_of(target))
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
    values = []
    checks = []
    for name, part in fields_of(target).items():
        if name.lower() in known:
            value, fits = _convert(field(old, name), known[name.lower()], part, how)
        else:
            value = "NULL"
            fits = "true"
        values.append(f"{literal(name)}: {value}")
        checks.append(fits)
    value = f"CASE WHEN {old} IS NOT NULL THEN {{{', '.join(values)}}}::{target} END"
    return value, f"({' AND '.join(checks)})"


def _convert_as_text(old: str, to: str, nearest: bool) -> tuple[str, str]:
    """Convert by way of text, so that one set of rules says what is exact."""
    text = f"{old}::VARCHAR"
    converter = _widest_plain_converter(to, nearest)
    return converter.value_of(text), f"({old} IS NULL OR {converter.fits(text)})"


def _widest_plain_converter(type_: str, nearest: bool) -> Converter:
    """The converter for text as DuckDB prints it, with no spelling to detect."""
    if is_number(type_):
        plain = list(declared_numbers(type_, PLAIN, nearest=nearest))
    else:
        plain = [each for each in declared(type_, PLAIN) if not each.notice and not each.doubt]
    return plain[-1]
