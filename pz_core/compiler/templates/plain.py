"""Reads a template that is only text, comments and calls with constants, as most are.

Importing Jinja and parsing with it cost more than all the rest of a small compile. Whatever is not
plainly of this kind, mistakes included, is left to Jinja.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from pz_core.compiler.templates.calls import CALLS
from pz_core.compiler.templates.marks import line_mark, with_line_marks

T = TypeVar("T")
Tokens = deque[str]

_OPENING = re.compile(r"\{[{%#]")
_COMMENT = re.compile(r"\{#(?P<words>.*?)#\}", re.DOTALL)
_STRING = r"""'[^'\\\n]*'|"[^"\\\n]*\""""
_CALL = re.compile(
    r"\{\{\s*(?P<name>\w+)\((?P<arguments>(?:" + _STRING + r"|[\w\s,:=\[\]{}])*)\)\s*\}\}", re.ASCII
)
_TOKEN = re.compile(_STRING + r"|\w+|\S")
_NUMBER = re.compile("0|[1-9][0-9]{0,17}")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "none": None, "None": None}
_TRIMS_SPACE = ("-", "+")


class _NotPlain(Exception):
    pass


class _Text(NamedTuple):
    line: int
    text: str


class _Call(NamedTuple):
    line: int
    name: str
    arguments: list[Any]
    options: dict[str, Any]


class PlainTemplate(NamedTuple):
    parts: list[_Text | _Call]
    file: str
    lookup: Callable[[str], Any]
    to_sql: Callable[[Any], str]

    def generate(self) -> Iterator[str]:
        for part in self.parts:
            if isinstance(part, _Text):
                yield with_line_marks(part.text, part.line)
            else:
                function = self.lookup(part.name)
                result = function(*part.arguments, **part.options, _at=(self.file, part.line))
                yield line_mark(part.line) + self.to_sql(result)


def plain_parts(source: str, first_line: int) -> list[_Text | _Call] | None:
    """The template's texts and calls, or None if it needs Jinja."""
    if "\r" in source:  # Jinja changes such line ends.
        return None
    try:
        return list(_parts(source, first_line))
    except _NotPlain:
        return None


def _parts(source: str, line: int) -> Iterator[_Text | _Call]:
    start = 0
    while opening := _OPENING.search(source, start):
        if text := source[start : opening.start()]:
            yield _Text(line, text)
            line += text.count("\n")
        if tag := _CALL.match(source, opening.start()):
            yield _call(tag, line + source.count("\n", tag.start(), tag.start("name")))
        else:
            tag = _comment(source, opening.start())
        line += tag[0].count("\n")
        start = tag.end()
    if text := source[start:]:
        yield _Text(line, text)


def _comment(source: str, start: int) -> re.Match[str]:
    tag = _COMMENT.match(source, start)
    if tag is None or tag["words"].startswith(_TRIMS_SPACE) or tag["words"].endswith(_TRIMS_SPACE):
        raise _NotPlain
    return tag


def _call(tag: re.Match[str], line: int) -> _Call:
    name, written = tag["name"], tag["arguments"]
    if name not in CALLS or (name == "sink" and "\n" in written):
        raise _NotPlain
    call = _Call(line, name, [], {})
    for label, value in _items(deque([*_TOKEN.findall(written), ")"]), ")", _argument):
        if label is None and not call.options:
            call.arguments.append(value)
        elif label is not None and label not in ("_at", *call.options):
            call.options[label] = value
        else:
            raise _NotPlain
    return call


def _items(tokens: Tokens, closing: str, read_item: Callable[[Tokens], T]) -> list[T]:
    items = []
    while tokens[0] != closing:
        items.append(read_item(tokens))
        if tokens[0] == ",":
            tokens.popleft()
        elif tokens[0] != closing:
            raise _NotPlain
    tokens.popleft()
    return items


def _argument(tokens: Tokens) -> tuple[str | None, Any]:
    """With its label, if it is an option."""
    if tokens[0].isidentifier() and tokens[1] in (":", "="):
        label = tokens.popleft()
        tokens.popleft()
        return label, _value(tokens)
    return None, _value(tokens)


def _pair(tokens: Tokens) -> tuple[str, Any]:
    key = tokens.popleft() if tokens[0].isidentifier() else _value(tokens)
    if not isinstance(key, str) or tokens.popleft() != ":":
        raise _NotPlain
    return key, _value(tokens)


def _value(tokens: Tokens) -> Any:
    token = tokens.popleft()
    if token == "[":
        return _items(tokens, "]", _value)
    if token == "{":
        return dict(_items(tokens, "}", _pair))
    if token.startswith(("'", '"')):
        return token[1:-1]
    if _NUMBER.fullmatch(token):
        return int(token)
    if token in _WORDS:
        return _WORDS[token]
    raise _NotPlain
