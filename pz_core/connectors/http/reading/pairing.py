"""Finds the same record in two answers, although some of its fields may differ each time."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pz_core.connectors.http.documents import dump, plain_key
from pz_core.connectors.http.reading.cursor_values import Comparable

FieldPath = tuple[str | int, ...]
Field = tuple[FieldPath, str]
Listed = Sequence[tuple[Any, Comparable | None]]
"""The records of a page, each with its cursor."""


class Entry(NamedTuple):
    record: Any
    cursor: Comparable | None
    name: str | None
    """Its id, or else its lasting values."""

    @property
    def key(self) -> tuple[Comparable | None, str | None]:
        """A record whose cursor has changed is another, in another place."""
        return self.cursor, self.name


class Naming(NamedTuple):
    """How the records of a list are known again."""

    by_id: bool = False
    passing: frozenset[FieldPath] = frozenset()
    """The fields that are new in each answer, as a signed link is."""

    def entries(self, page: Listed) -> list[Entry]:
        name_of = _id_of if self.by_id else self.lasting_values
        return [Entry(record, cursor, name_of(record)) for record, cursor in page]

    def lasting_values(self, record: Any) -> str:
        return repr(sorted(field for field in _fields(record) if field[0] not in self.passing))


def naming_for(was: Listed, now: Listed, following: Listed) -> Naming:
    """From two looks at one page, and the page after it."""
    pages = [Naming(by_id=True).entries(page) for page in (was, now, following)]
    by_id = all(_are_distinct(page) and all(entry.name for entry in page) for page in pages)
    return Naming(by_id, _passing_fields(was, now))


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


def _are_distinct(entries: Sequence[Entry]) -> bool:
    return len({entry.key for entry in entries}) == len(entries)


def _id_of(record: Any) -> str | None:
    """No other name counts: `order_id` may be another table's, and a `uuid` the request's."""
    fields = record.items() if isinstance(record, dict) else ()
    ids = [value for key, value in fields if plain_key(key) == "id" and value is not None]
    return dump(ids) if ids else None


def _passing_fields(was: Listed, now: Listed) -> frozenset[FieldPath]:
    """Those of which no value has lasted."""
    if was == now:
        return frozenset()
    old = {field for record, _ in was for field in _fields(record)}
    new = {field for record, _ in now for field in _fields(record)}
    naming = Naming(passing=(_paths(old) & _paths(new)) - _paths(old & new))
    before, after = naming.entries(was), naming.entries(now)
    # If the list has moved by a whole page, the fields that tell records apart seem to pass too.
    is_same_page = _are_distinct(before) and _are_distinct(after) and paired(after, before)
    return naming.passing if is_same_page else frozenset()


def _paths(fields: set[Field]) -> frozenset[FieldPath]:
    return frozenset(path for path, _ in fields)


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
