"""Tells the title lines above a header from the header itself.

Lines are titles only on evidence, since a row that is taken for one is lost.
"""

import re
from collections import Counter
from collections.abc import Sequence

from pz_core.connectors.files.readers.records import Record

_VALUE = re.compile(r"\W{0,2}\d[\d\s.,:/TZ+-]*%?")
_MOST_TITLES = 19


def count_titles(records: Sequence[Record]) -> int:
    """How many of a file's first records stand above its header."""
    width = _usual_width(records)
    for index, record in enumerate(records[1 : _MOST_TITLES + 1], 1):
        if len(record.cells) != width or record.filled < 2:
            continue
        above = records[:index]
        if any(_rivals(each, record) for each in above):
            return 0
        if _is_header(record, above, below=records[index + 1 :]):
            return index
    return 0


def _usual_width(records: Sequence[Record]) -> int:
    later_half = records[len(records) // 2 :]
    [(width, _)] = Counter(len(record.cells) for record in later_half).most_common(1)
    return width


def _rivals(earlier: Record, record: Record) -> bool:
    """Whether an earlier record is wide and full enough to be the header instead."""
    return len(earlier.cells) == len(record.cells) and earlier.filled > max(1, record.filled // 2)


def _is_header(record: Record, above: Sequence[Record], below: Sequence[Record]) -> bool:
    width = len(record.cells)
    if all(each.text.startswith("#") and len(each.cells) != width for each in above):
        return True
    has_only_names = not has_values(record)
    is_between_titles_and_rows = _are_lone_texts(above, width) and bool(below)
    follows_a_gap = above[-1].last_line + 1 < record.line
    if follows_a_gap:
        return has_only_names or is_between_titles_and_rows
    if has_only_names and is_between_titles_and_rows:
        return record.filled > 2 or any(map(has_values, below))
    return False


def _are_lone_texts(records: Sequence[Record], width: int) -> bool:
    first = records[0]
    if len(first.cells) == width and first.cells[-1].strip():
        return False  # A header such as `,total` has one name too, but for its last column.
    return all(record.filled == 1 for record in records)


def has_values(record: Record) -> bool:
    return any(map(looks_like_value, record.cells))


def looks_like_value(cell: str) -> bool:
    """Whether it could be a number, an amount or a date, rather than a name."""
    return _VALUE.fullmatch(cell.strip()) is not None
