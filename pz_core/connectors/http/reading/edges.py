"""The records that slip between two pages, where the second is asked for by its place."""

from typing import Any, NamedTuple

from pz_core.connectors.http.documents import dump, id_of
from pz_core.connectors.http.reading.cursor_values import Comparable
from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.walk import Walk

_TO_GO_WITHOUT = "If a missed row does no harm, set partial: accept"


class _Key(NamedTuple):
    """What a record is known by. One whose cursor has changed is another, in another place."""

    cursor: Comparable | None
    identity: str


class Edges:
    """After a page, reads the one before it again: a record that has slipped is then on that.

    When an earlier record is removed, or changes and so moves to the end, all later ones move up.
    A last page that was short may also have filled since.
    """

    def __init__(self, walk: Walk, order: Order | None) -> None:
        self._walk = walk
        self._order = order if order and order.is_ascending else None
        self._length_before: int | None = None
        """That of the page before the earlier one."""

    def slipped_between(self, earlier: Page, later: Page) -> list[Any]:
        """`later` is the page that the walk has just fetched."""
        needs_a_look = self._needs_a_look(earlier, later)
        self._length_before = len(earlier.records)
        if not needs_a_look:
            return []
        again = self._walk.fetch_again(earlier.number)
        if self._order is None and len(again.records) <= len(earlier.records):
            return []
        keys, later_keys = self._keys(again), self._keys(later)
        start = end = self._end_of(earlier, keys, later_keys)
        while end < len(keys) and _comes_before(keys[end], later_keys):
            end += 1
        return again.records[start:end]

    def _needs_a_look(self, earlier: Page, later: Page) -> bool:
        visit, length = self._walk.visit, len(earlier.records)
        paging = visit.endpoint.pagination
        if not (paging and length and self._walk.goes_by_place) or visit.endpoint.partial:
            return False
        if self._order is None:
            may_be_short = length not in (paging.size, self._length_before, len(later.records))
            is_blind = paging.strategy == "page" and paging.end_flag is None
            return has_position(visit.read) and is_blind and may_be_short and bool(later.records)
        if later.records:
            return not self._order.is_below_bounds(later.records[0], later)
        return length >= (self._length_before or 0)

    def _end_of(self, earlier: Page, keys: list[_Key], later_keys: list[_Key]) -> int:
        """How many of the page's present `keys` lead up to the last one that it had before."""
        old_keys = self._keys(earlier)
        old_places = {key: place for place, key in enumerate(old_keys)}
        kept = [place for place, key in enumerate(keys) if key in old_places]
        if not kept and earlier.number > 1:
            what = "had none of its records a moment later, so some may have been missed"
            hint = f"run it again when the list is quieter, or page by a token. {_TO_GO_WITHOUT}"
            raise earlier.refusal(what, hint)
        ends_in_a_tie = self._order and later_keys and old_keys[-1].cursor == later_keys[0].cursor
        old_order = [old_places[keys[place]] for place in kept]
        if ends_in_a_tie and old_order != sorted(old_order):
            what = "lists records with the same cursor in another order each time"
            hint = f"have the API sort by the id too, or some are missed. {_TO_GO_WITHOUT}"
            raise earlier.refusal(what, hint)
        return kept[-1] + 1 if kept else 0

    def _keys(self, page: Page) -> list[_Key]:
        keys = []
        for record in page.records:
            cursor = self._order.value_in(record, page) if self._order else None
            id_ = id_of(record) if isinstance(record, dict) else None
            keys.append(_Key(cursor, dump(record if id_ is None else id_)))
        return keys


def _comes_before(key: _Key, later_keys: list[_Key]) -> bool:
    if key in later_keys:
        return False
    first = later_keys[0].cursor if later_keys else None
    return first is None or key.cursor is None or bool(key.cursor <= first)
