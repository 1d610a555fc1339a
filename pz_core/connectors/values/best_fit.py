"""Finds the first reading that every value of a staged column fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.values.converter import Doubt, Reading, matches
from pz_core.connectors.values.numbers import UNSIZED_DECIMAL, sized, sizing_query

SAMPLE_ROWS = 1000


class Misfit(NamedTuple):
    text: str


class Ambiguous(NamedTuple):
    text: str
    doubt: Doubt


@dataclass(frozen=True)
class Values:
    db: sql.Database
    relation: str
    """Has the one column `v`."""

    def choose(self, readings: Sequence[Reading]) -> Reading | Misfit | Ambiguous | None:
        """None if there are no values. A misfit is that of the reading which came closest."""
        sample = self._where("true", SAMPLE_ROWS)
        if not sample:
            return None
        misfits: list[str] = []
        for reading in readings:
            if reading.may_fit(misfits) and reading.may_fit(sample):
                if misfit := self._where(f"{reading.fits('v')} IS NOT TRUE"):
                    misfits += misfit
                elif settled := self._with_scale(reading):
                    doubt = settled.doubt
                    if doubt and not self._where(f"NOT {matches(doubt.pattern, 'v')}"):
                        return Ambiguous(max(sample, key=len), doubt)
                    return settled
        return Misfit(misfits[-1]) if misfits else self._closest_misfit(readings, sample)

    def _closest_misfit(self, readings: Sequence[Reading], sample: list[str]) -> Misfit:
        few = sample[:50]
        closest = max(readings, key=lambda each: sum(each.may_fit([text]) for text in few))
        return Misfit(next((text for text in sample if not closest.may_fit([text])), sample[0]))

    def _with_scale(self, reading: Reading) -> Reading | None:
        if reading.type != UNSIZED_DECIMAL:
            return reading
        whole, scale = sql.fetch_row(self.db, sizing_query(reading, self.relation))
        return sized(reading, scale) if whole + scale <= 38 else None

    def _where(self, condition: str, limit: int = 1) -> list[str]:
        query = f"SELECT v::VARCHAR FROM {self.relation} WHERE v IS NOT NULL AND {condition}"
        return [text for (text,) in self.db.execute(f"{query} LIMIT {limit}").fetchall()]
