"""Joins each page to the one before, so that no record is missed or repeated between them."""

from typing import Any

from pz_core.connectors.http.documents import has_id
from pz_core.connectors.http.reading.cursor_values import Comparable
from pz_core.connectors.http.reading.edge import Edge
from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.pairing import Entry, Listed
from pz_core.connectors.http.reading.walk import Walk
from pz_core.errors import Code

_TO_GO_WITHOUT = "If a missed row does no harm, set partial: accept"
_FOR_TIES = f"have the API sort by the id too, or some are missed. {_TO_GO_WITHOUT}"
_REPEATS = "repeats a record of an earlier page, so those with one cursor have no fixed order"
_PASSED_OVER = "passed over records that came again on the next page"


class Joins:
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
        self._seen_in_tie: dict[int, int] = {}
        """For each record that has come with that cursor, hashes of its name and of its values."""

    def joined(self, earlier: Page, later: Page) -> list[Any]:
        """The records of the page that was just fetched, made to follow on from `earlier`."""
        needs_a_look = self._needs_a_look(earlier, later)
        self._length_before = len(earlier.records)
        if not needs_a_look:
            return self._without_repeats(earlier, later)
        again = self._walk.fetch_again(earlier.number)
        if self._order is None and len(again.records) <= len(earlier.records):
            return self._without_repeats(earlier, later)
        edge = Edge(self._listed(earlier), self._listed(again), self._listed(later))
        if edge.may_have_changed_in_place:
            self._warn_of_doubt(earlier)
            if edge.has_all_gone:
                return later.records
        self._refuse_if_lost(edge, earlier, later)
        slipped = edge.slipped(with_new_versions=has_position(self._walk.visit.read))
        if slipped:
            self._client.context.notify("caught up on records that slipped between two pages")
        following = edge.following_without_pushed()
        if len(following) < len(later.records):
            self._client.context.notify(_PASSED_OVER)
        if self._order:
            self._check_tie(edge, slipped + following, later)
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

    def _warn_of_doubt(self, earlier: Page) -> None:
        message = f"{earlier} has changed, and without ids pz cannot tell which records are new"
        hint = f"have the API send a unique `id`, or page by a token. {_TO_GO_WITHOUT}"
        self._client.warn_once(Code.REFUSED, message, hint)

    def _refuse_if_lost(self, edge: Edge, earlier: Page, later: Page) -> None:
        if edge.has_all_gone and earlier.number > 1:
            what = "had none of its records a moment later, so some may have been missed"
            hint = f"run it again when the list is quieter, or page by a token. {_TO_GO_WITHOUT}"
            raise earlier.refusal(what, hint)
        if edge.has_shuffled_tie:
            what = "lists records with the same cursor in another order each time"
            raise earlier.refusal(what, _FOR_TIES)
        if edge.reaches_following:
            later_now = self._listed(self._walk.fetch_next_again(later.number))
            if edge.is_on_both_pages(later_now):
                raise later.refusal(_REPEATS, _FOR_TIES)
            if edge.may_have_changed_on_the_way(later_now):
                self._warn_of_doubt(earlier)

    def _check_tie(self, edge: Edge, new: list[Entry], later: Page) -> None:
        """A database may order a tie anew for each page. A record that repeats hides another."""
        if self._tie != edge.last_cursor:
            self._tie = edge.last_cursor
            self._seen_in_tie.clear()

        def tied(entries: list[Entry]) -> list[Entry]:
            return [entry for entry in entries if entry.cursor == self._tie]

        def values_of(entry: Entry) -> int:
            return hash(edge.naming.lasting_values(entry.record))

        self._seen_in_tie.update((hash(entry.name), values_of(entry)) for entry in tied(edge.was))
        repeats = [entry for entry in tied(new) if hash(entry.name) in self._seen_in_tie]
        if not repeats:
            return
        is_same = (self._seen_in_tie[hash(entry.name)] == values_of(entry) for entry in repeats)
        if edge.naming.by_id and any(is_same):
            raise later.refusal(_REPEATS, _FOR_TIES)
        otherwise = "some share an id" if edge.naming.by_id else "some are equal"
        self._client.warn_once(Code.REFUSED, f"{later} {_REPEATS}, or {otherwise}", _FOR_TIES)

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
