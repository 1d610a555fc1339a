"""Compiled SQL that can trace any position back to the user's file and line."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

import duckdb

from pz_core.errors import Location
from pz_core.frozen import Frozen

# Captures the variable's name, or nothing if the argument is no string literal.
_GETVARIABLE = re.compile(r"getvariable\((?='([^']*)|)")


class Token(NamedTuple):
    start: int
    text: str
    is_comment: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokenize(sql: str) -> list[Token]:
    """DuckDB's own tokens, with offsets in characters."""
    encoded = sql.encode()
    found = duckdb.tokenize(sql)
    ends = [start for start, _ in found[1:]] + [len(encoded)]
    tokens = []
    offset = found[0][0] if found else 0
    for (start, kind), end in zip(found, ends, strict=False):
        text = encoded[start:end].decode(errors="ignore")
        tokens.append(Token(offset, text.rstrip(), kind == duckdb.token_type.comment))
        offset += len(text)
    return tokens


class MappedText(Frozen):
    """Text in which each stretch knows the line that it was written on."""

    text: str
    marks: tuple[tuple[int, Location], ...]

    @classmethod
    def at(cls, location: Location, text: str) -> "MappedText":
        return cls(text, ((0, location),))

    def locate(self, offset: int) -> Location:
        index = bisect_right(self.marks, offset, key=lambda mark: mark[0])
        return self.marks[max(index - 1, 0)][1]

    def slice(self, start: int, end: int) -> "MappedText":
        inner = ((offset - start, place) for offset, place in self.marks if start < offset < end)
        return MappedText(self.text[start:end], ((0, self.locate(start)), *inner))

    def wrap(self, before: str, after: str) -> "MappedText":
        marks = tuple((offset + len(before) if offset else 0, at) for offset, at in self.marks)
        return MappedText(before + self.text + after, marks)

    def __add__(self, other: "MappedText") -> "MappedText":
        moved = tuple((offset + len(self.text), place) for offset, place in other.marks)
        return MappedText(self.text + other.text, self.marks + moved)


@dataclass(frozen=True, kw_only=True, repr=False)
class Query:
    sql: str
    """What runs. It may hold secrets."""
    shown: str
    """The same with secrets masked: the only form that may be shown or stored."""
    written: MappedText
    """The same query in the user's own words."""
    start: Location

    @classmethod
    def generated(cls, location: Location, sql: str) -> "Query":
        return cls(sql=sql, shown=sql, written=MappedText.at(location, sql), start=location)

    @property
    def has_secrets(self) -> bool:
        return self.shown != self.sql

    @cached_property
    def variables(self) -> frozenset[str]:
        """The DuckDB variables that it may read, with '' for one whose name it computes.

        They are found in the text, since the parse tree misses those in a string that is given to
        `query()`, and a PIVOT without IN has no tree.
        """
        return frozenset(_GETVARIABLE.findall(self.sql))

    def locate_error(self, byte_offset: int | None, starts_at: int, message: str) -> Location:
        """The user's line for an error in a statement that has `sql` at the byte `starts_at`."""
        if byte_offset is None:
            return self._locate_quoted_name(message)
        offset = len(self.sql.encode()[: max(byte_offset - starts_at, 0)].decode(errors="ignore"))
        if self.sql != self.written.text:
            offset = _align(self.sql, offset, self.written.text)
        return self.written.locate(offset)

    def _locate_quoted_name(self, message: str) -> Location:
        """Find the name that an error with no position quotes, or else the query's start."""
        quoted = re.search('"([^"]+)"', message)
        return self.locate_word(quoted[1]) if quoted else self.start

    def locate_word(self, name: str) -> Location:
        """Its first use, or else the query's start."""
        word = next((word for word in _words(self.written.text) if word.text == name.lower()), None)
        return self.start if word is None else self.written.locate(word.start)

    def __repr__(self) -> str:
        return f"Query({self.shown!r})"


def _align(rewritten: str, offset: int, written: str) -> int:
    """The place in `written` that matches `offset` in DuckDB's rendering of it."""
    ours = _words(rewritten)
    theirs = _words(written)
    target = next((i for i, token in enumerate(ours) if token.start >= offset), len(ours) - 1)
    matcher = SequenceMatcher(
        None, [t.text for t in ours], [t.text for t in theirs], autojunk=len(ours) > 5000
    )
    matches = {a + i: b + i for a, b, size in matcher.get_matching_blocks() for i in range(size)}
    if not matches:
        return theirs[0].start
    if target not in matches:
        # Lean ahead, since a rendering puts words such as CAST before the user's own.
        ahead = target + 0.6
        target = min(matches, key=lambda index: abs(index - ahead))
    return theirs[matches[target]].start


def _words(sql: str) -> list[Token]:
    return [
        token._replace(text=token.text.strip('"').lower())
        for token in tokenize(sql)
        if not token.is_comment and token.text not in ("(", ")")
    ]
