"""What a page says, beside its list of records, of the rows that it does not hold."""

import re
from collections.abc import Iterator
from typing import Any

from pz_core.connectors.http.documents import as_text, follow, has_id, plain_key
from pz_core.connectors.http.page import Page
from pz_core.connectors.values.json_shapes import pointer_to

_MORE = re.compile("has(more|next|nextpage)|more|(is)?truncated|incompleteresults")
_LAST = re.compile("(is)?last(page)?")
_ONWARD = re.compile("(odata)?next(page|records)?(url|link|cursor|token)?")
_TOTAL_ROWS = re.compile("(odata)?count|total(count|results|items|records|entries|elements|rows)?")
_TOTAL_PAGES = re.compile("(total|num|nb)?pages|pagecount|lastpage")
_ABOUT_THE_LIST = re.compile("meta(data)?|pagination|paging|page|(page)?info|responsemetadata")
_DEEPEST = 3


class Envelope:
    """`steps` lead to the records. A page that is one record has no envelope."""

    def __init__(self, page: Page, steps: list[str]) -> None:
        self._headers = page.answer.headers
        self._document, self._steps = page.document, steps
        self._has_list = isinstance(follow(page.document, steps), list)

    def flag_for_more(self) -> str | None:
        """The pointer to a flag such as `has_more: true` or `isLast: false`."""
        for path, value in self._entries():
            name = plain_key(path[-1])
            if (value is True and _MORE.fullmatch(name)) or (
                value is False and _LAST.fullmatch(name)
            ):
                return "".join(map(pointer_to, path))
        return None

    def way_onward(self) -> str | None:
        """The pointer to a link or a token for the next page."""
        for path, value in self._entries():
            if _ONWARD.fullmatch(plain_key(path[-1])) and _is_filled(value):
                return "".join(map(pointer_to, path))
        return None

    def total_rows(self) -> int | None:
        return self._number(_TOTAL_ROWS)

    def total_pages(self) -> int | None:
        return self._number(_TOTAL_PAGES)

    def _number(self, names: re.Pattern[str]) -> int | None:
        """From the body, or from a header such as X-Total-Count or X-WP-TotalPages."""
        if not self._has_list:
            return None
        stated = [(path[-1], value) for path, value in self._entries() if self._is_on_list(path)]
        stated += [(re.sub("^x-(wp-)?", "", name), value) for name, value in self._headers.items()]
        texts = [as_text(value) for name, value in stated if names.fullmatch(plain_key(name))]
        return max((int(text) for text in texts if re.fullmatch("[0-9]{1,18}", text)), default=None)

    def _is_on_list(self, path: list[str]) -> bool:
        """A `total` may as well be the price of the order whose lines the records are."""
        *above, _ = path
        while above and _ABOUT_THE_LIST.fullmatch(plain_key(above[-1])):
            above.pop()
        return above == self._steps[: len(above)] and not has_id(follow(self._document, path[:-1]))

    def _entries(self) -> Iterator[tuple[list[str], Any]]:
        if self._has_list:
            yield from _entries_of(self._document, [], max(_DEEPEST, len(self._steps) + 1))


def _entries_of(value: Any, path: list[str], depth: int) -> Iterator[tuple[list[str], Any]]:
    if isinstance(value, dict) and len(path) < depth:
        for key, inner in value.items():
            yield [*path, key], inner
            yield from _entries_of(inner, [*path, key], depth)


def _is_filled(value: Any) -> bool:
    """A link may be an object, as in {"href": null}."""
    return any(value.values()) if isinstance(value, dict) else bool(value)
