"""The cursor of each record, compared with a read's bounds before any row is staged."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pz_core.connectors.api import Read, Value, parse_cursor_value
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.reading.fields import field_named
from pz_core.connectors.http.reading.visits import Parent
from pz_core.connectors.values.times import as_utc, is_moment

Comparable = Any
"""A Decimal, or a datetime in UTC. The values of one read are all of one kind."""


class CursorValues:
    def __init__(self, column: str, read: Read[HttpReadOptions]) -> None:
        self.field = field_named(column, read.options)
        self._bounds = bounds = read.bounds
        self._lower = _comparable(bounds.lower if bounds else None)
        self._upper = _comparable(bounds.upper if bounds else None)
        self._floor = _comparable(read.increment.floor if read.increment else None)
        edges = [edge for edge in (self._lower, self._upper, self._floor) if edge is not None]
        self._kind: type | None = type(edges[0]) if edges else None
        if is_moment(self.field.type or ""):
            self._kind = datetime

    def of(self, record: Any, parent: Parent) -> Comparable | None:
        """Raises ValueError, with the text, for what is neither a number nor an ISO 8601 time."""
        text = (self.field.cell_in_any_case(record, parent) or "").strip()
        if not text:
            return None
        try:
            parse = datetime.fromisoformat if self._kind is datetime else parse_cursor_value
            value = _comparable(parse(text))
        except (ValueError, OverflowError):
            raise ValueError(text) from None
        self._kind = self._kind or type(value)
        if not isinstance(value, self._kind):
            raise ValueError(text)
        return value

    def if_plain(self, record: Any, parent: Parent) -> Comparable | None:
        """As `of`, with None for a value that only DuckDB can read."""
        try:
            return self.of(record, parent)
        except ValueError:
            return None

    def is_below_bounds(self, value: Comparable) -> bool:
        if self._bounds is None or self._lower is None:
            return False
        return bool(value < self._lower if self._bounds.includes_lower else value <= self._lower)

    def is_above_bounds(self, value: Comparable) -> bool:
        if self._bounds is None or self._upper is None:
            return False
        return bool(value > self._upper if self._bounds.includes_upper else value >= self._upper)

    def is_within_bounds(self, value: Comparable) -> bool:
        return not self.is_below_bounds(value) and not self.is_above_bounds(value)

    def is_new(self, value: Comparable) -> bool:
        return self._floor is None or value > self._floor


def cursor_values(read: Read[HttpReadOptions]) -> CursorValues | None:
    """None if the read has no cursor."""
    if read.increment:
        return CursorValues(read.increment.cursor, read)
    column = read.bounds.column if read.bounds else read.options.cursor_name
    return CursorValues(column, read) if column else None


def _comparable(value: Value | None) -> Comparable | None:
    if value is None:
        return None
    return as_utc(value) if isinstance(value, date) else Decimal(value)
