"""Finds the same record in two answers, although some of its fields may differ each time."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pz_core.connectors.http.documents import dump, plain_key
from pz_core.connectors.http.reading.cursor_values import Comparable

FieldPath = tuple[str | int, ...]
Field = tuple[FieldPath, str]
Naming = Callable[[Any], str | None]
Listed = Sequence[tuple[Any, Comparable | None]]
"""The records of a page, each with its cursor."""


class Entry(NamedTuple):
    record: Any
    cursor: Comparable | None
    name: str | None
    """Its id, or else the values that last."""

    @property
    def key(self) -> tuple[Comparable | None, str | None]:
        """A record whose cursor has changed is another, in another place."""
        return self.cursor, self.name


class Looks(NamedTuple):
    """A page as it `was` and as it is `now`, and the `following` one, which was read between."""

    was: list[Entry]
    now: list[Entry]
    following: list[Entry]
    has_ids: bool

    def any_resembles_a_following_one(self, entries: Sequence[Entry]) -> bool:
        """Whether one has the cursor of such a record, and a value that no other record had."""
        known = self.was + self.following
        counts = Counter(field for each in known for field in _fields(each.record))
        shared = _with_cursors(entries) & _with_cursors(self.following)
        return any(counts[field] == 1 for _, field in shared)


def looks_at(was: Listed, now: Listed, following: Listed) -> Looks:
    """Names the records of all three in one way.

    Only `id` and `uuid` count as ids: `order_id` may be another table's, and `request_id` is new
    in each answer.
    """

    def named(name_of: Naming) -> tuple[list[Entry], list[Entry], list[Entry]]:
        return _entries(was, name_of), _entries(now, name_of), _entries(following, name_of)

    pages = named(_id_of)
    if all(are_distinct(page) and all(entry.name for entry in page) for page in pages):
        return Looks(*pages, has_ids=True)
    if passing := _passing_fields(was, now):
        looks = Looks(*named(lambda record: _without(passing, record)), has_ids=False)
        # If the list has moved by a whole page, the fields that tell records apart seem to pass.
        if are_distinct(looks.was) and are_distinct(looks.now) and paired(looks.now, looks.was):
            return looks
    return Looks(*named(lambda record: _without((), record)), has_ids=False)


def _entries(page: Listed, name_of: Naming) -> list[Entry]:
    return [Entry(record, cursor, name_of(record)) for record, cursor in page]


def are_distinct(entries: Sequence[Entry]) -> bool:
    return len({entry.key for entry in entries}) == len(entries)


def paired(these: Sequence[Entry], those: Sequence[Entry]) -> dict[int, int]:
    """For each place in `these`, the same record's in `those`, if it is there."""
    free: defaultdict[object, deque[int]] = defaultdict(deque)
    for place, entry in enumerate(those):
        free[entry.key].append(place)
    pairs = {}
    for place, entry in enumerate(these):
        if places := free[entry.key]:
            pairs[place] = places.popleft()
    return pairs


def _id_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    fields = {plain_key(key): value for key, value in record.items()}
    found = fields.get("id", fields.get("uuid"))
    return None if found is None else dump(found)


def _passing_fields(was: Listed, now: Listed) -> set[FieldPath]:
    """Those of which no value has lasted, as with a link that is signed anew for each answer."""
    old = {field for record, _ in was for field in _fields(record)}
    new = {field for record, _ in now for field in _fields(record)}
    return (_paths(old) & _paths(new)) - _paths(old & new)


def _paths(fields: set[Field]) -> set[FieldPath]:
    return {path for path, _ in fields}


def _with_cursors(entries: Sequence[Entry]) -> set[tuple[Comparable | None, Field]]:
    return {(entry.cursor, field) for entry in entries for field in _fields(entry.record)}


def _without(paths: Collection[FieldPath], record: Any) -> str:
    return repr(sorted(field for field in _fields(record) if field[0] not in paths))


def _fields(value: Any, path: FieldPath = ()) -> Iterator[Field]:
    """Each value that is not null, at any depth, as text."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(inner, (*path, key))
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from _fields(inner, (*path, place))
    elif value is not None:
        yield path, repr(value)
