"""Jinja's tags with their places in the text, so that a template can be edited in place."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes

from pz_core.errors import Code, Location, ProjectError
from pz_core.frozen import Frozen

EXTENSIONS = ("jinja2.ext.do", "jinja2.ext.loopcontrols")
_SYNTAX = Environment(extensions=EXTENSIONS, keep_trailing_newline=True)


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Tag(Frozen, kw_only=True):
    """One `{{ ... }}` or `{% ... %}`."""

    is_output: bool
    start: int
    end: int
    line: int
    tokens: Sequence[Token]

    def text_at(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    @property
    def keyword(self) -> str:
        return "" if self.is_output else self.text_at(0)

    @property
    def words(self) -> str:
        """Its tokens with no space between them, as in "ifis_incremental()"."""
        return "".join(token.text for token in self.tokens)

    def closing(self, opening: int) -> int:
        """The index of the bracket that closes the one at `opening`."""
        depth = 0
        for index in range(opening, len(self.tokens)):
            if self.text_at(index) in ("(", "[", "{"):
                depth += 1
            elif self.text_at(index) in (")", "]", "}"):
                depth -= 1
            if depth == 0:
                return index
        return len(self.tokens) - 1


class Block(Frozen, kw_only=True):
    """As from `{% macro x() %}` to `{% endmacro %}`."""

    opening: Tag
    closing: Tag

    @property
    def name(self) -> str:
        return self.opening.text_at(1)


def tags_of(text: str) -> list[Tag]:
    tags = []
    position = 0
    tokens: list[Token] = []
    for line, kind, value in _SYNTAX.lex(text):
        # Jinja drops the white space beside a minus sign, so lengths alone would not add up.
        token = Token(kind, value.rstrip(), text.index(value, position))
        position = token.start + len(value)
        if kind in ("variable_begin", "block_begin"):
            opening, first_line, tokens = token, line, []
        elif kind in ("variable_end", "block_end"):
            is_output = kind == "variable_end"
            tags.append(
                Tag(
                    is_output=is_output,
                    start=opening.start,
                    end=token.end,
                    line=first_line,
                    tokens=tuple(tokens),
                )
            )
        elif kind != "whitespace":
            tokens.append(token)
    return tags


def blocks_of(text: str, file: str, keywords: Collection[str]) -> list[Block]:
    blocks = []
    opened: list[Tag] = []
    with refusing_bad_syntax(Location(file)):
        for tag in tags_of(text):
            if tag.keyword in keywords:
                opened.append(tag)
            elif opened and tag.keyword == f"end{opened[-1].keyword}":
                opening = opened.pop()
                if not opened:
                    blocks.append(Block(opening=opening, closing=tag))
        if opened:
            keyword = opened[-1].keyword
            raise TemplateSyntaxError(f"this {keyword} has no end{keyword}", opened[-1].line)
    return blocks


def parse(text: str, start: Location) -> nodes.Template:
    with refusing_bad_syntax(start):
        return _SYNTAX.parse(text)


@contextmanager
def refusing_bad_syntax(start: Location) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        place = Location(start.file, start.line + error.lineno - 1)
        message = f"this is not valid Jinja: {error.message}"
        hint = "correct it, so that `dbt parse` passes, and import again"
        raise ProjectError(place.problem(Code.TEMPLATE, message, hint)) from None


def own_names(tree: nodes.Node) -> set[str]:
    """The names that a template gives a value itself."""
    names = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    return names | {macro.name for macro in tree.find_all(nodes.Macro)}


def outside_names(tree: nodes.Node) -> set[str]:
    """The names that a template needs from its context."""
    jinjas_own = {"loop", "caller", "varargs", "kwargs", "range", "dict", "namespace"}
    jinjas_own |= {"joiner", "cycler"}
    return {name.name for name in tree.find_all(nodes.Name)} - own_names(tree) - jinjas_own


def removal(text: str, start: int, end: int) -> Edit:
    """Remove a part, and its line too if nothing else is on it."""
    line_start = text.rfind("\n", 0, start) + 1
    rest, newline, _ = text[end:].partition("\n")
    if text[line_start:start].strip() or rest.strip():
        return Edit(start, end, "")
    return Edit(line_start, end + len(rest) + len(newline), "")


def edited(text: str, edits: Sequence[Edit]) -> str:
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text
