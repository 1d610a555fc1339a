"""The records that slip between two pages, where the second is asked for by its place."""

from itertools import product, takewhile
from typing import Any

from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.pairing import Entry, entries_of, paired
from pz_core.connectors.http.reading.walk import Walk
from pz_core.errors import Code

_TO_GO_WITHOUT = "If a missed row does no harm, set partial: accept"


class Edges:
    """After a page, reads the one before it again: a record that has slipped is then on that.

    When an earlier record is removed, or changes and so moves to the end, all later ones move up.
    A last page that was short may also have filled since.
    """

    def __init__(self, walk: Walk, order: Order | None) -> None:
        self._walk = walk
        self._client = walk.visit.client
        self._order = order if order and order.is_ascending else None
        self._length_before: int | None = None
        """That of the page before the earlier one."""

    def joined(self, earlier: Page, later: Page, records: list[Any]) -> list[Any]:
        """The `records` of the page that was just fetched, made to follow on from `earlier`."""
        needs_a_look = self._needs_a_look(earlier, later)
        self._length_before = len(earlier.records)
        if not needs_a_look:
            return records
        again = self._walk.fetch_again(earlier.number)
        if self._order is None and len(again.records) <= len(earlier.records):
            return records
        edge = _Edge(self._entries(earlier), self._entries(again), self._entries(later))
        if edge.is_in_doubt:
            message = f"{earlier} has changed, and without ids pz cannot tell if a record slipped"
            hint = f"have the API send a unique id, or page by a token. {_TO_GO_WITHOUT}"
            self._client.warn_once(Code.REFUSED, message, hint)
            return records
        _refuse_if_lost(edge, earlier)
        if slipped := edge.slipped():
            self._client.context.notify("caught up on records that slipped between two pages")
            return slipped + records
        pushed = edge.pushed_out()
        return records[len(pushed) :] if records[: len(pushed)] == pushed else records

    def _needs_a_look(self, earlier: Page, later: Page) -> bool:
        visit, length = self._walk.visit, len(earlier.records)
        paging = visit.endpoint.pagination
        if not (paging and length and self._walk.goes_by_place) or visit.endpoint.partial:
            return False
        if self._order:
            return not (later.records and self._order.is_below_bounds(later.records[0], later))
        may_be_short = length not in (paging.size, self._length_before)
        is_blind = paging.strategy == "page" and paging.end_flag is None
        return has_position(visit.read) and is_blind and may_be_short and bool(later.records)

    def _entries(self, page: Page) -> list[Entry]:
        order = self._order
        cursors = [order.value_in(each, page) if order else None for each in page.records]
        return entries_of(page.records, cursors)


class _Edge:
    """A page as it `was` and as it is `now`, and the `following` one, which was read between."""

    def __init__(self, was: list[Entry], now: list[Entry], following: list[Entry]) -> None:
        self._was = was
        self._following = following
        self._old_places = paired(now, was)
        self._last = was[-1].cursor
        kept = set(self._old_places.values())
        self._gone = [entry for place, entry in enumerate(was) if place not in kept]
        after_kept = now[max(self._old_places, default=-1) + 1 :]
        self._arrived = [entry for entry in after_kept if not _is_less(entry.cursor, self._last)]

    @property
    def is_in_doubt(self) -> bool:
        """Whether what seems to have arrived may be an old record with a field that has changed."""
        known = self._gone + self._following if self.has_all_gone else self._gone
        return any(
            new.cursor == old.cursor and None in (new.ids, old.ids)
            for new, old in product(self._arrived, known)
        )

    @property
    def has_all_gone(self) -> bool:
        return not self._old_places

    @property
    def has_shuffled_tie(self) -> bool:
        if self._last is None or not self._following or self._following[0].cursor != self._last:
            return False
        places = [at for at in self._old_places.values() if self._was[at].cursor == self._last]
        return places != sorted(places)

    def slipped(self) -> list[Any]:
        """What has arrived, up to where the following page begins."""
        on_following = paired(self._arrived, self._following)
        first = self._following[0].cursor if self._following else None
        # With no page to follow, one of these at the end has changed since, and was read already.
        changed = set() if self._following else {entry.ids for entry in self._gone} - {None}

        def has_slipped(place: int) -> bool:
            entry = self._arrived[place]
            is_new_version = entry.ids in changed and entry.cursor != self._last
            return not (place in on_following or is_new_version or _is_less(first, entry.cursor))

        places = takewhile(has_slipped, range(len(self._arrived)))
        return [self._arrived[place].record for place in places]

    def pushed_out(self) -> list[Any]:
        """The records at the page's end that are no longer on it."""
        end = max(self._old_places.values(), default=len(self._was)) + 1
        return [entry.record for entry in self._was[end:]]


def _refuse_if_lost(edge: _Edge, earlier: Page) -> None:
    if edge.has_all_gone and earlier.number > 1:
        what = "had none of its records a moment later, so some may have been missed"
        hint = f"run it again when the list is quieter, or page by a token. {_TO_GO_WITHOUT}"
        raise earlier.refusal(what, hint)
    if edge.has_shuffled_tie:
        what = "lists records with the same cursor in another order each time"
        hint = f"have the API sort by the id too, or some are missed. {_TO_GO_WITHOUT}"
        raise earlier.refusal(what, hint)


def _is_less(cursor: Any, other: Any) -> bool:
    return cursor is not None and other is not None and bool(cursor < other)
