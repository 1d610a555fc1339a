"""Teaches Jinja's token stream `name: value` options and bare map keys."""

from collections.abc import Iterator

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


class OptionSyntax(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        open_brackets: list[tuple[Token, bool]] = []
        previous = Token(1, "initial", "")
        for token in stream:
            if previous.type == "variable_begin" and token.type == "name":
                _refuse_block_word(token)
            if token.type in _OPENING:
                open_brackets.append((token, previous.test("name:sink")))
            elif token.type in _CLOSING and open_brackets:
                opening, is_sink = open_brackets.pop()
                if is_sink and token.lineno != opening.lineno:
                    raise HintedSyntaxError(
                        "a sink() call must be on one line",
                        "join the lines, or move its options under `write:` in connections.yml",
                        opening.lineno,
                    )
            starts_item = previous.type in ("lparen", "lbrace", "comma")
            is_label = token.type == "name" and starts_item and stream.current.type == "colon"
            inside = open_brackets[-1][0].type if open_brackets else None
            if is_label and inside == "lbrace":
                token = Token(token.lineno, "string", token.value)
            elif is_label and inside == "lparen":
                yield token
                token = Token(next(stream).lineno, "assign", "=")
            yield token
            previous = token


def _refuse_block_word(token: Token) -> None:
    if token.value in _BLOCK_WORDS:
        raise HintedSyntaxError(
            f"{{{{ {token.value} }}}} is not how Jinja spells control flow",
            "write {% if ... %} ... {% else %} ... {% endif %}, "
            "or {% for x in ... %} ... {% endfor %}",
            token.lineno,
        )
