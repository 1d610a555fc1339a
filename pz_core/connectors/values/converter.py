"""One way of turning a column's text into a type: SQL for the value, and SQL that checks it."""

import re
from collections.abc import Iterable

from pz_core.frozen import Frozen
from pz_core.sql import literal

# Stand-ins within a converter's SQL. Braces would clash with those of regular expressions.
TEXT = "\0text\0"
VALUE = "\0value\0"

_START_OF_A_VALUE = re.compile(r"[-.,\d]|(true|false|nan|inf|infinity)$|[a-z]{3,9} \d", re.I)

PRINTS_BACK = f"{VALUE}::VARCHAR = {TEXT}"
"""SQL that says whether the value is printed as the very text that it came from."""


class Spelling(Frozen, kw_only=True):
    """What is known of how an input writes its values. None means that it is detected."""

    decimal_separator: str | None = None
    thousands_separator: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    point_may_group: bool = False
    """The input looks continental, so 1.234 may be a whole number."""


class Doubt(Frozen, kw_only=True):
    """If every value matches `pattern`, the column could mean something else."""

    pattern: str
    reason: str
    hint: str


class Converter(Frozen, kw_only=True):
    type: str
    pattern: str = "(?s:.*)"
    """Every text that fits matches this, so most converters are ruled out with no query."""
    value: str
    """SQL for the value of TEXT, or NULL."""
    exact: str = "true"
    """SQL that says whether VALUE has lost nothing of TEXT."""
    surely: str | None = None
    """SQL for a quicker test, which most texts pass, and only those that are exact."""
    doubt: Doubt | None = None
    notice: str | None = None
    """What users are told was detected, as in "dates written as %d.%m.%Y"."""
    plain_text: str = TEXT
    """For a number: SQL for TEXT with a decimal point and no thousands separator."""

    def may_fit(self, texts: Iterable[str]) -> bool:
        return all_match(self.pattern, texts)

    def value_of(self, text: str) -> str:
        return self.value.replace(TEXT, text)

    def fits(self, text: str, value: str | None = None) -> str:
        """SQL that says whether a text, which is not NULL, is converted exactly."""
        value = value or f"({self.value_of(text)})"
        exact = f"if({self.surely}, true, {self.exact})" if self.surely else self.exact
        exact = exact.replace(TEXT, text).replace(VALUE, value)
        return f"({value} IS NOT NULL AND ({exact}))"


def is_prose(text: str) -> bool:
    """Whether a text begins like no number, date or boolean.

    This rules out every inferred converter, without the time that compiling their patterns takes.
    """
    return _START_OF_A_VALUE.match(text) is None


def all_match(pattern: str, texts: Iterable[str]) -> bool:
    return all(map(re.compile(pattern, re.ASCII).fullmatch, texts))


def matches(pattern: str, text: str = TEXT) -> str:
    """SQL that says whether all of `text` matches the pattern."""
    return f"regexp_full_match({text}, {literal(pattern)})"


def cast(type_: str, text: str = TEXT) -> str:
    return f"TRY_CAST({text} AS {type_})"
