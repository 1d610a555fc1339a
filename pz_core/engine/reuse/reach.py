"""Keeps the later steps and the retries of a run to the rows that an incremental source first had.

Its other sources stay at their first version. Newer rows that were joined with those could be lost
for good, since the sink's position would pass them.
"""

from dataclasses import dataclass

from pz_core.engine.extract.load import Reach
from pz_core.engine.reuse.keys import digest_of
from pz_core.engine.reuse.source_lookup import SourceLookup
from pz_core.store.results import Result


@dataclass(frozen=True)
class ReachPin:
    lookup: SourceLookup

    def earlier(self) -> Reach | None:
        lookup, kept = self.lookup, self.lookup.kept
        if self._applies:
            with kept.tolerating(lookup.context):
                pin = kept.pin_of(lookup.slot(None), self._key, lookup.context)
                if pin and kept.is_bound_by(pin):
                    return Reach(pin.greatest_cursor)
        return None

    def keep(self, result: Result, reach: Reach | None) -> None:
        lookup, kept = self.lookup, self.lookup.kept
        if reach and self._applies:
            no_rows = result.model_copy(update={"key": self._key, "rows": None})
            pin = kept.new_pin(no_rows, was_read=True)
            pin = pin.model_copy(update={"greatest_cursor": reach.greatest_cursor})
            kept.pin(lookup.slot(None), pin, lookup.context, keeps=kept.is_bound_by)

    @property
    def _applies(self) -> bool:
        """SQL that reads the whole source would miss a row that has changed since."""
        source = self.lookup.source
        return bool(source.cursor) and source.narrowed and not source.writers

    @property
    def _key(self) -> str:
        """Under a `max_window`, a read shows the source only as far as its position allows."""
        has_max_window = any(each.has_max_window for each in self.lookup.source.filters)
        position = self.lookup.task.position if has_max_window else None
        return digest_of([self.lookup.bases[None], position.value if position else None])
