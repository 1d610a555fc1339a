"""Walks the pages of one visit, and refuses to go round in circles."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from pz_core.connectors.http.documents import MISSING, Number, as_text, follow, steps_of
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.common import HEADER_TEXT
from pz_core.connectors.http.options.endpoint import MOST_PAGES
from pz_core.connectors.http.options.pagination import Pagination
from pz_core.connectors.http.reading.completeness import Completeness
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page, fetch_page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.connectors.http.urls import resolved

_HOW_IT_ENDS = "check the names in `pagination`, or end it with `has_more` or `stop_on_short_page`"
_FOR_MORE_PAGES = (
    "raise `max_pages`. With `cursor_order: asc`, an incremental read leaves the rest to the next "
    "run, unless it has `for_each` or some SQL reads all of it"
)


def pages(visit: Visit, order: Order | None = None) -> Iterator[Page]:
    endpoint, paging = visit.endpoint, visit.endpoint.pagination
    request = visit.request()
    if paging and paging.is_numbered:
        request = _numbered(visit, paging, pages_read=0, rows_read=0)
    most_pages = endpoint.max_pages
    if order and order.counts_pages_itself:
        most_pages = max(most_pages, MOST_PAGES)
    requested: set[int] = set()
    times_seen = Counter[str]()
    completeness = Completeness(visit.client, endpoint)
    rows_read = 0
    for number in count(1):
        requested.add(hash(request))
        page = fetch_page(visit, request, number)
        if paging and page.records:
            times_seen[page.digest] += 1
            if times_seen[page.digest] > _most_equal_pages(paging):
                raise page.refusal("repeats the records of an earlier page", _HOW_IT_ENDS)
        if order:
            order.check(page)
        yield page
        rows_read += len(page.records)
        completeness.count(page)
        following = _next_request(visit, paging, page, rows_read) if paging else None
        if following is None:
            break
        if order and order.ends_here():
            return
        if hash(following) in requested:
            raise page.refusal("leads to a request that was made already", _HOW_IT_ENDS)
        if number >= most_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", _FOR_MORE_PAGES)
        request = following
    if endpoint.partial is None:
        completeness.judge(page)


def _most_equal_pages(paging: Pagination) -> int:
    """A link or a token vouches for the next page, so equal pages get some benefit of the doubt."""
    return 1 if paging.is_numbered else 10


def _numbered(visit: Visit, paging: Pagination, pages_read: int, rows_read: int) -> Request:
    """The request that follows so many pages and rows, under `page` or `offset`."""
    if paging.strategy == "page":
        first_page = 1 if paging.start is None else paging.start
        number = first_page + pages_read
        size_param = paging.size_param
    else:
        # An offset counts the rows that came, since a server may send fewer than `size`.
        number = (paging.start or 0) + rows_read
        size_param = paging.size_param or "limit"
    parameters = {paging.param or paging.strategy: number}
    if size_param and paging.size:
        parameters[size_param] = paging.size
    return visit.request(parameters)


def _next_request(visit: Visit, paging: Pagination, page: Page, rows_read: int) -> Request | None:
    """None if `page` is the last."""
    has_more = _stated_has_more(paging, page)
    if has_more is False:
        return None
    if paging.is_numbered:
        fewest = paging.size if paging.stop_on_short_page and paging.size else 1
        if has_more or len(page.records) >= fewest:
            return _numbered(visit, paging, page.number, rows_read)
        return None
    onward = _link_or_token(visit, paging, page)
    if onward in (None, "", [], {}):
        if has_more:
            raise page.refusal("says that there is more, but not where", "check `pagination`")
        return None
    if paging.strategy != "cursor":
        return replace(visit.request(), url=resolved(page.answer.request.url, as_text(onward)))
    if paging.location == "header" and not re.fullmatch(HEADER_TEXT, as_text(onward)):
        raise page.refusal("has a token that no header can carry", "check `pagination`")
    return visit.request({paging.param or "": onward})


def _stated_has_more(paging: Pagination, page: Page) -> bool | None:
    """What the page says at the `has_more` pointer. None if there is no pointer, or no body."""
    if paging.has_more is None:
        return None
    if page.has_no_content:
        if page.number > 1:
            what = "has no content (204), though the page before it said that there is more"
            raise page.refusal(what, "run it again; if the API always ends so, remove `has_more`")
        return None
    stated = page.required(paging.has_more, "has_more")
    if not isinstance(stated, bool):
        raise page.refusal(f"has neither true nor false at {paging.has_more}", _HOW_IT_ENDS)
    return stated


def _link_or_token(visit: Visit, paging: Pagination, page: Page) -> Any:
    # Most of a parent's lists end on their first page, so that says nothing.
    is_telling = page.number == 1 and page.records and visit.endpoint.for_each is None
    notify = visit.client.context.notify
    if paging.header:
        if paging.header not in page.answer.headers and is_telling:
            notify(f"read one page only, since it has no header {paging.header}")
        return page.answer.headers.get(paging.header)
    if paging.pointer is None:
        return page.answer.next_link
    steps = steps_of(paging.pointer)
    found = follow(page.document, steps)
    if found is MISSING:
        if page.records and "-1" in steps:
            raise page.refusal(f"has records, and nothing at {paging.pointer}", "check `pointer`")
        if is_telling:
            notify(f"read one page only, since it has nothing at {paging.pointer}")
        return None
    # A body can carry a list or an object too, such as the sort values of the last record.
    kinds = (str, int, Number, list, dict) if paging.location == "body" else (str, int, Number)
    if found is not None and type(found) not in kinds:
        raise page.refusal(f"has no link or token at {paging.pointer}", "check `pointer`")
    return found
