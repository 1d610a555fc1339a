"""Finds the same record in two answers, although some of its fields may differ each time."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pz_core.connectors.http.documents import dump
from pz_core.connectors.http.reading.cursor_values import Comparable

# As in id, order_id, orderId, key and line-number.
_NAMES_A_RECORD = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|number))$|[a-z](Id|ID|Key|Number)$")


class Entry(NamedTuple):
    """A record of a page. One whose cursor has changed is another, in another place."""

    record: Any
    cursor: Comparable | None
    ids: str | None
    """Its fields that look like ids, if those tell it from the others."""


def entries_of(records: Sequence[Any], cursors: Sequence[Comparable | None]) -> list[Entry]:
    ids = list(map(_ids_of, records))
    if len(set(ids)) < len(ids):  # As the lines of an order share its id.
        ids = [None] * len(ids)
    return list(map(Entry, records, cursors, ids))


def _ids_of(record: Any) -> str | None:
    fields = record.items() if isinstance(record, dict) else ()
    ids = {key: value for key, value in fields if _NAMES_A_RECORD.search(key)}
    return dump(dict(sorted(ids.items()))) if ids else None


def paired(these: Sequence[Entry], those: Sequence[Entry]) -> dict[int, int]:
    """For each place in `these`, the same record's in `those`. Equal records go before ids."""
    pairs: dict[int, int] = {}
    _pair_by(lambda entry: dump(entry.record), these, those, pairs)
    _pair_by(lambda entry: entry.ids, these, those, pairs)
    return dict(sorted(pairs.items()))


def _pair_by(
    text_of: Callable[[Entry], str | None],
    these: Sequence[Entry],
    those: Sequence[Entry],
    pairs: dict[int, int],
) -> None:
    taken = set(pairs.values())
    free: defaultdict[object, deque[int]] = defaultdict(deque)
    for place, entry in enumerate(those):
        if place not in taken and (text := text_of(entry)) is not None:
            free[entry.cursor, text].append(place)
    for place, entry in enumerate(these):
        if place not in pairs and (places := free[entry.cursor, text_of(entry)]):
            pairs[place] = places.popleft()
