"""All the requests of one read: its lists of parents, and then a visit for each parent."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from pz_core.connectors.api import Read, Stage
from pz_core.connectors.http.options.endpoint import Endpoint, Parents
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.reading.cursor_values import Comparable, cursor_values
from pz_core.connectors.http.reading.gaps import has_position, refuse_gaps
from pz_core.connectors.http.reading.order import Order
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.pagination import noting_lone_pages, pages
from pz_core.connectors.http.reading.parallel import Workers
from pz_core.connectors.http.reading.parents import Fields, fields_in, listed_in, whole_list
from pz_core.connectors.http.reading.visits import NO_PARENT, Parent, Skipped, Visit
from pz_core.connectors.http.sending.client import Client
from pz_core.connectors.http.sending.rate_limits import Pause
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, counted

T = TypeVar("T")


class Crawl:
    def __init__(self, client: Client, read: Read[HttpReadOptions], stage: Stage) -> None:
        self.client = client
        self.read = read
        self.stage = stage
        self.cursor = cursor_values(read)
        self._run_date = read.options.run_date.today()
        refuse_gaps(read)

    def pages(self, endpoint: Endpoint | None = None) -> Generator[Page, None, None]:
        """By default, those of the read's own records."""
        endpoint = endpoint or self.read.options
        with closing(self.visit_each(self._pages_of, endpoint)) as all_pages:
            yield from noting_lone_pages(all_pages, endpoint, self.stage)

    def _pages_of(self, visit: Visit) -> Iterator[Page]:
        return pages(visit, self._order_of(visit))

    def visit_each(
        self, work: Callable[[Visit], Iterable[T]], endpoint: Endpoint | None = None
    ) -> Generator[T, None, None]:
        """What `work` gives for each parent. Close it, or threads may be left running."""
        endpoint = endpoint or self.read.options
        listing = endpoint.for_each
        client = replace(self.client, rules=endpoint.on_status)
        is_parallel = listing is not None and listing.concurrency > 1 and not self._is_a_look
        if is_parallel:
            own_context = replace(self.stage, stopping=threading.Event())
            client = replace(client, context=own_context, pause=Pause())

        def visit(parent: Parent) -> Iterator[T | Skipped]:
            try:
                yield from work(Visit(client, endpoint, parent, self.read, self._run_date))
            except Skipped as skipped:
                yield skipped

        parents = self._parents(listing)
        if listing and is_parallel:
            workers = Workers(visit, listing.concurrency, client.context.stopping)
            results = workers.results(parents, self.stage)
        else:
            results = (result for parent in parents for result in visit(parent))
        with closing(results):
            yield from self._without_skips(results, has_parents=listing is not None)

    @property
    def _is_a_look(self) -> bool:
        """It ends after a few records, so it asks for nothing ahead."""
        return self.read.columns_only or self.read.any_row

    def _parents(self, listing: Parents | None) -> Iterator[Parent]:
        if listing is None:
            yield NO_PARENT
            return
        for number, fields in enumerate(self._fields_of_parents(listing), 1):
            parent = Parent(number, fields)
            if not self._is_outside_bounds(parent):
                yield parent

    def _fields_of_parents(self, listing: Parents) -> Iterator[Fields]:
        if listing.values:
            values = list(listing.values)
            if listing.dedupe:
                values = [each for at, each in enumerate(values) if each not in values[:at]]
            for parent in self._parents(listing.for_each):
                yield from (dict(parent.fields) | each for each in values)
            return
        with closing(self.pages(listing)) as list_pages:
            listed = listed_in(list_pages, listing)
            if self._is_a_look:
                yield from (each.fields for each in islice(listed, listing.max_items))
            else:
                yield from whole_list(listed, listing, self.stage)

    def _is_outside_bounds(self, parent: Parent) -> bool:
        """If the cursor is a parent's, there is no need to ask for rows that would be dropped."""
        if self.cursor is None or not self.cursor.field.is_of_parent:
            return False
        value = self.cursor.if_plain(None, parent)
        return value is not None and not self.cursor.is_within_bounds(value)

    def _order_of(self, visit: Visit) -> Order | None:
        """`cursor_order` is about the endpoint whose records have the cursor."""
        cursor, endpoint = self.cursor, visit.endpoint
        if cursor is None or self.read.options.cursor_order is None:
            return None

        def value_of(record: Any) -> Comparable | None:
            if isinstance(endpoint, Parents):
                return cursor.of(None, Parent(0, fields_in(record, visit.parent, endpoint)))
            return cursor.of(record, visit.parent)

        if isinstance(endpoint, Parents):
            has_cursor = cursor.field.is_of_parent and folded(cursor.field.name) in endpoint.fields
        else:
            has_cursor = not cursor.field.is_of_parent
        return Order(visit, cursor, value_of, self.stage) if has_cursor else None

    def _without_skips(self, results: Iterable[T | Skipped], *, has_parents: bool) -> Iterator[T]:
        first_skip = None
        skips = 0
        answers = 0
        for result in results:
            if isinstance(result, Skipped):
                first_skip = first_skip or result
                skips += 1
            else:
                answers += 1
                yield result
        if answers > 1:
            self.stage.is_piecemeal = True
        if skips and not has_parents:
            self.stage.notify(f"read no rows, since {first_skip}")
        elif skips and answers and has_position(self.read):
            message = f"passed over {counted(skips, 'parent')}: {first_skip}"
            hint = "the position moves on; if one is not gone for good, run with --full-refresh"
            self.stage.warn(Code.REFUSED, message, hint)
        elif skips and answers:
            self.stage.notify(f"passed over {counted(skips, 'parent')}: {first_skip}")
        elif skips:
            message = f"passed over every parent: {first_skip}"
            self.stage.warn(Code.REFUSED, message, "check `path`, and `fields` in `for_each`")
