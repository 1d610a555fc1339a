"""What has happened to the end of a page between two looks at it."""

from itertools import takewhile
from typing import Any

from pz_core.connectors.http.reading.pairing import Entry, Listed, naming_for, paired


class Edge:
    """A page as it `was` and as it is `now`, and the `following` one, which was read between."""

    def __init__(self, was: Listed, now: Listed, following: Listed) -> None:
        self.naming = naming_for(was, now, following)
        self.was = self.naming.entries(was)
        self.last_cursor = last = self.was[-1].cursor
        self._following = self.naming.entries(following)
        entries_now = self.naming.entries(now)
        self._old_places = paired(entries_now, self.was)
        self._left = self.was[max(self._old_places.values(), default=-1) + 1 :]
        """Those at its end that were removed, or pushed onto the following page."""
        after_kept = entries_now[max(self._old_places, default=-1) + 1 :]
        self._arrived = [entry for entry in after_kept if not _is_less(entry.cursor, last)]

    @property
    def has_all_gone(self) -> bool:
        return not self._old_places

    @property
    def has_shuffled_tie(self) -> bool:
        last = self.last_cursor
        if last is None or not self._following or self._following[0].cursor != last:
            return False
        places = [at for at in self._old_places.values() if self.was[at].cursor == last]
        return places != sorted(places)

    @property
    def may_have_changed_in_place(self) -> bool:
        """Whether what seems to have slipped may be one that left, with a field that differs."""
        if self.naming.by_id:
            return False
        return _share_a_cursor(self.slipped(with_new_versions=True), self._left)

    @property
    def reaches_following(self) -> bool:
        """Whether one that has arrived may be from the following page."""
        return _share_a_cursor(self._arrived, self._following)

    def is_on_both_pages(self, following_now: Listed) -> bool:
        """A record that has come from the following page must have left it."""
        places = paired(self._arrived, self._following)
        moved = [self._arrived[place] for place in places]
        return bool(paired(moved, self.naming.entries(following_now)))

    def may_have_changed_on_the_way(self, following_now: Listed) -> bool:
        """Whether what seems to have slipped may be of the following page, which has moved up."""
        if self.naming.by_id or paired(self._following[:1], self.naming.entries(following_now)):
            return False
        return _share_a_cursor(self.slipped(with_new_versions=True), self._following)

    def slipped(self, *, with_new_versions: bool) -> list[Entry]:
        """What has arrived, up to where the following page begins."""
        following = self._following
        on_following = paired(self._arrived, following)
        first = following[0].cursor if following else None
        read_already = set() if following or with_new_versions else self._ids_that_have_gone()

        def has_slipped(place: int) -> bool:
            entry = self._arrived[place]
            is_new_version = entry.name in read_already
            return not (place in on_following or is_new_version or _is_less(first, entry.cursor))

        places = takewhile(has_slipped, range(len(self._arrived)))
        return [self._arrived[place] for place in places]

    def following_without_pushed(self) -> list[Entry]:
        pushed = paired(self._following, self._left)
        return [entry for place, entry in enumerate(self._following) if place not in pushed]

    def _ids_that_have_gone(self) -> set[str | None]:
        """Empty for a history, in which an id comes with several cursors."""
        ids = {entry.name for entry in self.was}
        if not self.naming.by_id or len(ids) < len(self.was):
            return set()
        return ids - {self.was[place].name for place in self._old_places.values()}


def _share_a_cursor(these: list[Entry], those: list[Entry]) -> bool:
    return not {entry.cursor for entry in these}.isdisjoint(entry.cursor for entry in those)


def _is_less(cursor: Any, other: Any) -> bool:
    return cursor is not None and other is not None and bool(cursor < other)
