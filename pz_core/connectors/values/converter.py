"""One way of reading a column's text as a type."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pz_core.sql import literal

# Stand-ins within a reading's SQL. Braces would clash with those of regular expressions.
TEXT = "\0text\0"
VALUE = "\0value\0"

_OPENING = re.compile(r"[-.,\d]|(true|false|nan|inf|infinity)$|[a-z]{3,9} \d", re.I)

PRINTS_BACK = f"{VALUE}::VARCHAR = {TEXT}"


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """What is known of how an input writes its values. None means that it is detected."""

    decimal_separator: str | None = None
    thousands_separator: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    point_may_group: bool = False
    """The input looks continental, so 1.234 may be a whole number."""


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """If every value matches `pattern`, the column could mean something else."""

    pattern: str
    reason: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class Reading:
    type: str
    pattern: str = "(?s:.*)"
    """Every text that fits matches this, so most readings are ruled out with no query."""
    value: str
    """SQL for the value of TEXT, or NULL."""
    exact: str = "true"
    """SQL that says whether VALUE is all of TEXT."""
    doubt: Doubt | None = None
    notice: str | None = None

    def may_fit(self, texts: Iterable[str]) -> bool:
        return all_match(self.pattern, texts)

    def value_of(self, text: str) -> str:
        return self.value.replace(TEXT, text)

    def fits(self, text: str, value: str | None = None) -> str:
        """SQL that is true or false for a text that is not NULL."""
        value = value or f"({self.value_of(text)})"
        exact = self.exact.replace(TEXT, text).replace(VALUE, value)
        return f"({value} IS NOT NULL AND ({exact}))"


def is_wording(text: str) -> bool:
    """Whether no reading that is merely tried could fit, which spares compiling their patterns."""
    return _OPENING.match(text) is None


def all_match(pattern: str, texts: Iterable[str]) -> bool:
    return all(map(re.compile(pattern, re.ASCII).fullmatch, texts))


def matches(pattern: str, text: str = TEXT) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def cast(type_: str, text: str = TEXT) -> str:
    return f"TRY_CAST({text} AS {type_})"
