"""Walks the pages of a read, and refuses to go round in circles."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pz_core.connectors.bounds import Bounds
from pz_core.connectors.http import documents, placeholders
from pz_core.connectors.http.client import Client
from pz_core.connectors.http.documents import MISSING, Number, as_text, follow, steps_of
from pz_core.connectors.http.read_options import HttpReadOptions, Pagination
from pz_core.connectors.http.urls import resolved, with_parameters
from pz_core.connectors.http.wire import Answer, Request
from pz_core.connectors.values.json_records import pointer_to
from pz_core.errors import Code, ConnectorError, suggest

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^",<])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))', re.I)
_HOW_IT_ENDS = "check the names in `pagination`, or end it with `has_more` or `stop_on_short_page`"


@dataclass(frozen=True, kw_only=True)
class Page:
    number: int
    fetched_at: datetime
    answer: Answer
    document: Any
    records: list[Any]

    @cached_property
    def digest(self) -> str:
        """Of the records alone, since what is around them may change with each request."""
        text = documents.dump(self.records)
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

    def refusal(self, what: str, hint: str) -> ConnectorError:
        message = f"page {self.number:,} of {self.answer.request} {what}"
        return ConnectorError(Code.REFUSED, message, hint)


def pages(
    client: Client, url: str, options: HttpReadOptions, bounds: Bounds | None
) -> Iterator[Page]:
    paging, first = options.pagination, _first_request(url, options, bounds)
    request: Request | None = _numbered(first, paging, 0, 0) if paging else first
    requested: set[int] = set()
    digests: dict[str, int] = {}
    rows = 0
    while request:
        requested.add(hash(request))
        page = _fetch(client, request, options, len(requested))
        if paging and page.records:
            digests[page.digest] = digests.get(page.digest, 0) + 1
            # A link vouches for the next page, so equal pages get some benefit of the doubt.
            if digests[page.digest] > (1 if _is_numbered(paging) else 10):
                raise page.refusal("repeats the records of an earlier page", _HOW_IT_ENDS)
        yield page
        rows += len(page.records)
        request = _next_request(client, paging, first, page, rows) if paging else None
        if request and hash(request) in requested:
            raise page.refusal("leads to a request that was made already", _HOW_IT_ENDS)
        if request and page.number >= options.max_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", "raise `max_pages`")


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


def _fetch(client: Client, request: Request, options: HttpReadOptions, number: int) -> Page:
    try:
        answer = client.fetch(request)
    except ConnectorError as error:
        if number == 1:
            raise
        problem = error.problems[0]
        # Not found would mean that there is no such entity, which may be read as empty.
        code = Code.REFUSED if problem.code == Code.NOT_FOUND else problem.code
        raise ConnectorError(code, f"on page {number:,}, {problem.message}", problem.hint) from None
    page = Page(
        number=number, fetched_at=datetime.now(UTC), answer=answer, document=None, records=[]
    )
    if answer.status == 204:
        return page
    try:
        page = replace(page, document=documents.parse(answer.body))
    except ValueError as error:
        what = f"is not valid JSON ({error}){client.excerpt(answer)}"
        raise page.refusal(what, "check `path`, and that `auth` is accepted") from None
    return replace(page, records=_records(page, options))


def _records(page: Page, options: HttpReadOptions) -> list[Any]:
    found = _required(page, options.items, "items")
    if found is None or isinstance(found, list):
        return found or []
    if isinstance(found, dict) and not options.pagination:
        return [found]
    lists = [p for p in _pointers_in(page.document) if _is_list(page.document, p)]
    hint = f"write `items: {lists[0]}`" if lists else "point `items` at the list of records"
    raise page.refusal(f"has no list at {options.items or 'its top'}", hint)


def _is_list(document: Any, pointer: str) -> bool:
    return isinstance(follow(document, steps_of(pointer)), list)


def _pointers_in(value: Any, depth: int = 3) -> Iterator[str]:
    for key in list(value)[:20] if isinstance(value, dict) and depth else ():
        yield pointer_to(key)
        yield from (pointer_to(key) + rest for rest in _pointers_in(value[key], depth - 1))


def _required(page: Page, pointer: str, option: str) -> Any:
    if (found := follow(page.document, steps_of(pointer))) is MISSING:
        known = list(_pointers_in(page.document))[:40]
        hint = suggest(pointer, known) if known else f"remove `{option}`: the body has no keys"
        raise page.refusal(f"has nothing at {pointer}, where `{option}` points", hint)
    return found


def _is_numbered(paging: Pagination) -> bool:
    return paging.strategy in ("page", "offset")


def _numbered(first: Request, paging: Pagination, pages_read: int, rows_read: int) -> Request:
    if not _is_numbered(paging):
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
    if paging.has_more is not None and page.answer.status != 204:
        promised = _required(page, paging.has_more, "has_more")
        if not isinstance(promised, bool):
            raise page.refusal(f"has neither true nor false at {paging.has_more}", _HOW_IT_ENDS)
        if not promised:
            return None
    if _is_numbered(paging):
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
        return page.answer.headers.get(paging.header)
    if paging.pointer is None:
        for link, parameters in _LINK.findall(page.answer.headers.get("link", "")):
            relation = _RELATION.search(parameters)
            if relation and "next" in (relation[1] or relation[2] or "").lower().split():
                return str(link)
        return None
    found = follow(page.document, steps_of(paging.pointer))
    if found is MISSING and page.number == 1 and page.records:
        client.stage.notify(f"read one page only, since it has nothing at {paging.pointer}")
    if found is MISSING or found is None:
        return None
    if type(found) not in (str, int, Number):
        raise page.refusal(f"has no link or token at {paging.pointer}", "check `pointer`")
    return as_text(found)
