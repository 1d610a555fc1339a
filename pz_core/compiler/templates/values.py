"""How template values become SQL text."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import duckdb
from jinja2 import Undefined

from pz_core.errors import Location
from pz_core.parsing.query import MappedText
from pz_core.sql import literal

RAW_HINT = "if these braces are SQL, wrap them in {% raw %} ... {% endraw %}"

# NUL cannot occur in a project's files or values, so it is free to delimit our marks.
_MARK = re.compile("\0(?:([0-9]+)|<([^\0]*)\0>|empty)\0")
_EMPTY_MARK = "\0empty\0"
_NEGATIVE = re.compile(r"-[0-9.][0-9.eE+-]*")


class Generated(str):
    """SQL that pz made, such as a relation's name."""


class Substituted(str):
    """A var's text: its quotes are doubled if it lands inside a string literal."""


class Private(str):
    """Text made from an environment variable: masked wherever SQL is shown."""

    secrets: set[str]
    """The render's secrets, which every text that is made from this one joins."""

    def derive(self, text: str) -> "Private":
        derived = Private(text)
        derived.secrets = self.secrets
        self.secrets.add(text)
        return derived

    def __getitem__(self, key: Any) -> "Private":
        return self.derive(super().__getitem__(key))


class PrivateSubstituted(Private, Substituted):
    """An environment variable's own text."""


class Captured(str):
    """A macro's or a block's output. It reads as plain text, and is quoted where it lands."""

    marked: str

    @classmethod
    def of(cls, marked: str) -> "Captured":
        captured = cls(resolve_marks(marked, Location("")).text)
        captured.marked = marked
        return captured


class NotSql(Exception):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class EmptyInText(NotSql):
    def __init__(self, line: int | None = None) -> None:
        message = "an empty value stands in a text, where it would be spelt NULL or None"
        hint = (
            "give the var a value, as in label: '' for the empty text; "
            "or write {{ var('label') | literal }} with no quotes, to get a real NULL"
        )
        super().__init__(message, hint)
        self.line = line


def require_values(values: Iterable[Any]) -> None:
    """For those that are about to become part of a text."""
    if any(value is None for value in values):
        raise EmptyInText


def map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """A deep copy of `value` with each string converted."""
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, list | tuple):
        return [map_strings(item, convert) for item in value]
    if isinstance(value, dict):
        return {map_strings(k, convert): map_strings(v, convert) for k, v in value.items()}
    return value


def require_defined(value: Any) -> Any:
    """Jinja lets an undefined name pass as an argument or an item; we do not."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            require_defined(item)
    return value


def as_sql(value: Any) -> str:
    """The text of one `{{ ... }}`."""
    require_defined(value)
    if isinstance(value, tuple):
        raise NotSql("{{ ... }} holds several values", RAW_HINT)
    if not isinstance(value, str | int | float | list | dict | None):
        raise NotSql(
            f"a {type(value).__name__} cannot be written into SQL",
            "call it with (...), or pass it through `| list` or `| join(', ')`",
        )
    if isinstance(value, Captured):
        return value.marked
    if value is None:
        return _EMPTY_MARK
    text = value if isinstance(value, str) else literal(value)
    quotable = isinstance(value, Substituted | list | dict) and ("'" in text or "\\" in text)
    return f"\0<{text}\0>\0" if quotable or _NEGATIVE.fullmatch(text) else text


def line_mark(line: int) -> str:
    return f"\0{line}\0"


def resolve_marks(output: str, start: Location) -> MappedText:
    """Turn line marks into a map, and quote each value that landed in a string literal."""
    parts: list[str] = []
    marks = [(0, start)]
    length = position = settled = 0
    recent = ""  # The last tokens of parts[:settled]: reading all again would take quadratic time.
    for match in _MARK.finditer(output):
        parts.append(output[position : match.start()])
        length += len(parts[-1])
        position = match.end()
        if match[1]:
            marks.append((length, Location(start.file, int(match[1]))))
        else:
            recent = _last_tokens(recent + "".join(parts[settled:]))
            settled = len(parts)
            if match[2] is None and _is_within_quotes(recent):
                raise EmptyInText(marks[-1][1].line)
            parts.append("NULL" if match[2] is None else _quoted_after(recent, match[2]))
            length += len(parts[-1])
    return MappedText("".join(parts) + output[position:], tuple(marks))


def _last_tokens(text: str) -> str:
    tokens = duckdb.tokenize(text + "x")
    return text.encode()[tokens[-3][0] :].decode() if len(tokens) > 3 else text


def _is_within_quotes(before: str) -> bool:
    probe = before + "x"
    start, kind = duckdb.tokenize(probe)[-1]
    return kind == duckdb.token_type.string_const or probe.encode()[start:].startswith(b'"')


def _quoted_after(before: str, value: str) -> str:
    probe = before + "x"
    start, kind = duckdb.tokenize(probe)[-1]
    opening = probe.encode()[start : start + 2].lower()
    if kind != duckdb.token_type.string_const or opening.startswith(b"$"):
        # After a minus, a negative number would open a comment.
        return f" {value}" if before.endswith("-") and _NEGATIVE.fullmatch(value) else value
    if opening == b"e'":
        value = value.replace("\\", "\\\\")
    return value.replace("'", "''")
