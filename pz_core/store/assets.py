"""Where the store keeps the results of the user's own Dagster assets.

An asset's own slot has its latest result. If it is partitioned, that has no rows and only says
how, and each partition has a slot of its own.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pz_core.connectors.api import Context, digest
from pz_core.project.partitions import Window
from pz_core.store import names
from pz_core.store.results import Layout, Result
from pz_core.store.slots import Slot
from pz_core.store.store import Store

_MOMENT = "%Y%m%dT%H%MZ"


class Partition(NamedTuple):
    key: str
    window: Window | None
    """None unless the asset is partitioned by time."""


class Parts(NamedTuple):
    slots: list[Slot]
    missing: list[str]
    """In words, the partitions that belong among them and have no result."""


class _StoredWindow(NamedTuple):
    start: datetime
    end: datetime
    name: str


class StoredAsset:
    def __init__(self, store: Store, key: str, context: Context) -> None:
        """A target that has no result of its own sees that of the target it borrows from."""
        self.key = key
        self.target = store.target
        self.latest = store.history(Slot.of_asset(key), context).latest
        if self.latest is None and store.lender:
            self.target = store.lender
            self.latest = store.history(Slot.of_asset(key), context, store.lender).latest
        self._layout = self.latest.layout if self.latest else None
        self._names = set(_partition_names(store, key, self.target)) if self._layout else set()

    def parts_within(self, window: Window | None) -> Parts:
        """Those that overlap the window, or all."""
        layout = self._layout
        if layout is None:
            return Parts([Slot.of_asset(self.key)], missing=[])
        if layout.start is None:
            return self.parts_of([Partition(key, None) for key in layout.keys])
        stored = sorted(self._windows(layout))
        start = max(layout.start, window.start) if window else layout.start
        end = window.end if window else max((each.end for each in stored), default=start)
        end = min(end, layout.end or end)
        slots, missing, reached = [], [], start
        for each in stored:
            if each.start < end and start < each.end:
                if reached < each.start:
                    missing.append(_span(reached, each.start))
                slots.append(Slot.of_asset(self.key, each.name))
                reached = each.end
        if reached < end:
            missing.append(_span(reached, end))
        return Parts(slots, missing)

    def parts_of(self, partitions: list[Partition]) -> Parts:
        slots, missing = [], []
        for partition in partitions:
            slot = self._layout and _slot_of(self.key, self._layout, partition)
            if slot and slot.window in self._names:
                slots.append(slot)
            else:
                missing.append(partition.key)
        return Parts(slots, missing)

    def _windows(self, layout: Layout) -> Iterator[_StoredWindow]:
        for name in self._names:
            if name.startswith(_prefix(layout)):
                edges = name.removeprefix(_prefix(layout)).split("-")
                start, end = map(datetime.fromisoformat, edges)
                yield _StoredWindow(start, end, name)


def record_whole(store: Store, key: str, result: Result) -> Slot:
    _record_latest(store, key, result)
    return Slot.of_asset(key)


def record_partitions(
    store: Store, key: str, note: Result, results: dict[Partition, Result]
) -> dict[Slot, Result]:
    """`note` has the asset's layout."""
    assert note.layout is not None
    by_slot = {_slot_of(key, note.layout, partition): each for partition, each in results.items()}
    for slot, result in by_slot.items():
        store.record(slot, result, as_latest=True)
    _record_latest(store, key, note)
    return by_slot


def _record_latest(store: Store, key: str, result: Result) -> None:
    """Partitions of an earlier scheme are removed, since no sweep takes a latest result."""
    slot = Slot.of_asset(key)
    earlier = store.history(slot, Context()).latest
    store.record(slot, result, as_latest=True)
    if earlier and earlier.layout and _scheme_of(earlier) != _scheme_of(result):
        for name in list(_partition_names(store, key, store.target)):
            if name.startswith(_prefix(earlier.layout)):
                store.shelf.remove(names.of_history(Slot.of_asset(key, name)))


def _scheme_of(result: Result) -> str | None:
    return result.layout.scheme if result.layout else None


def _partition_names(store: Store, key: str, target: str) -> Iterator[str]:
    return store.window_names(Slot.of_asset(key).node, target)


def _slot_of(key: str, layout: Layout, partition: Partition) -> Slot:
    """A window's name says what it spans, so that a listing finds the right ones."""
    if partition.window is None:
        return Slot.of_asset(key, _prefix(layout) + names.safe(partition.key))
    start, end = partition.window.start.astimezone(UTC), partition.window.end.astimezone(UTC)
    return Slot.of_asset(key, f"{_prefix(layout)}{start:{_MOMENT}}-{end:{_MOMENT}}")


def _prefix(layout: Layout) -> str:
    return f"{digest(layout.scheme)[:8]}-"


def _span(start: datetime, end: datetime) -> str:
    start, end = start.astimezone(UTC), end.astimezone(UTC)
    return f"{start:%Y-%m-%d %H:%M} up to {end:%Y-%m-%d %H:%M} UTC"
