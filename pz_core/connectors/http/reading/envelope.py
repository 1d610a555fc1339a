"""What a page says, beside its list of records, of the rows that it does not hold."""

import re
from collections.abc import Iterator
from typing import Any

from pz_core.connectors.http.documents import as_text, follow, has_id, plain_key
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.values.json_shapes import pointer_to

_HAS_MORE = re.compile("has(more|next|nextpage)")
_CUT_SHORT = re.compile("more|(is)?truncated|exceededtransferlimit")
_WITH_GAPS = re.compile("incompleteresults|timedout")
_LAST = re.compile("(is)?last(page)?")
_ONWARD = re.compile("(odata)?next(page|records)?(url|uri|link|cursor|token|offset)?")
_TOTAL_ROWS = re.compile(
    "(odata)?count|total(count|results|items|records|entries|elements|rows)?|numfound|nbhits"
)
_TOTAL_PAGES = re.compile("(total|num|nb)?pages|pagecount|lastpage")
_ABOUT_THE_LIST = re.compile("(response)?meta(data)?|pagination|paging|page|(page|result)?info")
_HEADER_PREFIX = re.compile("^x-(wp-|pagination-)?")
_DEEPEST = 3


class Envelope:
    """The parts of a page around its records, which `steps` lead to.

    A plain record that is the whole page has no envelope.
    """

    def __init__(self, page: Page, steps: list[str]) -> None:
        self._headers = page.answer.headers
        self._document = page.document
        self._steps = steps
        found = follow(page.document, steps)
        # An object may hold many rows, but it is counted as one.
        self._is_countable = not isinstance(found, dict)
        self._exists = bool(steps) or self._is_countable or _has_list(found)

    def flag_for_more(self) -> str | None:
        """The pointer to a flag such as `has_more: true` or `isLast: false`."""
        for path, value in self._entries():
            if _says_there_is_more(plain_key(path[-1]), value):
                return "".join(map(pointer_to, path))
        return None

    def flag_for_gaps(self) -> str | None:
        """The pointer to a flag such as `timed_out: true`, which no later page makes up for."""
        for path, value in self._entries():
            if value is True and _WITH_GAPS.fullmatch(plain_key(path[-1])):
                return "".join(map(pointer_to, path))
        return None

    def way_onward(self) -> str | None:
        """Where there is a link or a token for the next page."""
        entries = list(self._entries())
        about_list = [(path, value) for path, value in entries if self._is_about_list(path)]
        if any(_says_it_is_last(plain_key(path[-1]), value) for path, value in about_list):
            return None
        for path, value in entries:
            name = plain_key(path[-1])
            if _leads_onward(name, value) or (_is_offset_token(name, value) and len(path) == 1):
                return "".join(map(pointer_to, path))
        return "X-Next-Page" if self._headers.get("x-next-page") else None

    def total_rows(self) -> int | None:
        return self._number(_TOTAL_ROWS)

    def total_pages(self) -> int | None:
        return self._number(_TOTAL_PAGES)

    def _number(self, names: re.Pattern[str]) -> int | None:
        """From the body, or from a header such as X-Total-Count or X-WP-TotalPages."""
        if not self._is_countable:
            return None
        stated = [
            (path[-1], _unwrapped(value))
            for path, value in self._entries()
            if self._is_about_list(path)
        ]
        stated += [(_HEADER_PREFIX.sub("", name), value) for name, value in self._headers.items()]
        texts = [as_text(value) for name, value in stated if names.fullmatch(plain_key(name))]
        return max((int(text) for text in texts if re.fullmatch("[0-9]{1,18}", text)), default=None)

    def _is_about_list(self, path: list[str]) -> bool:
        """Whether the key at `path` describes the list of records.

        A `total` may as well be the price of the order whose lines the records are.
        """
        above = path[:-1]
        while above and _ABOUT_THE_LIST.fullmatch(plain_key(above[-1])):
            above.pop()
        if above == ["0"] and self._steps == ["1"]:  # As in [{"total": 9}, [...]].
            return True
        encloses_records = above == self._steps[: len(above)]
        return encloses_records and not has_id(follow(self._document, path[:-1]))

    def _entries(self) -> Iterator[tuple[list[str], Any]]:
        """The path and the value of each key, in objects that are not within a list."""
        depth = max(_DEEPEST, len(self._steps) + 1)
        if isinstance(self._document, list) and self._steps == ["1"]:  # A head, then the list.
            yield from _entries_of(self._document[0], ["0"], depth)
        elif self._exists:
            yield from _entries_of(self._document, [], depth)


def _entries_of(value: Any, path: list[str], depth: int) -> Iterator[tuple[list[str], Any]]:
    if isinstance(value, dict) and len(path) < depth:
        for key, inner in value.items():
            yield [*path, key], inner
            yield from _entries_of(inner, [*path, key], depth)


def _says_there_is_more(name: str, value: Any) -> bool:
    if _HAS_MORE.fullmatch(name):
        return value in (True, "true")
    if value is True:
        return _CUT_SHORT.fullmatch(name) is not None
    return value is False and _LAST.fullmatch(name) is not None


def _says_it_is_last(name: str, value: Any) -> bool:
    if value is False:
        return _HAS_MORE.fullmatch(name) is not None
    return value is True and _LAST.fullmatch(name) is not None


def _leads_onward(name: str, value: Any) -> bool:
    if name in ("link", "links") and isinstance(value, list):
        links = [link for link in value if isinstance(link, dict) and all(link.values())]
        return any("next" in (link.get("rel"), link.get("relation")) for link in links)
    if not _ONWARD.fullmatch(name):
        return False
    if isinstance(value, dict):  # As in {"href": null}.
        return any(value.values())
    return bool(value) and value != -1


def _is_offset_token(name: str, value: Any) -> bool:
    """Whether this is a token for the next page. A number says where this page began."""
    return name == "offset" and isinstance(value, str) and re.search("[a-zA-Z]", value) is not None


def _has_list(record: dict[str, Any]) -> bool:
    return not has_id(record) and any(isinstance(value, list) for value in record.values())


def _unwrapped(total: Any) -> Any:
    """The number in a total, which Elasticsearch writes as {"value": 500, "relation": "eq"}."""
    return total.get("value") if isinstance(total, dict) and "relation" in total else total
