"""Fetches one page of a read, and finds its records."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from typing import Any

from pz_core.connectors.http import documents, error_reports
from pz_core.connectors.http.documents import MISSING, follow, steps_of
from pz_core.connectors.http.messages import Answer, Request
from pz_core.connectors.http.options.endpoint import Endpoint
from pz_core.connectors.http.reading.visits import Parent, Visit
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.json_shapes import pointer_to
from pz_core.errors import Code, ConnectorError, suggest
from pz_core.frozen import Frozen


class Page(Frozen, kw_only=True):
    parent: Parent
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


def fetch_page(visit: Visit, request: Request, number: int) -> Page:
    answer = visit.first_answer(request) if number == 1 else _later_answer(visit, request, number)
    return page_of(answer, visit, number)


def _later_answer(visit: Visit, request: Request, number: int) -> Answer:
    try:
        return visit.client.fetch(request)
    except ConnectorError as error:
        problem = error.problems[0]
        # Not found would mean that there is no such entity, which may be read as empty.
        code = Code.REFUSED if problem.code == Code.NOT_FOUND else problem.code
        raise ConnectorError(code, f"on page {number:,}, {problem.message}", problem.hint) from None


def page_of(answer: Answer, visit: Visit, number: int = 1) -> Page:
    page = Page(
        parent=visit.parent,
        number=number,
        fetched_at=datetime.now(UTC),
        answer=answer,
        document=None,
        records=[],
    )
    if page.has_no_content:
        return page
    try:
        page = replace(page, document=documents.parse(answer.body))
    except ValueError as error:
        _refuse_if_pending(page, visit)
        what = f"is not valid JSON ({error}){visit.client.excerpt(answer)}"
        hint = "check `path`, and that `auth` is accepted; for CSV and the like, add `file`"
        raise page.refusal(what, hint) from None
    heed_error_reports(page.document, str(page), visit)
    _refuse_if_pending(page, visit)
    return replace(page, records=_records(page, visit.endpoint))


def heed_error_reports(document: Any, subject: str, visit: Visit) -> None:
    client, endpoint = visit.client, visit.endpoint
    hint = "act on what the API says, and run it again"
    if endpoint.error_pointer is not None:
        client.heed(error_reports.at(document, steps_of(endpoint.error_pointer)), subject, hint)
    if endpoint.errors_in_body == "ignore":
        return
    steps = steps_of(endpoint.items)
    found = follow(document, steps)
    has_records = isinstance(found, list | dict) and bool(found)
    around = error_reports.around_records(document, steps, has_records=has_records)
    client.heed(around, subject, hint)
    if isinstance(found, dict):
        inside = error_reports.in_place_of_record(found, visit.expected_keys)
        hint = "act on what the API says; if this is an ordinary record, declare its `columns`"
        client.heed(inside, subject, hint)


def _refuse_if_pending(page: Page, visit: Visit) -> None:
    """Fail on a 202, which says that the result is not ready, unless the records came with it."""
    if page.answer.status != HTTPStatus.ACCEPTED:
        return
    found = follow(page.document, steps_of(visit.endpoint.items))
    if isinstance(found, list) and found:
        return
    expected = {folded(key) for key in visit.expected_keys}
    if isinstance(found, dict) and any(folded(key) in expected for key in found):
        return
    what = f"is not ready: the API answered 202 Accepted{visit.client.excerpt(page.answer)}"
    raise page.refusal(what, "run it again later; to read this very answer, declare its `columns`")


def _records(page: Page, endpoint: Endpoint) -> list[Any]:
    found = page.required(endpoint.items, "items")
    if found is None or isinstance(found, list):
        return found or []
    if isinstance(found, dict) and not endpoint.pagination:
        return [found]
    lists = [each for each in _pointers_in(page.document) if _is_list(page.document, each)]
    hint = f"write `items: {lists[0]}`" if lists else "point `items` at the list of records"
    raise page.refusal(f"has no list at {endpoint.items or 'its top'}", hint)


def _is_list(document: Any, pointer: str) -> bool:
    return isinstance(follow(document, steps_of(pointer)), list)


def _pointers_in(value: Any, depth: int = 3) -> Iterator[str]:
    """The pointers to the first keys of an object and of the objects in it, for hints."""
    if not isinstance(value, dict) or depth == 0:
        return
    for key in list(value)[:20]:
        yield pointer_to(key)
        yield from (pointer_to(key) + rest for rest in _pointers_in(value[key], depth - 1))
