"""Refuses a read whose options would leave a gap in what it is asked for."""

from datetime import date, datetime

from pz_core.connectors.api import Read
from pz_core.connectors.http import placeholders
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.time_formats import as_utc, pattern_of
from pz_core.errors import Code, ConnectorError


def has_position(read: Read[HttpReadOptions]) -> bool:
    """Whether later runs go on from this one, so that a row which it leaves out is lost."""
    sync = read.options.sync
    return read.increment is not None or (sync is not None and sync.cursor is not None)


def refuse_gaps(read: Read[HttpReadOptions]) -> None:
    if has_position(read) and any(listing.max_items for listing in read.options.lists):
        message = "a position would move past the parents that `max_items` leaves out"
        raise ConnectorError(Code.BAD_OPTION, message, "remove `max_items`")
    if _has_one_bound_in_path(read.options) and not read.options.partial:
        _require_one_period(read)


def _has_one_bound_in_path(options: HttpReadOptions) -> bool:
    endpoints = [options, *options.lists]
    in_paths = set(placeholders.names_in([each.path for each in endpoints]))
    used = {name for each in endpoints for name in each.used_placeholders}
    bounds = set(placeholders.BOUNDS)
    return not bounds.isdisjoint(in_paths) and not bounds <= used


def _require_one_period(read: Read[HttpReadOptions]) -> None:
    """Such a path names one day, or one hour, however far apart the bounds are."""
    lower, upper = (read.bounds.lower, read.bounds.upper) if read.bounds else (None, None)
    if not isinstance(lower, date) or not isinstance(upper, date):
        return
    pattern = pattern_of(read.options.watermark_format)
    if pattern is None and not isinstance(lower, datetime):
        pattern = pattern_of("date")
    if pattern and as_utc(upper) > pattern.after(as_utc(lower)):
        raise ConnectorError(
            Code.BAD_WINDOW,
            f"`path` names one period, and the read is from {lower} to {upper}",
            "run one partition at a time, in UTC, or narrow `max_window`. If that one answer has "
            "all these rows, set partial: accept",
        )
