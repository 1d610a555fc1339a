"""Gives bounds the kind of the column that a database compares them with."""

import math
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

from pz_core.connectors.api import Bounds, Value
from pz_core.connectors.values.times import TIMESTAMPTZ, as_utc

# More than any time zone is off by.
_MARGIN = timedelta(days=1)
# Some databases read a longer constant as a float.
_LONGEST_WHOLE = 2**63 - 1


def of_type(bounds: Bounds, type_: str) -> Bounds:
    """The same range for a column of dates or timestamps, which `columns` may declare otherwise.

    Left to convert them, a database would use the time zone of its session.
    """
    lower, upper = _in_utc(bounds.lower), _in_utc(bounds.upper)
    if type_ == "DATE":
        return replace(
            bounds,
            lower=lower and lower.date(),
            upper=upper and upper.date(),
            includes_lower=bounds.includes_lower and not _is_past_midnight(lower),
            includes_upper=bounds.includes_upper or _is_past_midnight(upper),
        )
    zone = UTC if type_ == TIMESTAMPTZ else None
    return replace(
        bounds,
        lower=lower and lower.replace(tzinfo=zone),
        upper=upper and upper.replace(tzinfo=zone),
    )


def widened(bounds: Bounds) -> Bounds:
    """They hold the same rows whatever a database's time zone is, and however it rounds."""
    return replace(
        bounds,
        lower=_moved(bounds.lower, is_lower=True),
        upper=_moved(bounds.upper, is_lower=False),
        includes_lower=True,
        includes_upper=True,
    )


def _moved(value: Value | None, *, is_lower: bool) -> Value | None:
    if value is None:
        return None
    if isinstance(value, date):
        with suppress(OverflowError):
            return value - _MARGIN if is_lower else value + _MARGIN
        return None
    whole = math.floor(value) if is_lower else math.ceil(value)
    return whole if abs(whole) <= _LONGEST_WHOLE else None


def _in_utc(value: Value | None) -> datetime | None:
    return as_utc(value) if isinstance(value, date) else None


def _is_past_midnight(moment: datetime | None) -> bool:
    return moment is not None and moment.time() != time()
