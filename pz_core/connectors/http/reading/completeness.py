"""Notices a read that ends although the API has said that it holds more."""

import re
from http import HTTPStatus
from typing import NamedTuple

from pz_core.connectors.http.documents import as_text, follow, steps_of
from pz_core.connectors.http.messages import Answer
from pz_core.connectors.http.options.endpoint import Endpoint
from pz_core.connectors.http.reading.envelope import Envelope
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.sending.client import Client
from pz_core.errors import Code, counted

# As in `0-24/319`, `items 0-24/*` and `*/319`.
_CONTENT_RANGE = re.compile(
    r"(?:(?P<unit>[a-z][\w-]*)[ =])?(?:(?P<first>[0-9]{1,18})-(?P<last>[0-9]{1,18})|\*)"
    r"/(?:(?P<total>[0-9]{1,18})|\*)"
)
_LIMIT_PARAMETER = re.compile(r"limit|size|per_?page|top|count|max|_end", re.I)


class _Doubt(NamedTuple):
    """A sign that the read got the wrong rows, and what to do about it."""

    what: str
    hint: str


class Completeness:
    """Is shown each page of one read, and judges the read at its end."""

    def __init__(self, client: Client, endpoint: Endpoint) -> None:
        self._client = client
        self._endpoint = endpoint
        self._pages = 0
        self._rows = 0
        self._fullest_page = 0
        # What Content-Range headers have stated.
        self._skipped = 0
        self._range_total: int | None = None
        # What bodies and other headers have stated, which is less sure.
        self._least_total: int | None = None
        self._greatest_total = 0
        self._pages_unread = 0

    def count(self, page: Page) -> None:
        self._pages += 1
        rows = len(page.records)
        stated = _content_range(page.answer)
        if stated and stated["unit"] != "bytes":
            if stated["first"] and page.records:
                # One record may be an object that holds all the rows of the range.
                if not _has_list(page, self._endpoint):
                    rows = int(stated["last"]) - int(stated["first"]) + 1
                if self._pages == 1:
                    self._skipped = int(stated["first"])
            if stated["total"]:
                self._range_total = _least(self._range_total, int(stated["total"]))
        if self._endpoint.partial is None and (pointer := self._envelope(page).flag_for_gaps()):
            self._warn(page, f"says at {pointer} that rows are missing", "run it again")
        if page.records or self._pages == 1:  # An empty page may well state a total of 0.
            self._note_totals(page)
        self._rows += rows
        self._fullest_page = max(self._fullest_page, rows)

    def _note_totals(self, page: Page) -> None:
        envelope = self._envelope(page)
        total = envelope.total_rows()
        if total is not None:
            self._least_total = _least(self._least_total, total)
            self._greatest_total = max(self._greatest_total, total)
        if page.records:
            self._pages_unread = (envelope.total_pages() or 0) - self._pages

    def judge(self, last: Page) -> None:
        """Fail if rows are surely left out, and warn if they may be."""
        total = self._range_total
        if total is not None and self._skipped + self._rows < total:
            what = f"ends the read at {self._rows:,} of {total:,} rows, by Content-Range"
            self._report_rows_left_out(last, what)
        elif total is None and not self._endpoint.pagination and _is_partial(last):
            what = "is only a part: the API answered 206 Partial Content"
            self._report_rows_left_out(last, what)
        elif doubt := self._sign_of_next_page(last) or self._sign_in_totals():
            self._warn(last, doubt.what, doubt.hint)

    @property
    def _usual_hint(self) -> str:
        if self._endpoint.pagination:
            return "check `pagination`"
        return "to read them all, add `pagination`"

    def _sign_of_next_page(self, last: Page) -> _Doubt | None:
        paging = self._endpoint.pagination
        is_numbered = paging is not None and paging.is_numbered
        if paging is None or paging.end_flag is None:
            link_hint = "to read them all, write `pagination: { strategy: link_header }`"
            if last.answer.next_link and not is_numbered:
                return _Doubt("links to a next page, which is not read", link_hint)
            # Where pz numbers the pages, a link from an empty page tells nothing.
            if last.answer.next_link and last.records:
                return _Doubt("is short, but links to a next page", f"lower `size`, or {link_hint}")
            envelope = self._envelope(last)
            if pointer := envelope.flag_for_more():
                what = f"ends the read, and says at {pointer} that there is more"
                return _Doubt(what, self._usual_hint)
            if not is_numbered and (pointer := envelope.way_onward()):
                what = f"tells of a next page at {pointer}, which is not read"
                return _Doubt(what, self._usual_hint)
        if paging and not is_numbered and last.has_no_content and self._pages > 1:
            what = "has no content (204), though the page before it led there"
            return _Doubt(what, "check that no rows are missing; `has_more` can mark the end")
        return None

    def _sign_in_totals(self) -> _Doubt | None:
        paging = self._endpoint.pagination
        if paging and (paging.start or 0) > 1:
            return None  # It leaves out the first rows on purpose.
        if self._rows < (self._least_total or 0):
            what = f"ends the read at {self._rows:,} of a stated {self._least_total:,} rows"
            return _Doubt(what, self._usual_hint)
        # A total that fits on a page may be that page's own count.
        if paging and paging.is_numbered and self._fullest_page < self._greatest_total < self._rows:
            what = f"ends the read at {self._rows:,} rows, of a stated {self._greatest_total:,}"
            return _Doubt(what, "some may have come twice: check `start` in `pagination`")
        if self._pages_unread > 0:
            what = f"ends the read, and leaves out {counted(self._pages_unread, 'page')}"
            return _Doubt(what, self._usual_hint)
        return None

    def _envelope(self, page: Page) -> Envelope:
        return Envelope(page, steps_of(self._endpoint.items))

    def _report_rows_left_out(self, last: Page, what: str) -> None:
        if self._endpoint.pagination:
            raise last.refusal(what, "check `pagination`; a server may send fewer rows than `size`")
        hint = "to read them all, add `pagination`, as in `pagination: { strategy: offset }`"
        if not self._asks_for_a_part():
            raise last.refusal(what, hint)
        self._warn(last, what, hint)

    def _asks_for_a_part(self) -> bool:
        """Whether the request itself, and not a cap of the server, has limited the rows."""
        query = self._endpoint.query
        headers = self._client.api.options.headers
        if any(name.lower() == "range" for name in [*query, *headers]):
            return True
        limits = [as_text(value) for name, value in query.items() if _LIMIT_PARAMETER.search(name)]
        return str(self._rows) in limits

    def _warn(self, page: Page, what: str, hint: str) -> None:
        hint = f"{hint}. If it is as meant, set partial: accept"
        self._client.warn_once(Code.REFUSED, f"{page} {what}", hint)


def is_part_of_range(answer: Answer) -> bool:
    """Whether Content-Range says that there is more after it."""
    stated = _content_range(answer)
    if not (stated and stated["last"] and stated["total"]):
        return False
    return int(stated["last"]) + 1 < int(stated["total"])


def _content_range(answer: Answer) -> re.Match[str] | None:
    return _CONTENT_RANGE.fullmatch(answer.headers.get("content-range", "").strip().lower())


def _is_partial(page: Page) -> bool:
    """Whether the status says that rows are left out. A range of bytes that parsed is whole."""
    stated = _content_range(page.answer)
    is_of_bytes = stated is not None and stated["unit"] == "bytes"
    return page.answer.status == HTTPStatus.PARTIAL_CONTENT and not is_of_bytes


def _has_list(page: Page, endpoint: Endpoint) -> bool:
    return isinstance(follow(page.document, steps_of(endpoint.items)), list)


def _least(earlier: int | None, total: int) -> int:
    """The smallest total so far, since rows may be added or removed during the read."""
    return total if earlier is None else min(earlier, total)
