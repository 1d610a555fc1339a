"""`cursor_order`: holds an API to its order, and makes use of it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pz_core.connectors.api import Stage
from pz_core.connectors.http.reading.cursor_values import Comparable, CursorValues
from pz_core.connectors.http.reading.gaps import has_position
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.errors import Code, counted

ValueOf = Callable[[Any], Comparable | None]
"""Gives a record's cursor, as `CursorValues.of` does."""


class Order:
    """Is shown each page of one visit, in `check`."""

    def __init__(self, visit: Visit, cursor: CursorValues, value_of: ValueOf, stage: Stage) -> None:
        self._cursor = cursor
        self._value_of = value_of
        self._stage = stage
        self._options = options = visit.read.options
        self.is_ascending = options.cursor_order == "asc"
        # One position cannot say how far each parent has got.
        is_resumable = self.is_ascending and options.for_each is None
        increment = visit.read.increment
        self._may_end_early = is_resumable and increment is not None and increment.may_end_early
        self.counts_pages_itself = self._may_end_early or (is_resumable and visit.read.any_row)
        """`max_pages` is then no reason to fail."""
        self._visit = visit
        self._began_at = datetime.now(UTC).replace(microsecond=0)
        self._last: Comparable | None = None
        self._greatest_new: Comparable | None = None
        self._new_values = 0
        self._new_pages = 0

    def check(self, records: list[Any], page: Page) -> None:
        for record in records:
            value = self.value_in(record, page)
            if value is not None and value != self._last:
                self._step_to(value, page)
        self._warn_of_second_version(page)
        if self._new_values:
            self._new_pages += 1

    def _step_to(self, value: Comparable, page: Page) -> None:
        if self._last is not None and (value > self._last) != self.is_ascending:
            raise page.refusal(
                f"is not in `cursor_order`: '{self._cursor.field.name}' has '{value}' after "
                f"'{self._last}'",
                "have the API sort by it, or remove `cursor_order`. If rows were added during "
                "the read, run it again",
            )
        self._last = value
        if self._cursor.is_new(value) and (
            self._greatest_new is None or value > self._greatest_new
        ):
            self._greatest_new = value
            self._new_values += 1

    def _warn_of_second_version(self, page: Page) -> None:
        """An incremental read or a mirror expects a row to come again when it has changed."""
        last = self._last
        is_recent = isinstance(last, datetime) and self._began_at <= last <= datetime.now(UTC)
        if not (is_recent and self.is_ascending and page.number > 1):
            return
        if not (has_position(self._visit.read) or self._cursor.is_above_bounds(last)):
            message = f"{page} has a row that changed during the read, and so may have come twice"
            self._visit.client.warn_once(Code.AMBIGUOUS, message, "keep one row for each id")

    def ends_here(self) -> bool:
        """Whether the pages after this one are to be left unread."""
        if self._last is None:
            return False
        if not self.is_ascending:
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

    def is_below_bounds(self, record: Any, page: Page) -> bool:
        value = self.value_in(record, page)
        return value is not None and self._cursor.is_below_bounds(value)

    def value_in(self, record: Any, page: Page) -> Comparable | None:
        try:
            return self._value_of(record)
        except ValueError as error:
            what = f"has '{error}' in '{self._cursor.field.name}', which pz cannot put in order"
            hint = "`cursor_order` needs numbers, or times in ISO 8601 or with an `epoch_unit`"
            raise page.refusal(what, hint) from None
