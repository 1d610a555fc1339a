"""Fetches one page of a read, and finds its records."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from typing import Any

from pz_core.connectors.http import documents, error_reports
from pz_core.connectors.http.documents import MISSING, follow, steps_of
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.sending.client import Client
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.json_shapes import pointer_to
from pz_core.errors import Code, ConnectorError, suggest

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^",<])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"(?P<quoted>[^"]*)"|(?P<bare>[^\s;]+))', re.I)


@dataclass(frozen=True, kw_only=True)
class Page:
    number: int
    fetched_at: datetime
    answer: Answer
    document: Any
    records: list[Any]

    def __str__(self) -> str:
        return f"page {self.number:,} of {self.answer.request}"

    @cached_property
    def digest(self) -> str:
        """A hash of the records alone, since what is around them may change with each request."""
        text = documents.dump(self.records)
        return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

    @property
    def has_no_content(self) -> bool:
        return self.answer.status == HTTPStatus.NO_CONTENT

    @property
    def next_link(self) -> str | None:
        """The link with the relation `next` in the Link header.

        httpx's `Response.links` misses it in `rel="next last"`, in `REL=Next` and in a URL with a
        semicolon, and the read would then end early with no sign.
        """
        for link, parameters in _LINK.findall(self.answer.headers.get("link", "")):
            if "next" in _relations(parameters):
                return str(link)
        return None

    def refusal(self, what: str, hint: str) -> ConnectorError:
        return ConnectorError(Code.REFUSED, f"{self} {what}", hint)

    def required(self, pointer: str, option: str) -> Any:
        """The value at the pointer that `option` gives. It is an error if there is none."""
        found = follow(self.document, steps_of(pointer))
        if found is MISSING:
            known = list(_pointers_in(self.document))[:40]
            hint = suggest(pointer, known) if known else f"remove `{option}`: the body has no keys"
            raise self.refusal(f"has nothing at {pointer}, where `{option}` points", hint)
        return found


def _relations(link_parameters: str) -> list[str]:
    found = _RELATION.search(link_parameters)
    if found is None:
        return []
    return (found["quoted"] or found["bare"] or "").lower().split()


def fetch_page(client: Client, request: Request, options: HttpReadOptions, number: int) -> Page:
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
    if page.has_no_content:
        return page
    try:
        page = replace(page, document=documents.parse(answer.body))
    except ValueError as error:
        _refuse_if_pending(client, page, options)
        what = f"is not valid JSON ({error}){client.excerpt(answer)}"
        raise page.refusal(what, "check `path`, and that `auth` is accepted") from None
    if options.errors_in_body == "fail":
        _heed_error_reports(client, page, options)
    _refuse_if_pending(client, page, options)
    return replace(page, records=_records(page, options))


def _heed_error_reports(client: Client, page: Page, options: HttpReadOptions) -> None:
    steps = steps_of(options.items)
    found = follow(page.document, steps)
    has_records = isinstance(found, list | dict) and bool(found)
    around = error_reports.around_records(page.document, steps, has_records=has_records)
    client.heed(around, str(page), "act on what the API says, and run it again")
    if isinstance(found, dict):
        inside = error_reports.in_place_of_record(found, _declared_keys(options))
        hint = "act on what the API says; if this is an ordinary record, declare its `columns`"
        client.heed(inside, str(page), hint)


def _refuse_if_pending(client: Client, page: Page, options: HttpReadOptions) -> None:
    """Fail on a 202, which says that the result is not ready, unless the records came with it."""
    if page.answer.status != HTTPStatus.ACCEPTED:
        return
    found = follow(page.document, steps_of(options.items))
    if isinstance(found, list) and found:
        return
    declared = {folded(key) for key in _declared_keys(options)}
    if isinstance(found, dict) and any(folded(key) in declared for key in found):
        return
    what = f"is not ready: the API answered 202 Accepted{client.excerpt(page.answer)}"
    raise page.refusal(what, "run it again later; to read this very answer, declare its `columns`")


def _declared_keys(options: HttpReadOptions) -> list[str]:
    """The keys of a record that the declared columns are taken from."""
    keys = []
    for name in options.columns or {}:
        if name not in options.pointers:
            keys.append(name)
        elif steps := steps_of(options.pointers[name]):
            keys.append(steps[0])
    return keys


def _records(page: Page, options: HttpReadOptions) -> list[Any]:
    found = page.required(options.items, "items")
    if found is None or isinstance(found, list):
        return found or []
    if isinstance(found, dict) and not options.pagination:
        return [found]
    lists = [each for each in _pointers_in(page.document) if _is_list(page.document, each)]
    hint = f"write `items: {lists[0]}`" if lists else "point `items` at the list of records"
    raise page.refusal(f"has no list at {options.items or 'its top'}", hint)


def _is_list(document: Any, pointer: str) -> bool:
    return isinstance(follow(document, steps_of(pointer)), list)


def _pointers_in(value: Any, depth: int = 3) -> Iterator[str]:
    """The pointers to the first keys of an object and of the objects in it, for hints."""
    if not isinstance(value, dict) or depth == 0:
        return
    for key in list(value)[:20]:
        yield pointer_to(key)
        yield from (pointer_to(key) + rest for rest in _pointers_in(value[key], depth - 1))
