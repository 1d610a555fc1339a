"""The ways in which a sink's rows meet those that its destination already has.

Code outside a connector asks a strategy for a property, and never for its name. A connector has a
table of the strategies that it can write, and its `Abilities` lists exactly that table's keys.
"""

from collections.abc import Iterable
from typing import Literal

from pz_core.frozen import Frozen

StrategyName = Literal["append", "replace", "merge", "scd2"]


class Strategy(Frozen, kw_only=True):
    """No property has a default, so that a new strategy has to answer each question."""

    name: StrategyName
    verb: str
    """Begins a sentence that ends in the entity's name."""
    overwrites_by_key: bool
    """It needs `keys`, and a row replaces any earlier one with the same: the last one counts."""
    removes_other_rows: bool
    """Afterwards the destination, or the window, holds only the rows of this write."""
    duplicates_on_repeat: bool
    """Writing the same rows again leaves them there twice."""
    keeps_history: bool
    """A row that is replaced or deleted stays, as a version that has ended."""


APPEND = Strategy(
    name="append",
    verb="Appends to",
    overwrites_by_key=False,
    removes_other_rows=False,
    duplicates_on_repeat=True,
    keeps_history=False,
)
REPLACE = Strategy(
    name="replace",
    verb="Replaces",
    overwrites_by_key=False,
    removes_other_rows=True,
    duplicates_on_repeat=False,
    keeps_history=False,
)
MERGE = Strategy(
    name="merge",
    verb="Merges into",
    overwrites_by_key=True,
    removes_other_rows=False,
    duplicates_on_repeat=False,
    keeps_history=False,
)
SCD2 = Strategy(
    name="scd2",
    verb="Keeps a history in",
    overwrites_by_key=True,
    removes_other_rows=False,
    duplicates_on_repeat=False,
    keeps_history=True,
)

STRATEGIES = {strategy.name: strategy for strategy in (APPEND, REPLACE, MERGE, SCD2)}


def strategy_names(strategies: Iterable[Strategy]) -> frozenset[StrategyName]:
    """For `Abilities.strategies`."""
    return frozenset(strategy.name for strategy in strategies)
