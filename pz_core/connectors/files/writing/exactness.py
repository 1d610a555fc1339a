"""Builds the SELECT that hands a format only what it can hold, checking rows as they pass."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.api import Stage
from pz_core.errors import Code, ConnectorError
from pz_core.sql import explain_error, identifier, literal

_MARK = "pz cannot write"
_NESTED = {"list", "array", "map", "struct", "tuple", "union"}
_LONGEST_SHOWN = 100


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How a format treats one type, wherever in a column that type is nested."""

    casts: tuple[str, ...] = ()
    """The types to cast it through, in order."""
    misfit: Callable[[str], str] | None = None
    """From SQL for a value to SQL for the text of what does not fit in it, or NULL."""
    reason: str = ""
    """Why a value does not fit. With no `misfit`, the type itself is refused."""


Rules = Callable[[DuckDBPyType], Rule | None]


def unless(fits: str) -> Callable[[str], str]:
    """A `Rule.misfit` from a condition in which `{0}` stands for the value."""
    return lambda value: f"CASE WHEN NOT ({fits.format(value)}) THEN {value}::VARCHAR END"


@contextmanager
def exact_select(stage: Stage, rules: Rules) -> Iterator[str]:
    """A query of `stage.relation` to run within the block, where a misfit raises PZ0332.

    It scans once, and leaves alone the columns that no rule concerns.
    """
    described = stage.db.sql(f"FROM {stage.relation}")
    columns = list(zip(described.columns, described.types, strict=True))
    reasons: list[tuple[str, str]] = []
    selected = ", ".join(_select(name, type_, rules, reasons) for name, type_ in columns)
    try:
        yield f"SELECT {selected} FROM {stage.relation}"
    except (duckdb.Error, OSError) as error:  # An Arrow reader passes errors on as OSError.
        text = explain_error(duckdb.Error(str(error))).message
        if not (found := re.search(rf"{_MARK} (\d+) (.*)", text)):
            raise
        name, reason = reasons[int(found[1])]
        raise _inexact(name, f"holds {found[2][:_LONGEST_SHOWN]}", reason) from None


def _inexact(name: str, what: str, reason: str) -> ConnectorError:
    return ConnectorError(
        Code.INEXACT,
        f"column '{name}' {what}, but {reason}",
        f"write it as text: CAST({identifier(name)} AS VARCHAR)",
    )


def _select(name: str, type_: DuckDBPyType, rules: Rules, reasons: list[tuple[str, str]]) -> str:
    """One item of the select list. Adds to `reasons` what its errors refer to by number."""

    def misfit(value: str, part: DuckDBPyType, depth: int) -> str | None:
        if rule := rules(part):
            if rule.misfit is None:
                if rule.reason:
                    raise _inexact(name, f"has the type {type_}", rule.reason)
                return None
            reasons.append((name, rule.reason))
            return f"('{_MARK} {len(reasons) - 1} ' || {rule.misfit(value)})"
        found = []
        for position, (field, child) in enumerate(_children(part), 1):
            if part.id in ("list", "array", "map"):
                items = f"map_{field}s({value})" if part.id == "map" else value
                if each := misfit(f"item{depth}", child, depth + 1):
                    found.append(f"list_min(list_transform({items}, lambda item{depth}: {each}))")
            else:
                member = f"struct_extract_at({value}, {position})"
                if part.id == "union":
                    member = f"union_extract({value}, {literal(field)})"
                if one := misfit(member, child, depth):
                    found.append(one)
        return f"coalesce({', '.join(found)})" if found else None

    column = written = identifier(name)
    fault = misfit(column, type_, 0)
    steps = max((len(rule.casts) for rule in _rules_within(type_, rules)), default=0)
    # CASE cannot return a fixed-size array, so a checked column is cast at least to lists.
    for step in range(max(steps, fault is not None and type_.id in _NESTED)):
        written = f"CAST({written} AS {_cast_type(type_, rules, step)})"
    if fault:
        written = f"CASE WHEN {fault} IS NULL THEN {written} ELSE error({fault}) END"
    return f"{written} AS {column}"


def _children(type_: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    if type_.id not in _NESTED:
        return []
    listed = type_.children[type_.id == "union" :]  # A union's first child is its tag.
    return [(name, child) for name, child in listed if isinstance(child, DuckDBPyType)]


def _rules_within(type_: DuckDBPyType, rules: Rules) -> Iterator[Rule]:
    if rule := rules(type_):
        yield rule
    for _, child in _children(type_):
        yield from _rules_within(child, rules)


def _cast_type(type_: DuckDBPyType, rules: Rules, step: int) -> str:
    if (rule := rules(type_)) and rule.casts:
        return rule.casts[min(step, len(rule.casts) - 1)]
    parts = [(name, _cast_type(child, rules, step)) for name, child in _children(type_)]
    if not parts:
        return str(type_)
    if type_.id in ("list", "array"):
        return f"{parts[0][1]}[]"
    named = type_.id in ("struct", "union")
    listed = ", ".join(f"{identifier(name)} {part}" if named else part for name, part in parts)
    return f"{type_.id.upper()}({listed})"
