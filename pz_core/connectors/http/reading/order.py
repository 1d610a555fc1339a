"""`cursor_order`: holds an API to its order, and makes use of it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pz_core.connectors.api import Stage, Value
from pz_core.connectors.http import placeholders
from pz_core.connectors.http.reading.cursor_values import Comparable, CursorValues
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.errors import Code, counted

ValueOf = Callable[[Any], Comparable | None]
"""Gives a record's cursor, as `CursorValues.of` does."""


class Order:
    """Is shown each page of one visit: first in `check`, and last in `to_stage`."""

    def __init__(self, visit: Visit, cursor: CursorValues, value_of: ValueOf, stage: Stage) -> None:
        self._cursor = cursor
        self._value_of = value_of
        self._stage = stage
        self._options = options = visit.read.options
        self._is_ascending = options.cursor_order == "asc"
        # One position cannot say how far each parent has got.
        is_resumable = self._is_ascending and options.for_each is None
        increment = visit.read.increment
        self._may_end_early = is_resumable and increment is not None and increment.may_end_early
        self.counts_pages_itself = self._may_end_early or (is_resumable and visit.read.any_row)
        """`max_pages` is then no reason to fail."""
        filters = placeholders.names_in([visit.endpoint.query, visit.endpoint.body])
        self._may_start_anew = (
            self._is_ascending and visit.endpoint.for_each is None and "watermark" in filters
        )
        self._client = visit.client
        self._began_at = datetime.now(UTC).replace(microsecond=0)
        self.has_gone_by_place = False
        """A numbered page has been read after another, so that a row could slip between them."""
        self._values: list[Comparable | None] = []
        """Those of the present page."""
        self._last: Comparable | None = None
        self._before_last: Comparable | None = None
        """The value before `_last`, if that began on the present page."""
        self._start: Comparable | None = None
        """Where the read last started anew. The records up to it have been staged."""
        self._greatest_new: Comparable | None = None
        self._new_values = 0
        self._new_pages = 0

    def check(self, records: list[Any], page: Page) -> None:
        self._values = [self._value_in(record, page) for record in records]
        self._before_last = None
        for value in self._values:
            if value is None:
                self._may_start_anew = False  # A bound could leave out others like it.
            elif value != self._last:
                self._step_to(value, page)
        if self._new_values:
            self._new_pages += 1

    def _step_to(self, value: Comparable, page: Page) -> None:
        if self._last is not None and (value > self._last) != self._is_ascending:
            raise page.refusal(
                f"is not in `cursor_order`: '{self._cursor.field.name}' has '{value}' after "
                f"'{self._last}'",
                "have the API sort by it, or remove `cursor_order`. If rows were added during "
                "the read, run it again",
            )
        if self.has_gone_by_place and self._is_ascending and self._is_from_this_read(value):
            self._client.warn_once(
                Code.REFUSED,
                f"{page} has a row that changed during the read, so another may have slipped "
                "between two numbered pages",
                "run with --full-refresh. To prevent it, send {{ watermark }} to the second, or "
                "page by a token",
            )
        self._before_last, self._last = self._last, value
        if self._cursor.is_new(value) and (
            self._greatest_new is None or value > self._greatest_new
        ):
            self._greatest_new = value
            self._new_values += 1

    def _is_from_this_read(self, value: Comparable) -> bool:
        return isinstance(value, datetime) and self._began_at <= value <= datetime.now(UTC)

    def ends_here(self) -> bool:
        """Whether the pages after this one are to be left unread."""
        if self._last is None:
            return False
        if not self._is_ascending:
            return self._options.stop_at_watermark and self._cursor.is_below_bounds(self._last)
        if self._cursor.is_above_bounds(self._last):
            return True
        has_enough = self._may_end_early and self._new_pages >= self._options.max_pages
        # The rows of the last value are dropped, so with only one value no run would get further.
        if has_enough and self._new_values > 1 and self._last == self._greatest_new:
            self._stage.has_ended_early = True
            self._stage.notify(f"stopped after {counted(self._new_pages, 'page')}, for `max_pages`")
            return True
        return False

    def new_start(self) -> Value | None:
        """A lower bound to go on from, in the place of the next page.

        A row that changes moves to the end of the list, and each later row one place up. The
        row that was first on the next page would then be missed.
        """
        start = self._before_last
        if not self._may_start_anew or start is None or self._cursor.is_below_bounds(start):
            return None
        if self._start is not None and not self._cursor.is_sent_as_less(self._start, start):
            return None
        return self._cursor.as_bound(start)

    def joins_up(self, page: Page) -> bool:
        """Whether the first page from `new_start` begins where it should.

        An API may ignore the bound, take it for a local time, or leave out all of its day.
        """
        first = self._value_in(page.records[0], page) if page.records else None
        if (
            first is None
            or first > self._last
            or self._cursor.is_sent_as_less(first, self._before_last)
        ):
            self._may_start_anew = False
        return self._may_start_anew

    def to_stage(self, records: list[Any], *, is_starting_anew: bool) -> list[Any]:
        """Without those from before an earlier start, and those that come again after a new one."""
        kept = []
        for record, value in zip(records, self._values, strict=True):
            was_staged = value is not None and self._start is not None and value <= self._start
            if not was_staged and not (is_starting_anew and value == self._last):
                kept.append(record)
        if is_starting_anew:
            self._start, self._last = self._before_last, None
        return kept

    def _value_in(self, record: Any, page: Page) -> Comparable | None:
        try:
            return self._value_of(record)
        except ValueError as error:
            what = f"has '{error}' in '{self._cursor.field.name}', which pz cannot put in order"
            hint = "`cursor_order` needs numbers, or times in ISO 8601 or with an `epoch_unit`"
            raise page.refusal(what, hint) from None
