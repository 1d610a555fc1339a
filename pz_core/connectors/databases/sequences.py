"""Sequences that give a column its ids, and do not notice when a write brings its own."""

from collections.abc import Sequence
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import TableColumn
from pz_core.connectors.values.numbers import is_number

_FURTHEST_MOVE = 10**9


class IdSequence(NamedTuple):
    column: str
    name: str
    """As the database's SQL spells it."""
    step: int
    least: int
    greatest: int

    def is_too_far(self, taken: int) -> bool:
        """Whether the sequence had better not be moved past this id.

        A huge id is often a marker, and a sequence that is moved there soon runs out.
        """
        end = self.greatest if self.step > 0 else self.least
        return abs(taken) > min(abs(end) // 2, _FURTHEST_MOVE)

    def left_behind_message(self, taken: int) -> str:
        return (
            f"'{self.column}' was given the id {taken}, "
            f"which the sequence {self.name} may yet give to another row"
        )

    def moved_message(self, taken: int) -> str:
        return f"moved the sequence {self.name} past {taken}, the furthest id in '{self.column}'"


def furthest_id(
    stage: Stage, sequence: IdSequence, columns: Sequence[TableColumn], rows: str
) -> int | None:
    """Of the written ids within the sequence's range, the one that it would reach last."""
    if not any(each.name == sequence.column and is_number(each.type or "") for each in columns):
        return None
    name = sql.identifier(sequence.column)
    furthest = "max" if sequence.step > 0 else "min"
    within = f"{name} BETWEEN {sequence.least} AND {sequence.greatest}"
    found = sql.fetch_value(stage.db, f"SELECT {furthest}({name}) FROM {rows} WHERE {within}")
    return None if found is None else int(found)
