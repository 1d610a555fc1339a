"""Notices a read that ends although the API has said that it holds more."""

import re
from http import HTTPStatus

from pz_core.connectors.http.client import Client
from pz_core.connectors.http.documents import as_text, follow, steps_of
from pz_core.connectors.http.page import Page, pointers_in
from pz_core.connectors.http.read_options import HttpReadOptions
from pz_core.errors import Code

# As in `0-24/319`, `items 0-24/*` and `*/319`.
_CONTENT_RANGE = re.compile(
    r"(?:(?P<unit>[a-z][\w-]*)[ =])?(?:(?P<first>[0-9]{1,18})-(?P<last>[0-9]{1,18})|\*)"
    r"/(?:(?P<total>[0-9]{1,18})|\*)"
)
_LIMIT_PARAMETER = re.compile(r"limit|size|per_?page|top|count|max|_end", re.I)
_MORE_POINTER = re.compile(
    r"/(@odata\.)?(has_?(more|next_?page)|next(_?page|records)?_?(url|link|cursor|token)?)$", re.I
)


class Completeness:
    """Is shown each page of one read, and judges the read at its end."""

    def __init__(self, client: Client, options: HttpReadOptions) -> None:
        self._client, self._options = client, options
        self._skipped = 0
        self._rows = 0
        self._total: int | None = None

    def count(self, page: Page) -> None:
        rows, stated = len(page.records), _content_range(page)
        if stated and stated["unit"] != "bytes":
            if stated["first"] and page.records:
                # One record may be an object that holds all the rows of the range.
                if not _has_list(page, self._options):
                    rows = int(stated["last"]) - int(stated["first"]) + 1
                if page.number == 1:
                    self._skipped = int(stated["first"])
            if stated["total"]:
                # The least of the totals, since rows may be added or removed during the read.
                total = int(stated["total"])
                self._total = total if self._total is None else min(self._total, total)
        self._rows += rows

    def judge(self, last: Page) -> None:
        paging = self._options.pagination
        if self._total is not None:
            if self._skipped + self._rows < self._total:
                what = f"ends the read at {self._rows:,} of {self._total:,} rows, by Content-Range"
                self._rows_are_left_out(last, what)
                return
        elif not paging and _is_partial(last):
            self._rows_are_left_out(last, "is only a part: the API answered 206 Partial Content")
            return
        if not paging:
            self._warn_of_a_next_page(last)
        elif paging.stop_on_short_page and last.records and last.next_link:
            what = "is short, but links to a next page, which is not read"
            self._warn(last, what, "lower `size`, or write `pagination: { strategy: link_header }`")
        elif paging.has_more is None and _says_it_has_more(last):
            self._warn(last, "ends the read, and says that there is more", "check `pagination`")
        elif last.has_no_content and last.number > 1 and not paging.is_numbered:
            what = (
                "has no content (204), though the page before it led there; it is taken for the end"
            )
            self._warn(last, what, "check that no rows are missing; `has_more` can mark the end")

    def _rows_are_left_out(self, last: Page, what: str) -> None:
        if self._options.pagination:
            raise last.refusal(what, "check `pagination`; a server may send fewer rows than `size`")
        hint = "to read them all, add `pagination`, as in `pagination: { strategy: offset }`"
        if not self._asks_for_a_part():
            raise last.refusal(what, hint)
        self._warn(last, what, hint)

    def _asks_for_a_part(self) -> bool:
        """Whether the request itself, and not a cap of the server, has limited the rows."""
        query, headers = self._options.query, self._client.api.options.headers
        if any(name.lower() == "range" for name in [*query, *headers]):
            return True
        limits = [as_text(value) for name, value in query.items() if _LIMIT_PARAMETER.search(name)]
        return str(self._rows) in limits

    def _warn_of_a_next_page(self, page: Page) -> None:
        if page.next_link:
            hint = "to read them all, write `pagination: { strategy: link_header }`"
            self._warn(page, "links to a next page, which is not read", hint)
        elif _has_list(page, self._options) and (pointer := _pointer_to_more(page)):
            what = f"tells of a next page at {pointer}, which is not read"
            self._warn(page, what, "to read them all, add `pagination`")

    def _warn(self, page: Page, what: str, hint: str) -> None:
        message = self._client.api.credentials.scrub(f"{page} {what}")
        self._client.stage.warn(Code.REFUSED, message, hint)


def _content_range(page: Page) -> re.Match[str] | None:
    return _CONTENT_RANGE.fullmatch(page.answer.headers.get("content-range", "").strip().lower())


def _is_partial(page: Page) -> bool:
    """A range of bytes is whole, or it would not have parsed as JSON."""
    stated = _content_range(page)
    is_of_bytes = stated is not None and stated["unit"] == "bytes"
    return page.answer.status == HTTPStatus.PARTIAL_CONTENT and not is_of_bytes


def _has_list(page: Page, options: HttpReadOptions) -> bool:
    return isinstance(follow(page.document, steps_of(options.items)), list)


def _pointer_to_more(page: Page) -> str | None:
    for pointer in filter(_MORE_POINTER.search, pointers_in(page.document)):
        if follow(page.document, steps_of(pointer)):
            return pointer
    return None


def _says_it_has_more(page: Page) -> bool:
    flags = filter(_MORE_POINTER.search, pointers_in(page.document))
    return any(follow(page.document, steps_of(pointer)) is True for pointer in flags)
