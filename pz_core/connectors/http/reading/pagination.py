"""Walks the pages of a read, and refuses to go round in circles."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from pz_core.connectors.api import Bounds
from pz_core.connectors.http import documents, placeholders
from pz_core.connectors.http.documents import MISSING, Number, as_text, follow, steps_of
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.read import HttpReadOptions, Pagination
from pz_core.connectors.http.reading.completeness import Completeness
from pz_core.connectors.http.reading.page import Page, fetch_page
from pz_core.connectors.http.sending.client import Client
from pz_core.connectors.http.urls import resolved, with_parameters

_HOW_IT_ENDS = "check the names in `pagination`, or end it with `has_more` or `stop_on_short_page`"


def pages(
    client: Client, url: str, options: HttpReadOptions, bounds: Bounds | None
) -> Iterator[Page]:
    paging = options.pagination
    first = _first_request(url, options, bounds)
    request = first
    if paging and paging.is_numbered:
        request = _numbered(first, paging, pages_read=0, rows_read=0)
    requested: set[int] = set()
    times_seen = Counter[str]()
    completeness = Completeness(client, options)
    rows_read = 0
    for number in count(1):
        requested.add(hash(request))
        page = fetch_page(client, request, options, number)
        if paging and page.records:
            times_seen[page.digest] += 1
            if times_seen[page.digest] > _most_equal_pages(paging):
                raise page.refusal("repeats the records of an earlier page", _HOW_IT_ENDS)
        yield page
        rows_read += len(page.records)
        completeness.count(page)
        following = _next_request(client, paging, first, page, rows_read) if paging else None
        if following is None:
            break
        if hash(following) in requested:
            raise page.refusal("leads to a request that was made already", _HOW_IT_ENDS)
        if number >= options.max_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", "raise `max_pages`")
        request = following
    if options.partial is None:
        completeness.judge(page)


def _most_equal_pages(paging: Pagination) -> int:
    """A link or a token vouches for the next page, so equal pages get some benefit of the doubt."""
    return 1 if paging.is_numbered else 10


def _first_request(url: str, options: HttpReadOptions, bounds: Bounds | None) -> Request:
    values = placeholders.values_of(bounds, options.watermark_format)
    parameters = []
    for name, value in placeholders.filled(options.query, values).items():
        items = value if isinstance(value, list) else [value]
        parameters += [(name, as_text(item)) for item in items]
    body = placeholders.filled(options.body, values)
    return Request(
        method=options.method,
        url=with_parameters(url, parameters),
        body=None if body is None else documents.dump(body).encode(),
    )


def _numbered(first: Request, paging: Pagination, pages_read: int, rows_read: int) -> Request:
    """The request that follows so many pages and rows, under `page` or `offset`."""
    if paging.strategy == "page":
        first_page = 1 if paging.start is None else paging.start
        number = first_page + pages_read
        size_param = paging.size_param
    else:
        # An offset counts the rows that came, since a server may send fewer than `size`.
        number = (paging.start or 0) + rows_read
        size_param = paging.size_param or "limit"
    parameters = [(paging.param or paging.strategy, str(number))]
    if size_param and paging.size:
        parameters.append((size_param, str(paging.size)))
    return replace(first, url=with_parameters(first.url, parameters))


def _next_request(
    client: Client, paging: Pagination, first: Request, page: Page, rows_read: int
) -> Request | None:
    """None if `page` is the last."""
    has_more = _stated_has_more(paging, page)
    if has_more is False:
        return None
    if paging.is_numbered:
        fewest = paging.size if paging.stop_on_short_page and paging.size else 1
        if has_more or len(page.records) >= fewest:
            return _numbered(first, paging, page.number, rows_read)
        return None
    onward = _link_or_token(client, paging, page)
    if not onward:
        if has_more:
            raise page.refusal("says that there is more, but not where", "check `pagination`")
        return None
    if paging.strategy == "cursor":
        return replace(first, url=with_parameters(first.url, [(paging.param or "", onward)]))
    return replace(first, url=resolved(page.answer.request.url, onward))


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


def _link_or_token(client: Client, paging: Pagination, page: Page) -> str | None:
    if paging.header:
        if paging.header not in page.answer.headers and page.number == 1 and page.records:
            client.context.notify(f"read one page only, since it has no header {paging.header}")
        return page.answer.headers.get(paging.header)
    if paging.pointer is None:
        return page.next_link
    found = follow(page.document, steps_of(paging.pointer))
    if found is MISSING and page.number == 1 and page.records:
        client.context.notify(f"read one page only, since it has nothing at {paging.pointer}")
    if found is MISSING or found is None:
        return None
    if type(found) not in (str, int, Number):
        raise page.refusal(f"has no link or token at {paging.pointer}", "check `pointer`")
    return as_text(found)
