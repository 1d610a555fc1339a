"""SQL functions that pz adds to each connection. Most give one spelling for all of a value's."""

import re
import sqlite3
from datetime import UTC, datetime, timedelta
from fractions import Fraction


def add_functions(db: sqlite3.Connection) -> None:
    db.create_function("pz_utc", 1, utc_text, deterministic=True)
    db.create_function("pz_just_after", 1, _just_after, deterministic=True)
    db.create_function("pz_number", 1, _number_text, deterministic=True)
    db.create_function("pz_text", 1, _as_text, deterministic=True)


def utc_text(value: object) -> str | None:
    """One spelling that sorts as time does, or None for what is no time."""
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value)
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat(" ", "microseconds")


def _just_after(value: object) -> str | None:
    text = utc_text(value)
    if text is None:
        return None
    moment = datetime.fromisoformat(text).replace(tzinfo=UTC)
    return (moment + timedelta(microseconds=1)).isoformat(" ")


def _number_text(value: object) -> str | None:
    """One spelling for 7.5 and '7.50', or None for what is no number, such as '007'."""
    if not re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]{1,3})?", str(value)):
        return None
    return str(Fraction(str(value)))


def _as_text(value: float | str | bytes | None) -> str | bytes | None:
    return str(value) if isinstance(value, int | float) else value
