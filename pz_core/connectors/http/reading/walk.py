"""From a first request to the last page that it leads to, without going round in circles."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pz_core.connectors.http.documents import MISSING, Number, as_text, follow, plain_key, steps_of
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.common import HEADER_TEXT
from pz_core.connectors.http.options.pagination import Pagination
from pz_core.connectors.http.reading.completeness import Completeness
from pz_core.connectors.http.reading.page import Page, fetch_page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.connectors.http.urls import resolved

_HOW_IT_ENDS = (
    "check the names in `pagination`, or end it with `has_more`, `is_last` or `stop_on_short_page`"
)
_PLACE = re.compile("p|pg|page(id|no|num|number|index|offset)?|offset|skip|start(at|index)?|from")
_NO_PLACE = re.compile(".*(id|size|limit)|count|perpage|maxresults")
"""Such a value equals the number of rows read only by chance."""
_MOST_DIGITS_OF_PLACE = 8
"""A Unix time has more."""


class Walk:
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self._paging = paging = visit.endpoint.pagination
        self._requested: set[int] = set()
        self._times_seen = Counter[str]()
        self._completeness = Completeness(visit.client, visit.endpoint)
        self._pages_read = 0
        self._rows_read = 0
        self.goes_by_place = False
        """Whether the next page is so many rows in, and so moves when an earlier row does."""
        self._passed: Request | None = None
        self._next: Request | None = (
            self._numbered(paging) if paging and paging.is_numbered else visit.request()
        )

    @property
    def has_ended(self) -> bool:
        return self._next is None

    def fetch(self, number: int) -> Page:
        """The next page, which is to have this number among those of the visit."""
        assert self._next is not None
        self._requested.add(hash(self._next))
        page, paging = fetch_page(self.visit, self._next, number), self._paging
        if paging and page.records:
            self._times_seen[page.digest] += 1
            if self._times_seen[page.digest] > _most_equal_pages(paging):
                raise page.refusal("repeats the records of an earlier page", _HOW_IT_ENDS)
        return page

    def fetch_again(self, number: int) -> Page:
        """The page that the walk has last moved past, as it is now."""
        assert self._passed is not None
        return fetch_page(self.visit, _past_caches(self._passed), number)

    def fetch_next_again(self, number: int) -> Page:
        """The page that `fetch` has last given, as it is now."""
        assert self._next is not None
        return fetch_page(self.visit, _past_caches(self._next), number)

    def move_past(self, page: Page) -> None:
        self._passed = self._next
        self._pages_read += 1
        self._rows_read += len(page.records)
        self._completeness.count(page)
        self._next = self._request_after(page, self._paging) if self._paging else None
        self.goes_by_place = self._next_is_a_place(page)
        if self._next is None and self.visit.endpoint.partial is None:
            self._completeness.judge(page)
        if self._next is not None and hash(self._next) in self._requested:
            raise page.refusal("leads to a request that was made already", _HOW_IT_ENDS)

    def _next_is_a_place(self, page: Page) -> bool:
        """Under a link or a token, a number is taken for one by its name or by its value."""
        if self._paging is None or self._passed is None or self._next is None:
            return False
        if self._paging.is_numbered:
            return True
        if self._paging.strategy == "cursor":
            if "-1" in steps_of(self._paging.pointer or ""):
                return False  # It is a value of the last record.
            changed = {(self._paging.param or "", as_text(link_or_token(page, self._paging)))}
        else:
            changed = _parameters(self._next) - _parameters(self._passed)
        counts = (self._pages_read, self._pages_read + 1, self._rows_read, self._rows_read + 1)
        return any(_is_a_place(plain_key(name), value, counts) for name, value in changed)

    def _numbered(self, paging: Pagination) -> Request:
        """The next request under `page` or `offset`."""
        if paging.strategy == "page":
            first_page = 1 if paging.start is None else paging.start
            number = first_page + self._pages_read
            size_param = paging.size_param
        else:
            # An offset counts the rows that came, since a server may send fewer than `size`.
            number = (paging.start or 0) + self._rows_read
            size_param = paging.size_param or "limit"
        parameters = {paging.param or paging.strategy: number}
        if size_param and paging.size:
            parameters[size_param] = paging.size
        return self.visit.request(parameters)

    def _request_after(self, page: Page, paging: Pagination) -> Request | None:
        """None if `page` is the last."""
        has_more = self._stated_has_more(page, paging)
        if has_more is False:
            return None
        if paging.is_numbered:
            fewest = paging.size if paging.stop_on_short_page and paging.size else 1
            return self._numbered(paging) if has_more or len(page.records) >= fewest else None
        onward = link_or_token(page, paging)
        if onward in (MISSING, None, "", [], {}):
            if has_more:
                raise page.refusal("says that there is more, but not where", "check `pagination`")
            return None
        if paging.strategy != "cursor":
            link = resolved(page.answer.request.url, as_text(onward))
            return replace(self.visit.request(), url=link)
        if paging.location == "header" and not re.fullmatch(HEADER_TEXT, as_text(onward)):
            raise page.refusal("has a token that no header can carry", "check `pagination`")
        return self.visit.request({paging.param or "": onward})

    def _stated_has_more(self, page: Page, paging: Pagination) -> bool | None:
        """What the page says at `has_more` or `is_last`. None with neither, or with no body."""
        if paging.end_flag is None:
            return None
        option = "is_last" if paging.has_more is None else "has_more"
        if page.has_no_content:
            if self._pages_read > 1:
                what = "has no content (204), though the page before it said that there is more"
                raise page.refusal(
                    what, f"run it again; if the API always ends so, remove `{option}`"
                )
            return None
        stated = page.required(paging.end_flag, option)
        if not isinstance(stated, bool):
            raise page.refusal(f"has neither true nor false at {paging.end_flag}", _HOW_IT_ENDS)
        return stated if option == "has_more" else not stated


def _past_caches(request: Request) -> Request:
    return replace(request, headers=(*request.headers, ("cache-control", "no-cache")))


def _is_a_place(name: str, value: str, counts: tuple[int, ...]) -> bool:
    if _PLACE.fullmatch(name):
        return value.isdecimal() and len(value) <= _MOST_DIGITS_OF_PLACE
    return value in map(str, counts) and not _NO_PLACE.fullmatch(name)


def _parameters(request: Request) -> set[tuple[str, str]]:
    """Those of the query, and of a path such as /page/2."""
    url = urlsplit(request.url)
    return {*parse_qsl(url.query), *pairwise(url.path.split("/"))}


def _most_equal_pages(paging: Pagination) -> int:
    """A link or a token vouches for the next page, so equal pages get some benefit of the doubt."""
    return 1 if paging.is_numbered else 10


def link_or_token(page: Page, paging: Pagination) -> Any:
    """MISSING if the page lacks the key or the header that would hold it."""
    if paging.header:
        return page.answer.headers.get(paging.header, MISSING)
    if paging.pointer is None:
        return page.answer.next_link
    steps = steps_of(paging.pointer)
    found = follow(page.document, steps)
    if found is MISSING and page.records and "-1" in steps:
        raise page.refusal(f"has records, and nothing at {paging.pointer}", "check `pointer`")
    # A body can carry a list or an object too, such as the sort values of the last record.
    kinds = (str, int, Number, list, dict) if paging.location == "body" else (str, int, Number)
    if found is not MISSING and found is not None and type(found) not in kinds:
        raise page.refusal(f"has no link or token at {paging.pointer}", "check `pointer`")
    return found
