"""Marks in a template's output, for what can be settled only once all of the output is known.

A line mark says which line of the file the text after it comes from. A value's mark lets it be
quoted if it turns out to stand inside a string literal.
"""

import re

import duckdb

from pz_core.compiler.templates.errors import EmptyInText
from pz_core.errors import Location
from pz_core.parsing.query import MappedText

# NUL cannot occur in a project's files or values, so it is free to delimit the marks.
_MARK = re.compile("\0(?:(?P<line>[0-9]+)|<(?P<value>[^\0]*)\0>|empty)\0")
EMPTY_MARK = "\0empty\0"
NEGATIVE_NUMBER = re.compile(r"-[0-9.][0-9.eE+-]*")
# Put after unfinished SQL, it becomes part of the token that a value would land in.
_PROBE = "x"


def line_mark(line: int) -> str:
    return f"\0{line}\0"


def value_mark(text: str) -> str:
    return f"\0<{text}\0>\0"


def with_line_marks(text: str, first_line: int) -> str:
    lines = enumerate(text.split("\n"), first_line)
    return "\n".join(line_mark(number) + line for number, line in lines)


def resolve_marks(output: str, start: Location) -> MappedText:
    """Turn line marks into a map, and quote each value that landed in a string literal."""
    sql = _GrowingSql()
    location = start
    locations = [(0, start)]
    resolved_up_to = 0
    for mark in _MARK.finditer(output):
        sql.append(output[resolved_up_to : mark.start()])
        resolved_up_to = mark.end()
        if mark["line"] is not None:
            if (line := int(mark["line"])) != location.line:  # Fewer objects make a smaller cache.
                location = Location(start.file, line)
            locations.append((sql.length, location))
        elif mark["value"] is not None:
            sql.append(_escaped_to_follow(sql.last_tokens(), mark["value"]))
        elif _ends_within_quotes(sql.last_tokens()):
            raise EmptyInText(location.line)
        else:
            sql.append("NULL")
    sql.append(output[resolved_up_to:])
    return MappedText("".join(sql.parts), tuple(locations))


class _GrowingSql:
    """Remembers its last tokens, since tokenizing it all for each value takes quadratic time."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self._tail = ""
        self._tokenized_parts = 0

    def append(self, text: str) -> None:
        self.parts.append(text)
        self.length += len(text)

    def last_tokens(self) -> str:
        self._tail += "".join(self.parts[self._tokenized_parts :])
        self._tokenized_parts = len(self.parts)
        tokens = duckdb.tokenize(self._tail + _PROBE)
        if len(tokens) > 3:
            third_last_byte, _ = tokens[-3]
            self._tail = self._tail.encode()[third_last_byte:].decode()
        return self._tail


def _open_token(sql: str) -> tuple[bytes, bool]:
    """The token that text after `sql` would land in, and whether it is a string literal."""
    probed = sql + _PROBE
    start, kind = duckdb.tokenize(probed)[-1]
    return probed.encode()[start:], kind == duckdb.token_type.string_const


def _ends_within_quotes(sql: str) -> bool:
    token, is_string = _open_token(sql)
    return is_string or token.startswith(b'"')


def _escaped_to_follow(sql: str, value: str) -> str:
    token, is_string = _open_token(sql)
    if is_string and not token.startswith(b"$"):
        if token.startswith((b"e'", b"E'")):
            value = value.replace("\\", "\\\\")
        return value.replace("'", "''")
    if sql.endswith("-") and NEGATIVE_NUMBER.fullmatch(value):
        return f" {value}"  # Two minus signs would open a comment.
    return value
