"""Teaches Jinja's token stream `name: value` options and bare map keys."""

from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import TemplateSyntaxError
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

_OPENING = {"lparen", "lbrace", "lbracket"}
_CLOSING = {"rparen", "rbrace", "rbracket"}
_BLOCK_WORDS = {"if", "else", "elif", "for", "end", "endif", "endfor"}


class HintedSyntaxError(TemplateSyntaxError):
    def __init__(self, message: str, hint: str, line: int) -> None:
        super().__init__(message, line)
        self.hint = hint


class _OpenBracket(NamedTuple):
    token: Token
    is_of_sink: bool


class OptionSyntax(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        brackets: list[_OpenBracket] = []
        previous = Token(1, "initial", "")
        for token in stream:
            if previous.type == "variable_begin" and token.type == "name":
                _refuse_block_word(token)
            if token.type in _OPENING:
                brackets.append(_OpenBracket(token, is_of_sink=previous.test("name:sink")))
            elif token.type in _CLOSING and brackets:
                _require_sink_on_one_line(brackets.pop(), token)
            starts_item = previous.type in ("lparen", "lbrace", "comma")
            is_label = token.type == "name" and starts_item and stream.current.type == "colon"
            inside = brackets[-1].token.type if brackets else None
            if is_label and inside == "lbrace":  # {name: ...} becomes {'name': ...}
                token = Token(token.lineno, "string", token.value)
            elif is_label and inside == "lparen":  # (name: ...) becomes (name=...)
                yield token
                colon = next(stream)
                token = Token(colon.lineno, "assign", "=")
            yield token
            previous = token


def _require_sink_on_one_line(opening: _OpenBracket, closing: Token) -> None:
    if opening.is_of_sink and closing.lineno != opening.token.lineno:
        raise HintedSyntaxError(
            "a sink() call must be on one line",
            "join the lines, or move its options under `write:` in connections.yml",
            opening.token.lineno,
        )


def _refuse_block_word(token: Token) -> None:
    if token.value in _BLOCK_WORDS:
        raise HintedSyntaxError(
            f"{{{{ {token.value} }}}} is not how Jinja spells control flow",
            "write {% if ... %} ... {% else %} ... {% endif %}, "
            "or {% for x in ... %} ... {% endfor %}",
            token.lineno,
        )
