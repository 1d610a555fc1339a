"""Tries sqlfluff's fixes on a copy of a template, to find out whether they would damage it.

sqlfluff fixes the rendered SQL, and carries each edit back to the template. Beside a block, it can
move a comma into a branch, or write a loop's text twice. It has no hook for checking its work, but
it leaves a file alone for which the templater has reported an error.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import NamedTuple

from jinja2 import TemplateSyntaxError
from sqlfluff.core import FluffConfig, Linter, SQLLintError, SQLParseError
from sqlfluff.core.linter import RenderedFile
from sqlfluff.core.templaters import TemplatedFile

from pz_core.errors import ProjectError
from pz_core.linting.pieces import Kind, cut
from pz_core.parsing.query import MappedText, tokenize

_SYNONYMS = {"<>": "!=", "ifnull": "coalesce"}
_BLOCK_TAG = "?"


class _Word(NamedTuple):
    text: str
    start: int


def needs_trial(file: TemplatedFile) -> bool:
    """Edits go astray only where a tag writes nothing, or white space at an edge."""
    for part in file.sliced_file:
        sql = file.templated_str[part.templated_slice]
        if not sql or (part.slice_type != "literal" and sql != sql.strip()):
            return True
    return False


def damaged_offset(
    file: TemplatedFile, config: FluffConfig, render: Callable[[str], MappedText]
) -> int | None:
    """Where in the source a fix would first change more than layout and spelling, if it would."""
    source, fixed = file.source_str, _fixed(file, config)
    if fixed == source:
        return None
    try:
        for before, after in zip_longest(_words(_outline(source)), _words(_outline(fixed))):
            if before is None or after is None or before.text != after.text:
                return before.start if before else len(source.rstrip())
        is_same = _tags(source) == _tags(fixed) and _same_words(render(source), render(fixed))
    except (TemplateSyntaxError, ProjectError):
        return 0
    return None if is_same else 0


def _fixed(file: TemplatedFile, config: FluffConfig) -> str:
    rendered = RenderedFile([file], [], config, {}, file.fname, "utf-8", file.source_str)
    with _without_warnings():
        linted = Linter.lint_rendered(rendered, Linter(config).get_rulepack(config), fix=True)
        is_parsed = not any(isinstance(each, SQLParseError) for each in linted.violations)
        has_fixes = any(isinstance(each, SQLLintError) and each.fixes for each in linted.violations)
        return linted.fix_string()[0] if is_parsed and has_fixes else file.source_str


@contextmanager
def _without_warnings() -> Iterator[None]:
    """A real fix gives the same ones again, and `sqlfluff lint` should give none."""
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger = logging.getLogger("sqlfluff.linter")
    logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(is_from_elsewhere)


def _outline(source: str) -> str:
    """The text of all branches, at the same offsets, with a word in the place of each tag."""
    parts = []
    for piece in cut(source):
        width = piece.stop - piece.start
        if piece.kind in (Kind.TEXT, Kind.TRIMMED):
            parts.append(source[piece.start : piece.stop])
        elif piece.kind is Kind.VALUE and piece.jinja.startswith("{{"):
            parts.append("v" * width)
        else:
            parts.append(_BLOCK_TAG.center(width))
    return "".join(parts)


def _tags(source: str) -> list[str]:
    tags = [piece for piece in cut(source) if piece.kind not in (Kind.TEXT, Kind.TRIMMED)]
    return [source[tag.start : tag.stop] for tag in tags]


def _same_words(first: MappedText, second: MappedText) -> bool:
    return [word.text for word in _words(first.text)] == [word.text for word in _words(second.text)]


def _words(sql: str) -> list[_Word]:
    """The tokens, less all that a harmless fix may change."""
    tokens = [token for token in tokenize(sql) if token.text and not token.is_comment]
    words = []
    for token, following in zip_longest(tokens, tokens[1:]):
        is_quoted = token.text.endswith(("'", '"', "$"))
        text = token.text if is_quoted else token.text.lower()
        # What a block holds may be left out, and an AS before it would then have no name.
        is_before_block = following is not None and following.text == _BLOCK_TAG
        if text not in ("as", ";") or is_before_block:
            words.append(_Word(_SYNONYMS.get(text, text), token.start))
    return words
