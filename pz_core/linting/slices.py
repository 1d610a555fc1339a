"""Describes a rendered template in sqlfluff's terms."""

from sqlfluff.core.templaters import RawFileSlice, TemplatedFile
from sqlfluff.core.templaters.base import TemplatedFileSlice

from pz_core.compiler.statement import SINK_MARK
from pz_core.linting.pieces import Kind, Piece
from pz_core.linting.trace import Step
from pz_core.parsing.query import tokenize

_SLICE_TYPES = {
    Kind.TEXT: "literal",
    Kind.TRIMMED: "literal",
    Kind.VALUE: "templated",
    Kind.COMMENT: "comment",
    Kind.OPENING: "block_start",
    Kind.BRANCH: "block_mid",
    Kind.CLOSING: "block_end",
}
_SINK_TABLE = "sink"


def templated_file(source: str, name: str, pieces: list[Piece], steps: list[Step]) -> TemplatedFile:
    sql = ""
    slices = []
    for step in steps:
        text = step.sql
        if SINK_MARK in text:
            text = _with_one_table(text)
        in_source = slice(step.piece.start, step.piece.stop)
        in_sql = slice(len(sql), len(sql) + len(text))
        kind = step.piece.kind
        if kind is Kind.VALUE and not text:
            # With other vars it may write something, so the spaces around it have to stay.
            kind = Kind.COMMENT
        slices.append(TemplatedFileSlice(_SLICE_TYPES[kind], in_source, in_sql))
        sql += text
    return TemplatedFile(source, name, sql, slices, _raw_slices(source, pieces, steps))


def _raw_slices(source: str, pieces: list[Piece], steps: list[Step]) -> list[RawFileSlice]:
    """A tag that writes nothing ends a numbered part, and sqlfluff keeps each fix within one."""
    silent = {step.piece for step in steps if not step.sql}
    slices = []
    part = 0
    for piece in pieces:
        text = source[piece.start : piece.stop]
        slices.append(RawFileSlice(text, _SLICE_TYPES[piece.kind], piece.start, part))
        if piece in silent:
            part += 1
    return slices


def _with_one_table(sql: str) -> str:
    """`sql` with the name of a table in the place of its sink, or of its list of sinks."""
    words = [token for token in tokenize(sql) if token.text in ("[", "]", SINK_MARK)]
    if len(words) > 2 and words[0].text == "[":
        closing = next(word for word in words if word.text == "]")
        return sql[: words[0].start] + _SINK_TABLE + sql[closing.start + 1 :]
    return sql.replace(f" {SINK_MARK} ", _SINK_TABLE)
