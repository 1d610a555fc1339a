"""Rows that differ, as a unit test and a diff both report them."""

from typing import Literal

from pz_core.frozen import Frozen
from pz_core.graph import CheckNode, Graph, SinkNode
from pz_core.project.checks import Unique

Cells = tuple[str | None, ...]


class RowDifference(Frozen, kw_only=True):
    """A row that only one side has, or that the two have with other values."""

    before: Cells | None
    """As it is expected, or as the earlier commit gives it."""
    after: Cells | None
    changed: tuple[int, ...] = ()
    """The indexes of the cells that differ. Two masked cells look the same, and yet may."""
    line: int | None = None
    """Where the expected row is written."""

    @property
    def kind(self) -> Literal["added", "removed", "changed"]:
        if self.before is None:
            return "added"
        return "removed" if self.after is None else "changed"


def keys_of(graph: Graph, pipeline: str) -> list[tuple[str, ...]]:
    """What identifies its rows: the keys of its merges, and then those of its `unique` checks."""
    children = graph.children.get(pipeline, [])
    keys = [sink.options.keys for sink in graph.all(SinkNode, children) if sink.options.keys]
    for check in graph.all(CheckNode, children):
        if check.subject == pipeline and isinstance(check.declared, Unique):
            keys.append(check.declared.columns)
    return keys
