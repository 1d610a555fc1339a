"""The records that slip between two pages, where the second is asked for by its place."""

from itertools import takewhile
from typing import Any

from pz_core.connectors.http.documents import has_id
from pz_core.connectors.http.reading.cursor_values import Comparable
from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.pairing import (
    Entry,
    Listed,
    Looks,
    are_distinct,
    looks_at,
    paired,
)
from pz_core.connectors.http.reading.walk import Walk
from pz_core.errors import Code

_TO_GO_WITHOUT = "If a missed row does no harm, set partial: accept"
_FOR_TIES = f"have the API sort by the id too, or some are missed. {_TO_GO_WITHOUT}"
_PASSED_OVER = "passed over records that came again on the next page"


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
        self._tie: Comparable | None = None
        self._seen_in_tie: set[int] = set()
        """A hash of each record that has come with that cursor."""

    def joined(self, earlier: Page, later: Page) -> list[Any]:
        """The records of the page that was just fetched, made to follow on from `earlier`."""
        needs_a_look = self._needs_a_look(earlier, later)
        self._length_before = len(earlier.records)
        if not needs_a_look:
            return self._without_repeats(earlier, later)
        again = self._walk.fetch_again(earlier.number)
        if self._order is None and len(again.records) <= len(earlier.records):
            return self._without_repeats(earlier, later)
        looks = looks_at(self._listed(earlier), self._listed(again), self._listed(later))
        edge = _Edge(looks)
        if edge.is_in_doubt:
            message = f"{earlier} has changed, and without ids pz cannot tell which records are new"
            hint = f"have the API send a unique `id`, or page by a token. {_TO_GO_WITHOUT}"
            self._client.warn_once(Code.REFUSED, message, hint)
            if edge.has_all_gone:
                return later.records
        _refuse_if_lost(edge, earlier)
        slipped = edge.slipped(with_new_versions=has_position(self._walk.visit.read))
        if slipped:
            self._client.context.notify("caught up on records that slipped between two pages")
        following = edge.following_without_pushed()
        if len(following) < len(later.records):
            self._client.context.notify(_PASSED_OVER)
        if self._order:
            self._check_tie(looks, slipped + following, later)
        return [entry.record for entry in slipped + following]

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

    def _listed(self, page: Page) -> Listed:
        order = self._order
        return [(each, order.value_in(each, page) if order else None) for each in page.records]

    def _check_tie(self, looks: Looks, new: list[Entry], later: Page) -> None:
        """A database may order a tie anew for each page. A record that repeats hides another."""
        if self._tie != looks.was[-1].cursor:
            self._tie = looks.was[-1].cursor
            self._seen_in_tie.clear()
        self._seen_in_tie.update(hash(each.key) for each in looks.was if each.cursor == self._tie)
        if self._seen_in_tie.isdisjoint(hash(each.key) for each in new):
            return
        what = "repeats a record of an earlier page, so those with one cursor have no fixed order"
        if looks.has_ids:
            raise later.refusal(what, _FOR_TIES)
        if are_distinct(looks.was) and are_distinct(looks.following):
            self._client.warn_once(Code.REFUSED, f"{later} {what}, or are equal", _FOR_TIES)

    def _without_repeats(self, earlier: Page, later: Page) -> list[Any]:
        """New rows at the top of a list push the end of one page onto the next."""
        first = later.records[0] if later.records else None
        if not (isinstance(first, dict) and has_id(first)):
            return later.records
        if first in earlier.records:
            repeated = earlier.records[earlier.records.index(first) :]
            if later.records[: len(repeated)] == repeated:
                self._client.context.notify(_PASSED_OVER)
                return later.records[len(repeated) :]
        last = earlier.records[-1] if earlier.records else None
        if isinstance(last, dict) and "id" in first and last.get("id") == first["id"]:
            message = f"{later} begins with the id that ended the page before, and other values"
            hint = "the list may have changed during the read: keep one row for each id"
            self._client.warn_once(Code.AMBIGUOUS, message, hint)
        return later.records


class _Edge:
    """What has happened to the end of a page between two looks."""

    def __init__(self, looks: Looks) -> None:
        self._looks = looks
        self._old_places = paired(looks.now, looks.was)
        self._last = looks.was[-1].cursor
        self._left = looks.was[max(self._old_places.values(), default=-1) + 1 :]
        """Those at its end that were removed, or pushed onto the following page."""
        after_kept = looks.now[max(self._old_places, default=-1) + 1 :]
        self._arrived = [entry for entry in after_kept if not _is_less(entry.cursor, self._last)]

    @property
    def is_in_doubt(self) -> bool:
        """Whether what seems to have slipped may be a known record with a field that differs."""
        slipped = self.slipped(with_new_versions=True)
        if self._looks.has_ids or not slipped:
            return False
        if {entry.cursor for entry in slipped} & {entry.cursor for entry in self._left}:
            return True
        return self._looks.any_resembles_a_following_one(slipped)

    @property
    def has_all_gone(self) -> bool:
        return not self._old_places

    @property
    def has_shuffled_tie(self) -> bool:
        was, following = self._looks.was, self._looks.following
        if self._last is None or not following or following[0].cursor != self._last:
            return False
        places = [at for at in self._old_places.values() if was[at].cursor == self._last]
        return places != sorted(places)

    def slipped(self, *, with_new_versions: bool) -> list[Entry]:
        """What has arrived, up to where the following page begins."""
        following = self._looks.following
        on_following = paired(self._arrived, following)
        first = following[0].cursor if following else None
        read_already = set() if following or with_new_versions else self._ids_that_have_gone()

        def has_slipped(place: int) -> bool:
            entry = self._arrived[place]
            is_new_version = entry.name in read_already
            return not (place in on_following or is_new_version or _is_less(first, entry.cursor))

        places = takewhile(has_slipped, range(len(self._arrived)))
        return [self._arrived[place] for place in places]

    def _ids_that_have_gone(self) -> set[str | None]:
        """Empty for a history, in which an id comes with several cursors."""
        was = self._looks.was
        ids = {entry.name for entry in was}
        if not self._looks.has_ids or len(ids) < len(was):
            return set()
        return ids - {was[place].name for place in self._old_places.values()}

    def following_without_pushed(self) -> list[Entry]:
        pushed = paired(self._looks.following, self._left)
        return [entry for place, entry in enumerate(self._looks.following) if place not in pushed]


def _refuse_if_lost(edge: _Edge, earlier: Page) -> None:
    if edge.has_all_gone and earlier.number > 1:
        what = "had none of its records a moment later, so some may have been missed"
        hint = f"run it again when the list is quieter, or page by a token. {_TO_GO_WITHOUT}"
        raise earlier.refusal(what, hint)
    if edge.has_shuffled_tie:
        what = "lists records with the same cursor in another order each time"
        raise earlier.refusal(what, _FOR_TIES)


def _is_less(cursor: Any, other: Any) -> bool:
    return cursor is not None and other is not None and bool(cursor < other)
