"""`cursor_order`: holds an API to its order, and ends a read where that makes it safe."""

from collections.abc import Callable
from typing import Any

from pz_core.connectors.api import Stage
from pz_core.connectors.http.reading.cursor_values import Comparable, CursorValues
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Visit
from pz_core.errors import counted

ValueOf = Callable[[Any], Comparable | None]
"""Gives a record's cursor, as `CursorValues.of` does."""


class Order:
    """Is shown each page of one visit."""

    def __init__(self, visit: Visit, cursor: CursorValues, value_of: ValueOf, stage: Stage) -> None:
        self._cursor = cursor
        self._value_of = value_of
        self._stage = stage
        self._read = read = visit.read
        self._is_ascending = read.options.cursor_order == "asc"
        # One position cannot say how far each parent has got.
        is_resumable = self._is_ascending and read.options.for_each is None
        self._may_end_early = is_resumable and bool(read.increment and read.increment.may_end_early)
        self.counts_pages_itself = self._may_end_early or (is_resumable and read.any_row)
        """`max_pages` is then no reason to fail."""
        self._last: Comparable | None = None
        self._new_values = 0
        self._new_pages = 0

    def check(self, page: Page) -> None:
        for record in page.records:
            value = self._value_in(record, page)
            if value is None or value == self._last:
                continue
            if self._last is not None and (value > self._last) != self._is_ascending:
                raise page.refusal(
                    f"is not in `cursor_order`: '{self._cursor.field.name}' has '{value}' after "
                    f"'{self._last}'",
                    "have the API sort by it, or remove `cursor_order`. If rows were added "
                    "during the read, run it again",
                )
            self._last = value
            if self._cursor.is_new(value):
                self._new_values += 1
        if self._new_values:
            self._new_pages += 1

    def ends_here(self) -> bool:
        """Whether the pages after the last that was checked are to be left unread."""
        options = self._read.options
        if self._last is None:
            return False
        if not self._is_ascending:
            return options.stop_at_watermark and self._cursor.is_below_bounds(self._last)
        if self._cursor.is_above_bounds(self._last):
            return True
        # The rows of the last value are dropped, so with only one value no run would get further.
        if self._may_end_early and self._new_pages >= options.max_pages and self._new_values > 1:
            self._stage.has_ended_early = True
            self._stage.notify(f"stopped after {counted(self._new_pages, 'page')}, for `max_pages`")
            return True
        return False

    def _value_in(self, record: Any, page: Page) -> Comparable | None:
        try:
            return self._value_of(record)
        except ValueError as error:
            what = f"has '{error}' in '{self._cursor.field.name}', which pz cannot put in order"
            hint = "`cursor_order` needs numbers, or times in ISO 8601 or with an `epoch_unit`"
            raise page.refusal(what, hint) from None
