"""The pages of one visit, with each record once although the API's list changes meanwhile."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from pz_core.connectors.api import Context
from pz_core.connectors.http.documents import MISSING, has_id
from pz_core.connectors.http.options.endpoint import MOST_PAGES, Endpoint
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.connectors.http.reading.walk import Walk, link_or_token

_FOR_MORE_PAGES = (
    "raise `max_pages`. With `cursor_order: asc`, an incremental read leaves the rest to the next "
    "run, unless it has `for_each` or some SQL reads all of it"
)


def pages(visit: Visit, order: Order | None = None) -> Iterator[Page]:
    most_pages = visit.endpoint.max_pages
    if order and order.counts_pages_itself:
        most_pages = max(most_pages, MOST_PAGES)
    walk = Walk(visit)
    earlier_records: list[Any] = []
    for number in count(1):
        page = walk.fetch(number)
        if visit.read.columns_only and page.records:
            yield page
            return
        walk.move_past(page)
        records, earlier_records = _without_repeats(page, earlier_records, visit), page.records
        is_last = walk.has_ended
        if order:
            order.check(records, page)
            is_last = is_last or order.ends_here()
            new_start = order.new_start() if walk.goes_by_place and not is_last else None
            records = order.to_stage(records, is_starting_anew=new_start is not None)
            if new_start is not None:
                walk, earlier_records = Walk(visit.starting_at(new_start)), []
        yield page if len(records) == len(page.records) else replace(page, records=records)
        if is_last:
            return
        if number >= most_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", _FOR_MORE_PAGES)


def _without_repeats(page: Page, earlier: list[Any], visit: Visit) -> list[Any]:
    """New rows at the top of a list push the end of one page onto the next."""
    first = page.records[0] if page.records else None
    if not (isinstance(first, dict) and first in earlier and has_id(first)):
        return page.records
    repeated = earlier[earlier.index(first) :]
    if page.records[: len(repeated)] != repeated:
        return page.records
    visit.client.context.notify("passed over records that came again on the next page")
    return page.records[len(repeated) :]


def noting_lone_pages(
    pages: Iterable[Page], endpoint: Endpoint, context: Context
) -> Iterator[Page]:
    """The same pages. If none has the key for a next one, that may be misspelt."""
    paging = endpoint.pagination
    has_records = has_key = False
    for page in pages:
        if paging and not has_key and not paging.is_numbered:
            has_records = has_records or bool(page.records)
            has_key = link_or_token(page, paging) is not MISSING
        yield page
    if paging and has_records and not has_key and paging.end_flag is None:
        lacking = f"no header {paging.header}" if paging.header else f"nothing at {paging.pointer}"
        whose = " of each parent" if endpoint.for_each else ""
        context.notify(f"read one page only{whose}, since it has {lacking}")
