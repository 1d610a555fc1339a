"""Finds the stretches of a template that sqlfluff would misread, or that a fix would damage."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from pz_core.compiler.statement import SINK_MARK
from pz_core.linting.pieces import Kind
from pz_core.linting.trace import Step
from pz_core.parsing.query import Token, tokenize

Stretch = tuple[int, int]
# sqlfluff takes each of these for two tokens, and puts a space between them.
_MISREAD_TOKEN = re.compile(r"\^@|[nN]'")
# DuckDB parses these functions as names, so with no alias a column is named by their spelling.
_BARE_FUNCTION = re.compile(
    r"current_(catalog|date|role|schema|time|timestamp|user)|localtime(stamp)?|(session_)?user",
    re.I,
)


def protected_stretches(steps: list[Step]) -> set[Stretch]:
    """Each as its start and stop in the source."""
    starts = [0, *accumulate(len(step.sql) for step in steps)]
    tokens = [token for token in tokenize("".join(step.sql for step in steps)) if token.text]
    words = [token for token in tokens if not token.is_comment]
    in_sql = [*_sink_list(words), *_misread(words), *_divided(tokens, steps, starts)]
    return {_in_source(stretch, steps, starts) for stretch in in_sql}


def _sink_list(words: list[Token]) -> Iterator[Stretch]:
    """The brackets after INSERT INTO, which no dialect has."""
    if [word.text for word in words[2:4]] == ["[", SINK_MARK]:
        closing = next(word for word in words if word.text == "]")
        yield words[2].start, closing.start + 1


def _misread(words: list[Token]) -> Iterator[Stretch]:
    for index, word in enumerate(words):
        before = [each.text.lower() for each in words[max(index - 2, 0) : index]]
        # sqlfluff takes it for a keyword, but a column with no alias is named by its spelling.
        is_extracted_field = before == ["extract", "("]
        if (
            is_extracted_field
            or _BARE_FUNCTION.fullmatch(word.text)
            or _MISREAD_TOKEN.match(word.text)
        ):
            yield word.start, word.start + len(word.text)


def _divided(tokens: list[Token], steps: list[Step], starts: list[int]) -> Iterator[Stretch]:
    """Each token with a tag inside that writes nothing, as in `'a{% if b %}c{% endif %}'`.

    sqlfluff may indent such a tag, though it stands in a text, a name or a comment.
    """
    silent = [start for step, start in zip(steps, starts, strict=False) if not step.sql]
    for token in tokens:
        stop = token.start + len(token.text)
        if bisect_right(silent, token.start) < bisect_left(silent, stop):
            yield token.start, stop


def _in_source(stretch: Stretch, steps: list[Step], starts: list[int]) -> Stretch:
    start, stop = stretch
    edges = []
    for index in range(bisect_right(starts, start) - 1, bisect_left(starts, stop)):
        piece = steps[index].piece
        if piece.kind is Kind.TEXT:
            shift = piece.start - starts[index]
            edges += [max(start + shift, piece.start), min(stop + shift, piece.stop)]
        else:
            edges += [piece.start, piece.stop]
    return min(edges), max(edges)
