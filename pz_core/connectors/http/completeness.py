"""Notices a read that ends although the API has said that it holds more."""

import re
from http import HTTPStatus

from pz_core.connectors.http.client import Client
from pz_core.connectors.http.documents import as_text, follow, steps_of
from pz_core.connectors.http.envelope import Envelope
from pz_core.connectors.http.page import Page
from pz_core.connectors.http.read_options import HttpReadOptions
from pz_core.errors import Code, counted

# As in `0-24/319`, `items 0-24/*` and `*/319`.
_CONTENT_RANGE = re.compile(
    r"(?:(?P<unit>[a-z][\w-]*)[ =])?(?:(?P<first>[0-9]{1,18})-(?P<last>[0-9]{1,18})|\*)"
    r"/(?:(?P<total>[0-9]{1,18})|\*)"
)
_LIMIT_PARAMETER = re.compile(r"limit|size|per_?page|top|count|max|_end", re.I)


class Completeness:
    """Is shown each page of one read, and judges the read at its end."""

    def __init__(self, client: Client, options: HttpReadOptions) -> None:
        self._client, self._options = client, options
        self._skipped = 0
        self._rows = 0
        self._total: int | None = None
        self._total_in_body: int | None = None
        self._greatest_total = 0
        self._fullest_page = 0
        self._pages_unread = 0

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
                self._total = _least(self._total, int(stated["total"]))
        if page.records or page.number == 1:  # An empty page may well state a total of 0.
            envelope = self._envelope(page)
            if (total := envelope.total_rows()) is not None:
                self._total_in_body = _least(self._total_in_body, total)
                self._greatest_total = max(self._greatest_total, total)
            if page.records:
                self._pages_unread = (envelope.total_pages() or 0) - page.number
        self._rows += rows
        self._fullest_page = max(self._fullest_page, rows)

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
        if doubt := self._doubt(last):
            self._warn(last, *doubt)

    def _doubt(self, last: Page) -> tuple[str, str] | None:
        """What suggests that the read got the wrong rows, and the mend."""
        paging, envelope = self._options.pagination, self._envelope(last)
        hint = "check `pagination`" if paging else "to read them all, add `pagination`"
        if paging is None or paging.has_more is None:
            # Where pz counts its own way, an API may link on from an empty page too.
            follows_links = paging is None or not paging.is_numbered
            if last.next_link and (follows_links or last.records):
                hint = "to read them all, write `pagination: { strategy: link_header }`"
                if follows_links:
                    return "links to a next page, which is not read", hint
                return "is short, but links to a next page", f"lower `size`, or {hint}"
            if pointer := envelope.flag_for_more():
                return f"ends the read, and says at {pointer} that there is more", hint
            if follows_links and (pointer := envelope.way_onward()):
                return f"tells of a next page at {pointer}, which is not read", hint
        if paging and not paging.is_numbered and last.has_no_content and last.number > 1:
            what = "has no content (204), though the page before it led there"
            return what, "check that no rows are missing; `has_more` can mark the end"
        if paging and (paging.start or 0) > 1:
            return None  # It leaves out the first rows on purpose.
        if self._rows < (self._total_in_body or 0):
            return f"ends the read at {self._rows:,} of a stated {self._total_in_body:,} rows", hint
        # A total that fits on a page may be that page's own count.
        if paging and paging.is_numbered and self._fullest_page < self._greatest_total < self._rows:
            what = f"ends the read at {self._rows:,} rows, of a stated {self._greatest_total:,}"
            return what, "some may have come twice: check `start` in `pagination`"
        if self._pages_unread > 0:
            return f"ends the read, and leaves out {counted(self._pages_unread, 'page')}", hint
        return None

    def _envelope(self, page: Page) -> Envelope:
        return Envelope(page, steps_of(self._options.items))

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

    def _warn(self, page: Page, what: str, hint: str) -> None:
        message = self._client.api.credentials.scrub(f"{page} {what}")
        self._client.stage.warn(
            Code.REFUSED, message, f"{hint}. If it is as meant, set partial: accept"
        )


def _content_range(page: Page) -> re.Match[str] | None:
    return _CONTENT_RANGE.fullmatch(page.answer.headers.get("content-range", "").strip().lower())


def _is_partial(page: Page) -> bool:
    """A range of bytes is whole, or it would not have parsed as JSON."""
    stated = _content_range(page)
    is_of_bytes = stated is not None and stated["unit"] == "bytes"
    return page.answer.status == HTTPStatus.PARTIAL_CONTENT and not is_of_bytes


def _has_list(page: Page, options: HttpReadOptions) -> bool:
    return isinstance(follow(page.document, steps_of(options.items)), list)


def _least(earlier: int | None, total: int) -> int:
    """Of the totals that the pages state, since rows may be added or removed during the read."""
    return total if earlier is None else min(earlier, total)
