"""Finds out which piece of a template gave which part of its SQL.

pz's renderer notes the line that each part of its output comes from. So an empty value is put
before each piece, on a line of its own, and these lines show which pieces ran and what they wrote.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator

from pz_core.frozen import Frozen
from pz_core.linting.pieces import Kind, Piece, block_ends
from pz_core.parsing.query import MappedText

_PROBE = "{{\n''\n}}"


class Step(Frozen):
    """One run of a piece. Those in a loop run many times, and those in a branch maybe never."""

    piece: Piece
    sql: str


class ProbedTemplate:
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self.text = "".join(_PROBE + piece.jinja for piece in pieces) + _PROBE
        self._probe_lines = [2]
        for piece in pieces:
            lines = (_PROBE + piece.jinja).count("\n")
            self._probe_lines.append(self._probe_lines[-1] + lines)

    def steps(self, render: Callable[[str], MappedText]) -> list[Step]:
        return list(self._with_passed_tags(self._visits(render(self.text))))

    def origin(self, line: int) -> tuple[int, int]:
        """For a line of `text`: its piece's offset in the source, and how many lines down it is."""
        if not self.pieces:
            return 0, 0
        index = bisect_right(self._probe_lines, line) - 1
        index = min(max(index, 0), len(self.pieces) - 1)
        return self.pieces[index].start, max(line - self._probe_lines[index] - 1, 0)

    def _visits(self, output: MappedText) -> Iterator[tuple[int, str]]:
        """The index and the SQL of each piece that ran. The last index is that of the end."""
        indexes = {line: index for index, line in enumerate(self._probe_lines)}
        probes = [(at, indexes[place.line]) for at, place in output.marks if place.line in indexes]
        ends = [at for at, _ in probes[1:]] + [len(output.text)]
        for (start, index), end in zip(probes, ends, strict=True):
            yield index, output.text[start:end]

    def _with_passed_tags(self, visits: Iterator[tuple[int, str]]) -> Iterator[Step]:
        """Add the tags that Jinja jumped over. sqlfluff needs each block and each pass to end."""
        ends = block_ends(self.pieces)
        open_blocks: list[int] = []
        previous = -1
        for index, sql in visits:
            is_next_pass = index <= previous
            while open_blocks and not open_blocks[-1] < index <= ends[open_blocks[-1]]:
                closing = ends[open_blocks.pop()]
                if previous != closing:
                    yield Step(self.pieces[closing], "")
                    previous = closing
            if index == len(self.pieces):
                return
            if is_next_pass:
                if previous != ends[open_blocks[-1]]:
                    yield Step(self.pieces[ends[open_blocks[-1]]], "")
            elif index - 1 > previous and self.pieces[index - 1].kind is Kind.BRANCH:
                yield Step(self.pieces[index - 1], "")
            yield Step(self.pieces[index], sql)
            if index in ends:
                open_blocks.append(index)
            previous = index
