"""Decides what kind of cell holds a value exactly."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_FIRST_DAY = "1900-03-01"  # Excel counts a 29 February 1900, so earlier days are off by one.
_TO_THE_MILLISECOND = re.compile(r"(\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(\.\d{1,3})?)?)(?:\+00)?")


class Number(NamedTuple):
    value: float
    shown_as: str | None = None
    """An Excel number format."""


class Kind(NamedTuple):
    """How a type's values, given as text, become cells. A result of text is a fallback."""

    convert: Callable[[str], Number | bool | str]
    fallback: str = ""
    """What a notice calls the values that stay text."""


def _double(text: str) -> Number | str:
    value = float(text)
    return Number(value) if value == 0 or 1e-307 <= abs(value) < 1e308 else text


def _decimal(text: str) -> Number | str:
    significant_digits = text.replace(".", "").strip("-0")
    if len(significant_digits) > 15:
        return text
    value = float(text)
    # A cell is a double, so 1e30 is shown right, and yet is read back as another integer.
    # Decimal(value) would set a flag in the thread's decimal context.
    if abs(value) < 2**53 or Decimal.from_float(value) == Decimal(text):
        return Number(value)
    return text


def _moment(text: str) -> Number | str:
    found = _TO_THE_MILLISECOND.fullmatch(text)
    if not found or text < _FIRST_DAY:
        return re.sub(r" (?=\d\d:)", "T", text)
    moment, fraction = found.groups()
    days = (datetime.fromisoformat(moment) - _EPOCH) / timedelta(days=1)
    if fraction:
        return Number(days, "yyyy-mm-dd hh:mm:ss.000")
    if " " in text:
        return Number(days, "yyyy-mm-dd hh:mm:ss")
    return Number(days, "yyyy-mm-dd")


def kind_of(type_: str) -> Kind | None:
    """None for the types that are always text."""
    if type_ == "BOOLEAN":
        return Kind(lambda text: text == "true")
    if type_ in ("FLOAT", "DOUBLE"):
        return Kind(_double, "numbers outside Excel's range")
    if re.fullmatch(r"U?((TINY|SMALL|BIG|HUGE)INT|INTEGER)|BIGNUM|DECIMAL\(\d+,\d+\)", type_):
        return Kind(_decimal, "numbers beyond Excel's 15 digits")
    if re.fullmatch(r"DATE|TIMESTAMP[\w ]*", type_):
        return Kind(_moment, "dates outside 1900-03-01 to 9999-12-31 or finer than a millisecond")
    return None
