"""Refuses a read whose options would leave a gap in what it is asked for."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import Read, Stage
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.placeholders import BOUNDS, names_in
from pz_core.connectors.http.time_formats import pattern_of
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.times import as_utc, is_moment
from pz_core.errors import Code, ConnectorError, counted


def has_position(read: Read[HttpReadOptions]) -> bool:
    """Whether later runs go on from this one, so that a row which it leaves out is lost."""
    sync = read.options.sync
    return read.increment is not None or (sync is not None and sync.cursor is not None)


def refuse_gaps(read: Read[HttpReadOptions]) -> None:
    if has_position(read) and any(listing.max_items for listing in read.options.lists):
        message = "a position would move past the parents that `max_items` leaves out"
        raise ConnectorError(Code.BAD_OPTION, message, "remove `max_items`")
    period = named_period(read)
    if period and not period.is_empty and not period.is_covered and not read.options.partial:
        raise ConnectorError(
            Code.BAD_WINDOW,
            f"`path` names {period.named} alone, and the read is of the rows from "
            f"{period.first or 'the start'} to {period.last or 'the end'}",
            "name a partition by {{ watermark }}, in UTC and one to a run. Name an increment by "
            "{{ window_upper }}, with a date as its cursor, `initial` and max_window: 1d. If that "
            "one answer has all these rows, set partial: accept",
        )


class Period(NamedTuple):
    """The day, or the like, that a path names, beside the rows that are wanted."""

    named: str
    first: date | None
    last: date | None
    is_covered: bool

    @property
    def is_empty(self) -> bool:
        return self.first is not None and self.last is not None and self.last < self.first


def named_period(read: Read[HttpReadOptions]) -> Period | None:
    """None unless the read sends only one bound, coarsely and in a path."""
    options, bounds = read.options, read.bounds
    endpoints = [options, *options.lists]
    sent = {name for each in endpoints for name in each.used_placeholders} & set(BOUNDS)
    if len(sent) != 1 or sent.isdisjoint(names_in([each.path for each in endpoints])):
        return None
    is_lower = "watermark" in sent
    bound = bounds and (bounds.lower if is_lower else bounds.upper)
    if bounds is None or not isinstance(bound, date):
        return None
    is_day = not isinstance(bound, datetime)
    pattern = pattern_of(options.watermark_format) or (pattern_of("date") if is_day else None)
    if pattern is None:
        return None
    step = timedelta(days=1) if is_day else timedelta(microseconds=1)
    first = last = None
    if isinstance(bounds.lower, date):
        first = bounds.lower if bounds.includes_lower else bounds.lower + step
    if isinstance(bounds.upper, date):
        last = bounds.upper if bounds.includes_upper else bounds.upper - step
    named = pattern.format(as_utc(bound) if is_lower else pattern.rounded_up(as_utc(bound)))
    is_covered = all(end and pattern.format(as_utc(end)) == named for end in (first, last))
    return Period(named, first, last, is_covered)


def warn_of_rows_outside(period: Period, read: Read[HttpReadOptions], stage: Stage) -> None:
    """They are dropped, and the read of their own period asks for another answer."""
    assert read.bounds is not None
    types = {folded(name): type_ for name, type_ in sql.columns_of(stage.db, stage.relation)}
    if read.options.partial or not is_moment(types.get(folded(read.bounds.column), "")):
        return
    is_within = read.bounds.condition(sql.identifier(read.bounds.column), sql.literal)
    query = f"SELECT count(*) FROM {stage.relation} WHERE NOT {is_within}"
    if count := sql.fetch_value(stage.db, query):
        message = f"the answer for {period.named} has {counted(count, 'row')} of another time"
        hint = "they are dropped: check the API's time zone. If that is right, set partial: accept"
        stage.warn(Code.BAD_WINDOW, message, hint)
