"""What an incremental read compares its cursor with.

A bound is worked out once for each load, and reaches SQL as a DuckDB variable. The read, the
pipelines and the new position thus agree on it even if it holds now().
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pz_core.connectors.sync import Sync
from pz_core.errors import Location
from pz_core.sql import literal


def variable(name: str) -> str:
    return f"getvariable({literal(name)})"


def watermark_variable(source: str) -> str:
    return f"watermark of {source}"


@dataclass(frozen=True, kw_only=True)
class Comparison:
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


@dataclass(frozen=True, kw_only=True)
class CursorFilter:
    """The comparisons of one SELECT on one source."""

    source: str
    column: str
    comparisons: tuple[Comparison, ...]
    location: Location
    covers_read: bool = True
    """The query sees no row of the source that its filters leave out."""

    @property
    def has_window(self) -> bool:
        return any(each.moves and not each.is_floor for each in self.comparisons)

    def condition(self, column: str) -> str:
        return f"({' AND '.join(each.condition(column) for each in self.comparisons)})"


def sync_filter(source: str, sync: Sync, location: Location) -> CursorFilter:
    assert sync.cursor is not None
    lower = variable(watermark_variable(source))
    if sync.initial:
        lower = f"coalesce({lower}, {_constant(sync.bound('initial'))})"
    comparisons = [Comparison(name=f"floor of {source}", operator=">", bound=lower)]
    if step := sync.step:
        is_time = isinstance(step, timedelta)
        size = f"INTERVAL {literal(sync.max_window)}" if is_time else literal(step)
        upper = f"{lower} + {size}"
        comparisons.append(Comparison(name=f"ceiling of {source}", operator="<=", bound=upper))
    if sync.until:
        until = _constant(sync.bound("until"))
        comparisons.append(
            Comparison(name=f"end of {source}", operator="<=", bound=until, moves=False)
        )
    return CursorFilter(
        source=source, column=sync.cursor, comparisons=tuple(comparisons), location=location
    )


def _constant(value: object) -> str:
    # A moment goes in as text, which takes the cursor's own type.
    return literal(str(value) if isinstance(value, datetime) else value)
