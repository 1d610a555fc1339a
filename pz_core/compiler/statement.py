"""Cuts a rendered file down to its one query."""

from itertools import pairwise

from pz_core.errors import Code, ProjectError
from pz_core.parsing.query import MappedText, Token, tokenize

SINK_MARK = "__pz_sink__"
"""What `sink()` renders as."""


def extract_query(rendered: MappedText, sinks: int) -> tuple[MappedText, int]:
    """The query without `INSERT INTO ...` and a final `;`, and where its first word is."""
    # A no-break space is a token, with no text once it is stripped.
    tokens = [token for token in tokenize(rendered.text) if token.text and not token.is_comment]
    prefix = _prefix_length(tokens)
    _require_sinks_in_prefix(rendered, tokens[:prefix], sinks)
    words = tokens[prefix:]
    end = len(rendered.text)
    while words and words[-1].text == ";":
        end = words.pop().start
    if not words:
        place = rendered.locate(tokens[0].start if tokens else 0)
        raise ProjectError(place.problem(Code.BAD_SQL, "there is no query", "write a SELECT"))
    for token, following in pairwise(words):
        if token.text == ";":
            raise ProjectError(
                rendered.locate(following.start).problem(
                    Code.BAD_SQL,
                    "a second statement starts here",
                    "keep one query a file: move the other to its own pipeline, and ref() it",
                )
            )
    comments = _leading_comments(rendered, tokens[0])
    end = len(rendered.text[:end].rstrip())
    return comments + rendered.slice(words[0].start, end), len(comments.text)


def _leading_comments(rendered: MappedText, first_token: Token) -> MappedText:
    before = rendered.text[: first_token.start]
    indent = len(before) - len(before.lstrip())
    return rendered.slice(0, len(before)).slice(indent, len(before))


def _prefix_length(tokens: list[Token]) -> int:
    """How many tokens `INSERT INTO sink` or `INSERT INTO [sink, ...]` takes; else 0."""
    words = [token.text.lower() for token in tokens]
    if words[:3] == ["insert", "into", SINK_MARK]:
        return 3
    if words[:4] != ["insert", "into", "[", SINK_MARK]:
        return 0
    end = 4
    while words[end : end + 2] == [",", SINK_MARK]:
        end += 2
    if words[end : end + 1] == ["]"]:
        return end + 1
    if words[end : end + 2] == [",", "]"]:
        return end + 2
    return 0


def _require_sinks_in_prefix(rendered: MappedText, prefix: list[Token], sinks: int) -> None:
    placed = {token.start for token in prefix if token.text == SINK_MARK}
    stray = rendered.text.find(SINK_MARK)
    while stray in placed:
        stray = rendered.text.find(SINK_MARK, stray + 1)
    if stray == -1 and len(placed) == sinks:
        return
    raise ProjectError(
        rendered.locate(max(stray, 0)).problem(
            Code.MISPLACED_SINK,
            "sink() may stand only in the INSERT INTO that opens the file",
            "begin with INSERT INTO {{ sink(...) }}, or INSERT INTO [ {{ sink(...) }}, "
            "{{ sink(...) }} ] for several; to comment one out, use {# ... #}",
        )
    )
