"""Cuts a template into its SQL text and its tags."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from jinja2 import Environment

from pz_core.compiler.templates.sandbox import Sandbox
from pz_core.frozen import Frozen

BYTE_ORDER_MARK = "\ufeff"
_OPENING_TOKENS = {"variable_begin", "block_begin", "comment_begin", "raw_begin", "raw_end"}
_CLOSING_TOKENS = {"variable_end", "block_end", "comment_end", "raw_begin", "raw_end"}
# Each of these writes its text as it stands. Any other block may use its text as data.
_PLAIN_BLOCKS = {"if", "for", "with"}
_OTHER_BLOCKS = {"macro", "call", "filter", "block", "autoescape"}


class Kind(Enum):
    TEXT = auto()
    TRIMMED = auto()
    """The white space that a tag removes with its `-`."""
    VALUE = auto()
    """`{{ ... }}`, and anything else that counts as one whole and is never edited."""
    COMMENT = auto()
    OPENING = auto()
    BRANCH = auto()
    CLOSING = auto()


class Piece(Frozen, kw_only=True):
    kind: Kind
    start: int
    stop: int
    jinja: str
    """A template that does the same, whatever is put on either side of it."""
    holds_data: bool = False
    """It opens a block whose text need not be SQL."""


def cut(source: str) -> list[Piece]:
    """Raises Jinja's `TemplateSyntaxError` for a template that pz cannot parse."""
    pieces = []
    start = 0
    if source.startswith(BYTE_ORDER_MARK):
        start = len(BYTE_ORDER_MARK)
        pieces.append(Piece(kind=Kind.COMMENT, start=0, stop=start, jinja=""))
    sandbox = Sandbox(lookup=lambda _: None, to_sql=str)
    sandbox.parse(source[start:])
    pieces += _lex(sandbox, source, start)
    for opening in [piece for piece in pieces if piece.holds_data]:
        pieces = join(pieces, source, opening.start, opening.stop)
    return pieces


def block_ends(pieces: list[Piece]) -> dict[int, int]:
    """For the index of each opening tag, that of its closing tag."""
    ends = {}
    open_blocks = []
    for index, piece in enumerate(pieces):
        if piece.kind is Kind.OPENING:
            open_blocks.append(index)
        elif piece.kind is Kind.CLOSING:
            ends[open_blocks.pop()] = index
    return ends


def join(pieces: list[Piece], source: str, start: int, stop: int) -> list[Piece]:
    """Make one value of a stretch of the source, and of each block that has a tag within it."""
    pieces = _split_text(_split_text(pieces, source, start), source, stop)
    within = [i for i, piece in enumerate(pieces) if piece.start < stop and start < piece.stop]
    first, last = within[0], within[-1]
    for opening, closing in block_ends(pieces).items():  # Inner blocks come first.
        if any(first <= tag <= last for tag in _own_tags(pieces, opening, closing)):
            first, last = min(first, opening), max(last, closing)
    joined = Piece(
        kind=Kind.VALUE,
        start=pieces[first].start,
        stop=pieces[last].stop,
        jinja="".join(piece.jinja for piece in pieces[first : last + 1]),
    )
    return [*pieces[:first], joined, *pieces[last + 1 :]]


def _own_tags(pieces: list[Piece], opening: int, closing: int) -> Iterator[int]:
    """A block's tags, without those of the blocks within it."""
    yield opening
    depth = 0
    for index in range(opening + 1, closing):
        kind = pieces[index].kind
        if kind is Kind.OPENING:
            depth += 1
        elif kind is Kind.CLOSING:
            depth -= 1
        elif kind is Kind.BRANCH and depth == 0:
            yield index
    yield closing


def _split_text(pieces: list[Piece], source: str, at: int) -> list[Piece]:
    for index, piece in enumerate(pieces):
        if piece.kind is Kind.TEXT and piece.start < at < piece.stop:
            halves = [_text(source, piece.start, at), _text(source, at, piece.stop)]
            return [*pieces[:index], *halves, *pieces[index + 1 :]]
    return pieces


def _lex(environment: Environment, source: str, position: int) -> Iterator[Piece]:
    tag_start = position
    words: list[str] = []
    for _, token, text in environment.lex(source[position:]):
        start = source.index(text, position)
        if start > position:  # Jinja leaves out what `{%-` trims.
            yield Piece(kind=Kind.TRIMMED, start=position, stop=start, jinja="")
        position = start + len(text)
        if token == "data" and text:
            yield _text(source, start, position)
        if token in _OPENING_TOKENS:
            tag_start, words = start, []
        elif token in ("name", "operator"):
            words.append(text)
        if token in _CLOSING_TOKENS:
            tag_stop = start + len(text.rstrip())  # It includes what `-%}` trims.
            tag = Piece(
                kind=Kind.VALUE, start=tag_start, stop=tag_stop, jinja=source[tag_start:tag_stop]
            )
            yield _classified(tag, token, words)
            if position > tag_stop:
                yield Piece(kind=Kind.TRIMMED, start=tag_stop, stop=position, jinja="")


def _text(source: str, start: int, stop: int) -> Piece:
    jinja = "{% raw %}" + source[start:stop] + "{% endraw %}"
    return Piece(kind=Kind.TEXT, start=start, stop=stop, jinja=jinja)


def _classified(tag: Piece, last_token: str, words: list[str]) -> Piece:
    """`words` are the names and operators in the tag."""
    if last_token == "comment_end":
        return replace(tag, kind=Kind.COMMENT)
    # All text is made raw anyway, so these two are left with nothing to do.
    if last_token == "raw_begin":
        return replace(tag, kind=Kind.OPENING, jinja="")
    if last_token == "raw_end":
        return replace(tag, kind=Kind.CLOSING, jinja="")
    if last_token == "variable_end":
        return tag
    if words[0] in ("elif", "else"):
        return replace(tag, kind=Kind.BRANCH)
    if words[0].startswith("end"):
        return replace(tag, kind=Kind.CLOSING)
    if _opens_data(words):
        return replace(tag, kind=Kind.OPENING, holds_data=True)
    if words[0] in _PLAIN_BLOCKS:
        return replace(tag, kind=Kind.OPENING)
    return tag


def _opens_data(words: list[str]) -> bool:
    if words[0] == "set":
        # In `{% set x | indent(width=2) %}`, the equals sign assigns nothing.
        return next((word for word in words if word in ("=", "|")), None) != "="
    if words[0] == "for":
        return "recursive" in words
    return words[0] in _OTHER_BLOCKS
