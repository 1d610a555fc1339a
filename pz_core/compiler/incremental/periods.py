"""Recognises SQL that takes a time's calendar period, or the start of one."""

import re
from typing import NamedTuple

from pz_core.parsing.trees import Tree, arguments, constant_text, walk

_YEAR = frozenset({"year"})
_MONTH = _YEAR | {"quarter", "month"}
_DAY = _MONTH | {"week", "day"}
_TRUNCATED = {
    "year": _YEAR,
    "quarter": _YEAR | {"quarter"},
    "month": _MONTH,
    "week": frozenset({"week"}),
    "day": _DAY,
    "hour": _DAY | {"hour"},
    "minute": _DAY | {"hour", "minute"},
}
"""The fields that are left of a time when it is cut to each unit."""
_EXTRACTED = {unit: frozenset({unit}) for unit in _TRUNCATED if unit != "week"}
_EXTRACTED["month"] = frozenset({"quarter", "month"})
_DIRECTIVES = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute"}
_TRUNCATING = ("date_trunc", "datetrunc", "time_bucket")


class PeriodTaken(NamedTuple):
    time: Tree
    fields: frozenset[str]


def period_taken(expression: Tree) -> PeriodTaken | None:
    """The time that the expression takes a period of, and the fields that it keeps."""
    if _cast_type(expression) == "date":
        return PeriodTaken(expression["child"], _DAY)
    name = expression.get("function_name")
    given = arguments(expression)
    if name == "date" and given:
        return PeriodTaken(given[0], _DAY)
    if name in _EXTRACTED and given:
        return PeriodTaken(given[0], _EXTRACTED[name])
    if len(given) != 2:
        return None
    if name in _TRUNCATING and (unit := _unit(given[0])):
        return PeriodTaken(given[1], _bucket(unit, _words(given[0])))
    if name in ("date_part", "datepart") and (unit := _unit(given[0])) in _EXTRACTED:
        return PeriodTaken(given[1], _EXTRACTED[unit])
    if name == "strftime":
        letters = re.findall("%([YmdHM])", constant_text(given[1]) or "")
        fields = [field for letter in letters for field in _EXTRACTED[_DIRECTIVES[letter]]]
        return PeriodTaken(given[0], frozenset(fields))
    return None


def period_begun(bound: Tree) -> frozenset[str] | None:
    """The fields of the period at whose start the bound always lies."""
    name = bound.get("function_name")
    given = arguments(bound)
    if bound["type"] == "OPERATOR_COALESCE":
        return period_begun(bound["children"][0])
    if name == "-" and len(given) == 2 and (fields := period_begun(given[0])):
        if "second" in _words(given[1]):
            return None
        step = _unit(given[1]) or "day"  # A number that is taken from a date counts days.
        return _after_step(fields, step)
    if name in (*_TRUNCATING, "date") or _cast_type(bound) == "date":
        taken = period_taken(bound)
        return _coarser(period_begun(taken.time), taken.fields) if taken else None
    return period_begun(bound["child"]) if _cast_type(bound) else None


def _after_step(fields: frozenset[str], unit: str) -> frozenset[str]:
    """The period that a bound still starts once `unit` is subtracted from it.

    A month's start minus a day is the start of a day.
    """
    step = _TRUNCATED[unit]
    if step <= fields:
        return fields
    return step if fields <= step else _DAY


def _coarser(inner: frozenset[str] | None, outer: frozenset[str]) -> frozenset[str]:
    return inner if inner and inner <= outer else outer


def _bucket(unit: str, words: str) -> frozenset[str]:
    """The fields that a bucket keeps. A size such as 15 minutes is a field of its own."""
    digits = re.search(r"\d+", words)
    count = int(digits[0]) if digits else 1
    if count <= 1:
        return _TRUNCATED[unit]
    own = frozenset([f"{count} {unit}"])
    fits_a_day = {"hour": 24, "minute": 24 * 60}.get(unit, 1) % count == 0
    return own | _DAY if fits_a_day else own


def _unit(expression: Tree) -> str | None:
    """The finest unit that a text such as 'day', or an interval, names."""
    words = _words(expression)
    return next((unit for unit in reversed(_TRUNCATED) if unit in words), None)


def _words(expression: Tree) -> str:
    words = (node.get("function_name") or constant_text(node) or "" for node in walk(expression))
    return " ".join(words).lower()


def _cast_type(expression: Tree) -> str | None:
    if expression.get("class") != "CAST":
        return None
    return str(expression["type_expr"].get("type_name")).lower()
