"""What an incremental read compares its cursor with.

A bound is worked out once for each load, and reaches SQL as a DuckDB variable. The read, the
pipelines and the new position thus agree on it even if it holds now().
"""

from dataclasses import field

from pz_core.errors import Location
from pz_core.frozen import Frozen
from pz_core.sql import literal


def variable(name: str) -> str:
    return f"getvariable({literal(name)})"


def watermark_variable(source: str) -> str:
    return f"watermark of {source}"


class Comparison(Frozen, kw_only=True):
    name: str
    """The variable that holds the bound."""
    operator: str
    """With the cursor on its left."""
    bound: str = field(repr=False)
    moves: bool = True
    """The bound follows the watermark, and passes every row while it is NULL."""

    @property
    def is_floor(self) -> bool:
        return self.operator.startswith(">")

    def condition(self, column: str) -> str:
        test = f"{column} {self.operator} {variable(self.name)}"
        return f"({variable(self.name)} IS NULL OR {test})" if self.moves else f"({test})"


class CursorFilter(Frozen, kw_only=True):
    """The comparisons of one SELECT on one source."""

    source: str
    column: str
    comparisons: tuple[Comparison, ...]
    location: Location
    covers_read: bool = True
    """The query sees no row of the source that its filters leave out."""

    @property
    def has_max_window(self) -> bool:
        return any(each.moves and not each.is_floor for each in self.comparisons)

    def condition(self, column: str) -> str:
        return f"({' AND '.join(each.condition(column) for each in self.comparisons)})"
