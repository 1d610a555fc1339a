"""The pages of one visit, with each record once although the API's list changes meanwhile."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pz_core.connectors.api import Context
from pz_core.connectors.http.documents import MISSING
from pz_core.connectors.http.options.endpoint import MOST_PAGES, Endpoint
from pz_core.connectors.http.reading.joins import Joins
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.connectors.http.reading.walk import Walk, link_or_token

_FOR_MORE_PAGES = (
    "raise `max_pages`. With `cursor_order: asc`, an incremental read leaves the rest to the next "
    "run, unless it is a mirror, has `for_each`, or some SQL reads all of it"
)


def pages(visit: Visit, order: Order | None = None) -> Iterator[Page]:
    most_pages = visit.endpoint.max_pages
    if order and order.counts_pages_itself:
        most_pages = max(most_pages, MOST_PAGES)
    walk = Walk(visit)
    joins = Joins(walk, order)
    page = walk.fetch(1)
    records = page.records
    while not (visit.read.columns_only and page.records):
        walk.move_past(page)
        if order:
            order.check(records, page)
        is_last = walk.has_ended or (order is not None and order.ends_here())
        yield page if records is page.records else replace(page, records=records)
        if is_last:
            return
        if page.number >= most_pages:
            raise page.refusal("reaches `max_pages`, and is not the last", _FOR_MORE_PAGES)
        earlier, page = page, walk.fetch(page.number + 1)
        records = joins.joined(earlier, page)
    yield page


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
