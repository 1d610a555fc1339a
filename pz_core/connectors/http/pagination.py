"""Walks the pages of a read, and refuses to go round in circles."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core.connectors.api import Bounds
from pz_core.connectors.http import documents, placeholders
from pz_core.connectors.http.client import Client
from pz_core.connectors.http.completeness import Completeness
from pz_core.connectors.http.documents import MISSING, Number, as_text, follow, steps_of
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.page import Page, fetch_page
from pz_core.connectors.http.read_options import HttpReadOptions, Pagination
from pz_core.connectors.http.urls import resolved, with_parameters

_HOW_IT_ENDS = "check the names in `pagination`, or end it with `has_more` or `stop_on_short_page`"


def pages(
    client: Client, url: str, options: HttpReadOptions, bounds: Bounds | None
) -> Iterator[Page]:
    paging, first = options.pagination, _first_request(url, options, bounds)
    request: Request | None = _numbered(first, paging, 0, 0) if paging else first
    requested: set[int] = set()
    digests: dict[str, int] = {}
    completeness = Completeness(client, options)
    rows = 0
    while request:
        requested.add(hash(request))
        page = fetch_page(client, request, options, len(requested))
        if paging and page.records:
            digests[page.digest] = digests.get(page.digest, 0) + 1
            # A link vouches for the next page, so equal pages get some benefit of the doubt.
            if digests[page.digest] > (1 if paging.is_numbered else 10):
                raise page.refusal("repeats the records of an earlier page", _HOW_IT_ENDS)
        yield page
        rows += len(page.records)
        completeness.count(page)
        request = _next_request(client, paging, first, page, rows) if paging else None
        if request and hash(request) in requested:
            raise page.refusal("leads to a request that was made already", _HOW_IT_ENDS)
        if request and page.number >= options.max_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", "raise `max_pages`")
        if request is None and options.partial is None:
            completeness.judge(page)


def _first_request(url: str, options: HttpReadOptions, bounds: Bounds | None) -> Request:
    values = placeholders.values_of(bounds, options.watermark_format)
    parameters = [
        (name, as_text(item))
        for name, value in placeholders.filled(options.query, values).items()
        for item in (value if isinstance(value, list) else [value])
    ]
    body = placeholders.filled(options.body, values)
    return Request(
        method=options.method,
        url=with_parameters(url, parameters),
        body=None if body is None else documents.dump(body).encode(),
    )


def _numbered(first: Request, paging: Pagination, pages_read: int, rows_read: int) -> Request:
    if not paging.is_numbered:
        return first
    # An offset counts the rows that came, since a server may send fewer than `size`.
    start, passed = (1, pages_read) if paging.strategy == "page" else (0, rows_read)
    position = passed + (start if paging.start is None else paging.start)
    parameters = [(paging.param or paging.strategy, str(position))]
    size_param = paging.size_param or ("limit" if paging.strategy == "offset" else None)
    if size_param and paging.size:
        parameters.append((size_param, str(paging.size)))
    return replace(first, url=with_parameters(first.url, parameters))


def _next_request(
    client: Client, paging: Pagination, first: Request, page: Page, rows_read: int
) -> Request | None:
    promised = False
    if paging.has_more is not None and page.has_no_content:
        if page.number > 1:
            what = "has no content (204), though the page before it said that there is more"
            raise page.refusal(what, "run it again; if the API always ends so, remove `has_more`")
    elif paging.has_more is not None:
        promised = page.required(paging.has_more, "has_more")
        if not isinstance(promised, bool):
            raise page.refusal(f"has neither true nor false at {paging.has_more}", _HOW_IT_ENDS)
        if not promised:
            return None
    if paging.is_numbered:
        fewest = paging.size if paging.stop_on_short_page and paging.size else 1
        goes_on = promised or len(page.records) >= fewest
        return _numbered(first, paging, page.number, rows_read) if goes_on else None
    if not (onward := _link_or_token(client, paging, page)):
        if promised:
            raise page.refusal("says that there is more, but not where", "check `pagination`")
        return None
    if paging.strategy == "cursor":
        return replace(first, url=with_parameters(first.url, [(paging.param or "", onward)]))
    return replace(first, url=resolved(page.answer.request.url, onward))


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
