"""Builds the SELECT that hands a format only what it can hold, checking rows as they pass."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import duckdb
from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.api import Stage
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.sql import explain_error, identifier, literal

_MARK = "pz cannot write"
_NESTED = {"list", "array", "map", "struct", "tuple", "union"}
_LONGEST_SHOWN = 100


class Rule(Frozen, kw_only=True):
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
        found = re.search(rf"{_MARK} (\d+) (.*)", text)
        if found is None:
            raise
        number, value = found.groups()
        name, reason = reasons[int(number)]
        raise _inexact(name, f"holds {value[:_LONGEST_SHOWN]}", reason) from None


def _inexact(name: str, what: str, reason: str) -> ConnectorError:
    return ConnectorError(
        Code.INEXACT,
        f"column '{name}' {what}, but {reason}",
        f"write it as text: CAST({identifier(name)} AS VARCHAR)",
    )


def _select(name: str, type_: DuckDBPyType, rules: Rules, reasons: list[tuple[str, str]]) -> str:
    """One item of the select list: the column, cast as the rules say, or an error for a misfit."""
    column = identifier(name)
    fault = _Check(name, type_, rules, reasons).fault_in(column, type_)
    casts = max((len(rule.casts) for rule in _rules_within(type_, rules)), default=0)
    if fault and type_.id in _NESTED:
        # CASE cannot return a fixed-size array, so a checked column is cast at least to lists.
        casts = max(casts, 1)
    written = column
    for step in range(casts):
        written = f"CAST({written} AS {_cast_type(type_, rules, step)})"
    if fault:
        written = f"CASE WHEN {fault} IS NULL THEN {written} ELSE error({fault}) END"
    return f"{written} AS {column}"


class _Check(Frozen):
    """Builds the SQL that finds what does not fit in one column."""

    name: str
    type: DuckDBPyType
    rules: Rules
    reasons: list[tuple[str, str]]
    """Gains a column's name and a reason for each test. An error refers to them by number."""

    def fault_in(self, value: str, part: DuckDBPyType, depth: int = 0) -> str | None:
        """SQL for an error's text, or NULL if the value fits. None if every value does."""
        if rule := self.rules(part):
            return self._fault_by_rule(value, rule)
        faults = []
        for number, (field, child) in enumerate(_children(part), 1):
            if part.id == "map":  # Its fields are `key` and `value`.
                fault = self._fault_in_items(f"map_{field}s({value})", child, depth)
            elif part.id in ("list", "array"):
                fault = self._fault_in_items(value, child, depth)
            elif part.id == "union":
                fault = self.fault_in(f"union_extract({value}, {literal(field)})", child, depth)
            else:
                fault = self.fault_in(f"struct_extract_at({value}, {number})", child, depth)
            if fault:
                faults.append(fault)
        return f"coalesce({', '.join(faults)})" if faults else None

    def _fault_by_rule(self, value: str, rule: Rule) -> str | None:
        if rule.misfit:
            number = len(self.reasons)
            self.reasons.append((self.name, rule.reason))
            return f"('{_MARK} {number} ' || {rule.misfit(value)})"
        if rule.reason:
            raise _inexact(self.name, f"has the type {self.type}", rule.reason)
        return None

    def _fault_in_items(self, items: str, type_: DuckDBPyType, depth: int) -> str | None:
        item = f"item{depth}"
        fault = self.fault_in(item, type_, depth + 1)
        return f"list_min(list_transform({items}, lambda {item}: {fault}))" if fault else None


def _children(type_: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    if type_.id not in _NESTED:
        return []
    listed = type_.children
    if type_.id == "union":
        _tag, *listed = listed
    return [(name, child) for name, child in listed if isinstance(child, DuckDBPyType)]


def _rules_within(type_: DuckDBPyType, rules: Rules) -> Iterator[Rule]:
    if rule := rules(type_):
        yield rule
    for _, child in _children(type_):
        yield from _rules_within(child, rules)


def _cast_type(type_: DuckDBPyType, rules: Rules, step: int) -> str:
    """The type, with each part as its rule has it at this step of its casts."""
    rule = rules(type_)
    if rule and rule.casts:
        return rule.casts[min(step, len(rule.casts) - 1)]
    parts = [(name, _cast_type(child, rules, step)) for name, child in _children(type_)]
    if not parts:
        return str(type_)
    if type_.id in ("list", "array"):
        [(_, item)] = parts
        return f"{item}[]"
    if type_.id in ("struct", "union"):
        listed = ", ".join(f"{identifier(name)} {part}" for name, part in parts)
    else:
        listed = ", ".join(part for _, part in parts)
    return f"{type_.id.upper()}({listed})"
