"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

_MAY_BE_MARKUP = re.compile(
    r"""
      \\(?=[^\w ]|_)                     # An escape, or a line break.
    | &(?=\#?\w+;)                       # An entity.
    | <(?=[^\s\d=>]|\S*@)                # A tag or a link.
    | \[(?=[\s\S]*\][(:])                # A link or an image.
    | `(?=[\s\S]*`) | (?<=`)`
    | \*(?!\ ) | (?<!\ )\* | ~(?=[\s\S]*~) | (?<![^\W_])_ | _(?![^\W_])
    | \|(?=[\s\S]*\n)                    # A table.
    | (?:^|(?<=[-+.)>\ \t]))\#(?=[\#\s]|$)  # A heading.
    | ^>
    """,
    re.VERBOSE | re.MULTILINE,
)


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def plain(text: str) -> str:
    """As `escaped`, with as few backslashes as can be, for where the Markdown is shown raw too."""
    return _MAY_BE_MARKUP.sub(r"\\\g<0>", text)


def escaped(text: str) -> str:
    """Text that shows as typed, with no markup, HTML or image in it."""
    return re.sub(r"([\\`*\[\]<>|~#&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def table(columns: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    header = [escaped(" ".join(name.split())) for name in columns]
    return table_of_markup(header, ([code(value) for value in row] for row in rows))


def table_of_markup(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code(value: str | None) -> str:
    """A code span, since even an escaped URL or address is turned into a link."""
    if value is None:
        return "*NULL*"
    # A bar ends a cell even inside a span, and no escape for it survives every backslash.
    pieces = re.sub(r"\r\n?|\n", "↵", value).split("|")
    return "&#124;".join(_span(piece) if piece else "" for piece in pieces)


def _span(text: str) -> str:
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
