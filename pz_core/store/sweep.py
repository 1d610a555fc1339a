"""Keeps a store to its size.

A run announces its visit before it looks anything up, and never says which files it uses. So a file
that no record names any more is removed only once every visit that could have seen it has ended.
Any of those visits may yet put it in a record, for later ones to find. Then its wait begins anew.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pz_core.store import names
from pz_core.store.documents import decode, encode
from pz_core.store.mirrors import all_mirrors
from pz_core.store.results import History, Pin, Progress, Record, Result
from pz_core.store.shelf import Item
from pz_core.store.slots import Slot
from pz_core.store.store import Store

_DAY_SECONDS = 24 * 3600
_AWAITED_SECONDS = _DAY_SECONDS
"""How long a run counts as live between two of its steps."""
_RETRIED_WITHIN_SECONDS = 7 * _DAY_SECONDS
_KEPT_SUCCESSES = 20
"""A step that succeeded is seldom run again, and then at once, as under a `RetryPolicy`."""
_SLACK_ITEMS = 50


class _Doomed(Record):
    files: frozenset[str]
    visitors: frozenset[str]
    """Those that may still be using them."""

    def without(self, files: set[str]) -> "_Doomed":
        return _Doomed(files=self.files - files, visitors=self.visitors)


class _LastSweep(Record):
    id: str = ""
    """New with each sweep, so that one can tell whether another has ended meanwhile."""
    items: int = 0
    size: int = 0
    doomed: tuple[_Doomed, ...] = ()


class _Spare(NamedTuple):
    """A result that may go."""

    result: Result
    slot: Slot | None
    """None for a pin, whose record stays, so that a retry can tell what it has lost."""


def sweep_store(store: Store, nodes: Collection[str], max_size: int) -> int:
    """Remove what is of no more use, and then the oldest results beyond `max_size`.

    Mirrors stay, and the latest result of each of `nodes` and of each Python asset.
    Returns the size of all that could not go.
    """
    note = store.shelf.read(names.SWEEP)
    last = decode(_LastSweep, note) or _LastSweep()
    items = [item for folder in names.FOLDERS for item in store.shelf.items(folder)]
    size = sum(item.size for item in items)
    if note is None and size <= max_size:  # A new store has nothing to clear away.
        first = _LastSweep(items=len(items), size=size)
        store.shelf.update(names.SWEEP, lambda present: present or encode(first))
        return 0
    # Reading every record is dear, so it waits until the store has doubled.
    has_doubled = len(items) > 2 * last.items + _SLACK_ITEMS or size > 2 * last.size
    if size <= max_size and not has_doubled and not last.doomed:
        return 0
    return _Sweep(store, items).run(nodes, max_size)


def empty_store(store: Store) -> int:
    """Remove every result, and every mirror but those that are data.

    Returns how many live runs keep their files for the time being.
    """
    for name, mirror in all_mirrors(store):
        if mirror and not mirror.keeps_deleted:
            store.shelf.remove(name)
    for folder in (names.INDEX, names.RUNS):
        for item in list(store.shelf.items(folder)):
            store.shelf.remove(item.name)
    _Sweep(store, list(store.shelf.items(names.DATA))).run(nodes=(), max_size=0)
    return len(store.shelf.visitors())


@dataclass
class _Sweep:
    store: Store
    items: list[Item]
    _sizes: dict[str, int] = field(default_factory=dict)
    """Of all that is on the shelf, by name."""
    _kept: set[str] = field(default_factory=set)
    _spares: list[_Spare] = field(default_factory=list)

    def run(self, nodes: Collection[str], max_size: int) -> int:
        shelf = self.store.shelf
        self._sizes = {item.name: item.size for item in self.items}
        visitors_before = shelf.visitors()
        # These are read again, since a visit that has just ended may have changed them.
        last = decode(_LastSweep, shelf.read(names.SWEEP)) or _LastSweep()
        self._mark_histories(shelf.items(names.INDEX), nodes)
        self._mark_pins(shelf.items(names.RUNS))
        self._mark_mirrors()
        needed_size = self._size_of(self._kept)
        self._drop(self._keep_newest_spares(max_size - needed_size))
        doomed = self._remove_unused(self._still_doomed(last), visitors_before)
        shelf.update(names.SWEEP, partial(self._next_note, last, doomed))
        return needed_size

    def _mark_histories(self, items: Iterable[Item], nodes: Collection[str]) -> None:
        for item in list(items):
            history = decode(History, self.store.shelf.read(item.name))
            if history is None:
                continue  # The next run of its node warns of it, and replaces it.
            if not history.results and history.slot.node not in nodes:
                self.store.shelf.remove(item.name)
                continue
            self._kept.add(item.name)
            is_in_use = history.slot.node in nodes or history.slot.is_of_asset
            for result in history.results:
                if result is history.latest and is_in_use:
                    self._kept |= names.of_files(result)
                else:
                    self._spares.append(_Spare(result, history.slot))

    def _mark_mirrors(self) -> None:
        for name, mirror in all_mirrors(self.store):
            self._kept.add(name)
            if mirror:
                self._kept.update(map(names.of_file, mirror.contents.files()))
            else:  # Any file may be one of its own, from which its rows could yet be saved.
                self._kept.update(name for name in self._sizes if name.startswith(names.DATA))

    def _mark_pins(self, items: Iterable[Item]) -> None:
        by_run: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            by_run[item.name.rpartition("/")[0]].append(item)
        successes = 0
        for run in sorted(by_run.values(), key=_age):
            progress = self._progress_of(run)
            has_succeeded = bool(progress and not progress.awaited and not progress.has_failed)
            successes += has_succeeded
            is_old = _age(run) > _RETRIED_WITHIN_SECONDS
            if is_old or (has_succeeded and successes > _KEPT_SUCCESSES):
                for item in run:
                    self.store.shelf.remove(item.name)
                continue
            self._kept.update(item.name for item in run)
            is_live = progress and progress.awaited and _age(run) < _AWAITED_SECONDS
            for result in self._pinned_by(run):
                if is_live:
                    self._kept |= names.of_files(result)
                else:
                    self._spares.append(_Spare(result, None))

    def _progress_of(self, run: list[Item]) -> Progress | None:
        name = next((item.name for item in run if names.is_progress(item.name)), None)
        return decode(Progress, self.store.shelf.read(name)) if name else None

    def _pinned_by(self, run: list[Item]) -> list[Result]:
        of_pins = [item.name for item in run if not names.is_progress(item.name)]
        pins = [decode(Pin, self.store.shelf.read(name)) for name in of_pins]
        return [pin.result for pin in pins if pin]

    def _keep_newest_spares(self, room: int) -> list[_Spare]:
        """Returns the rest."""
        newest_first = sorted(self._spares, key=lambda spare: spare.result.made_at, reverse=True)
        for index, spare in enumerate(newest_first):
            files = names.of_files(spare.result) - self._kept
            room -= self._size_of(files)
            if room < 0:
                return newest_first[index:]
            self._kept |= files
        return []

    def _drop(self, spares: list[_Spare]) -> None:
        by_slot: dict[Slot, list[Result]] = defaultdict(list)
        for spare in spares:
            if spare.slot:
                by_slot[spare.slot].append(spare.result)
        for slot, results in by_slot.items():
            self.store.change_history(slot, partial(History.without, lost=results))

    def _still_doomed(self, note: _LastSweep) -> list[_Doomed]:
        """Leaves out the files that have been in a record since."""
        named = self._kept | self.store.recorded_files
        for spare in self._spares:
            named |= names.of_files(spare.result)
        return [batch.without(named) for batch in note.doomed]

    def _remove_unused(self, doomed: list[_Doomed], visitors_before: set[str]) -> list[_Doomed]:
        """Returns the files that have to wait for a later sweep."""
        shelf = self.store.shelf
        unused = {name for name in self._sizes if name.startswith(names.DATA)} - self._kept
        waiting = []
        for batch in doomed:
            files = batch.files & unused
            unused -= files
            if batch.visitors.isdisjoint(visitors_before):
                self._remove(files)
            else:
                waiting.append(_Doomed(files=files, visitors=batch.visitors))
        if visitors := visitors_before | shelf.visitors():
            waiting.append(_Doomed(files=frozenset(unused), visitors=frozenset(visitors)))
        else:
            self._remove(unused)
        return waiting

    def _next_note(self, last: _LastSweep, doomed: list[_Doomed], document: bytes | None) -> bytes:
        present = decode(_LastSweep, document) or _LastSweep()
        if present.id != last.id:
            # An overlapping sweep may have seen records that this one missed.
            doomed = self._still_doomed(present)
        note = _LastSweep(
            id=uuid.uuid4().hex,
            items=len(self._kept),
            size=self._size_of(self._kept),
            doomed=tuple(batch for batch in doomed if batch.files),
        )
        return encode(note)

    def _remove(self, files: Iterable[str]) -> None:
        for name in files:
            self.store.shelf.remove(name)

    def _size_of(self, kept: Iterable[str]) -> int:
        return sum(self._sizes.get(name, 0) for name in kept)


def _age(run: list[Item]) -> float:
    return time.time() - max(item.changed_at for item in run)
