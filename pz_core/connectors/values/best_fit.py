"""Finds the first converter that every value of a staged column fits."""

from collections.abc import Sequence
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.values.converter import Converter, Doubt, matches
from pz_core.connectors.values.numbers import UNSIZED_DECIMAL, sized, sizing_query
from pz_core.frozen import Frozen

SAMPLE_ROWS = 1000
_MOST_DECIMAL_DIGITS = 38
_RANKING_ROWS = 50


class Misfit(NamedTuple):
    """No converter takes every value. `text` is one that the closest does not take."""

    text: str


class Ambiguous(NamedTuple):
    """A converter takes every value, but all of them could also mean something else."""

    text: str
    doubt: Doubt


class Values(Frozen):
    db: sql.Database
    relation: str
    """Has the one column `v`."""

    def choose(self, converters: Sequence[Converter]) -> Converter | Misfit | Ambiguous | None:
        """The first converter that fits, or why there is none. None if there are no values."""
        sample = self._where("true", limit=SAMPLE_ROWS)
        if not sample:
            return None
        misfits: list[str] = []
        for converter in converters:
            # The values that earlier converters failed on rule out most later ones with no query.
            if not converter.may_fit(misfits) or not converter.may_fit(sample):
                continue
            if misfit := self._where(f"{converter.fits('v')} IS NOT TRUE"):
                misfits += misfit
                continue
            chosen = self._with_scale(converter)
            if chosen is None:
                continue
            if chosen.doubt and not self._settles(chosen.doubt):
                return Ambiguous(max(sample, key=len), chosen.doubt)
            return chosen
        if misfits:
            return Misfit(misfits[-1])
        return _misfit_of_closest(converters, sample)

    def _settles(self, doubt: Doubt) -> bool:
        """Whether some value cannot have the other meaning."""
        return bool(self._where(f"NOT {matches(doubt.pattern, 'v')}"))

    def _with_scale(self, converter: Converter) -> Converter | None:
        """Give an unsized decimal the scale of the values. None if they have too many digits."""
        if converter.type != UNSIZED_DECIMAL:
            return converter
        whole, scale = sql.fetch_row(self.db, sizing_query(converter, self.relation))
        return sized(converter, scale) if whole + scale <= _MOST_DECIMAL_DIGITS else None

    def _where(self, condition: str, limit: int = 1) -> list[str]:
        query = f"SELECT v::VARCHAR FROM {self.relation} WHERE v IS NOT NULL AND {condition}"
        return [text for (text,) in self.db.execute(f"{query} LIMIT {limit}").fetchall()]


def _misfit_of_closest(converters: Sequence[Converter], sample: list[str]) -> Misfit:
    def values_taken(converter: Converter) -> int:
        return len([text for text in sample[:_RANKING_ROWS] if converter.may_fit([text])])

    closest = max(converters, key=values_taken)
    misfits = (text for text in sample if not closest.may_fit([text]))
    return Misfit(next(misfits, sample[0]))
