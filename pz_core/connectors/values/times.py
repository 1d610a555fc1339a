"""The converters for dates, timestamps and times of day."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from pz_core.connectors.values.converter import (
    PRINTS_BACK,
    TEXT,
    VALUE,
    Converter,
    Doubt,
    Spelling,
    cast,
    matches,
)
from pz_core.sql import literal

TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
# How many decimals of a second each type holds.
_DECIMALS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3, "TIMESTAMP": 6, TIMESTAMPTZ: 6, "TIMESTAMP_NS": 9}

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_OFFSET = r"(?:Z| UTC| ?[-+]\d\d(?::?\d\d)?)"
_CLOCK = r",? \d{1,2}:\d\d(?::\d\d(?:\.\d{1,6})?)?(?: [AaPp][Mm])?"
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_AT_MOST_12 = "(?:0?[1-9]|1[0-2])"
_FORMAT_HINT = "set date_format or timestamp_format, as in '%d/%m/%Y' or '%m/%d/%Y %H:%M'"


class _Written(NamedTuple):
    """A way of writing a date. Full month names are taken wherever short ones are."""

    pattern: str
    format: str
    doubt: Doubt | None = None


def _ways_of_writing() -> Iterator[_Written]:
    for mark in "/-.":
        yield _Written(rf"\d{{4}}[{mark}]\d\d?[{mark}]\d\d?", f"%Y{mark}%m{mark}%d")
    yield _Written(r"\d\d?\.\d\d?\.\d{4}", "%d.%m.%Y")  # No country puts the month first here.
    for mark in "/-":
        reason = "its dates could be day first or month first"
        either = Doubt(pattern=f"(?:{_AT_MOST_12}{mark}){{2}}.*", reason=reason, hint=_FORMAT_HINT)
        for order in (f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y"):
            yield _Written(rf"\d\d?{mark}\d\d?{mark}\d{{4}}", order, either)
    for mark in " -":
        yield _Written(rf"\d\d?{mark}[A-Za-z]{{3,9}}{mark}\d{{4}}", f"%d{mark}%b{mark}%Y")
    for comma in (",", ""):
        yield _Written(rf"[A-Za-z]{{3,9}} \d\d?{comma} \d{{4}}", f"%b %d{comma} %Y")


def is_moment(type_: str) -> bool:
    """Whether it is a date or a timestamp."""
    return type_ == "DATE" or type_ in _DECIMALS


def inferred_times(spelling: Spelling) -> Iterator[Converter]:
    yield _iso_date()
    yield _iso("TIMESTAMP", f"{_ISO_DATE}(?:{_iso_clock(6)})?")
    yield _iso("TIMESTAMP_NS", f"{_ISO_DATE}(?:{_iso_clock(9)})?")
    yield _with_offsets(TIMESTAMPTZ, f"{_ISO_DATE}{_iso_clock(6)}{_OFFSET}")
    yield _iso("TIME", r"\d\d:\d\d:\d\d(?:\.\d{1,6})?")
    if not (spelling.date_format or spelling.timestamp_format):
        for written in _ways_of_writing():
            yield _parsed("DATE", written, written.pattern)
            yield _parsed("TIMESTAMP", written, f"{written.pattern}(?:{_CLOCK})?")
        yield _two_digit_years("DATE")


def declared_times(type_: str, spelling: Spelling) -> Iterator[Converter]:
    yield from told_times(type_, spelling)
    if type_ == "DATE":
        yield _iso_date()
        midnight = r"(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00(?::?00)?)?)?"
        yield _or_as_duckdb_prints(_iso(type_, _ISO_DATE + midnight))
    else:
        clock = _iso_clock(_DECIMALS[type_])
        yield _iso(type_, f"{_ISO_DATE}(?:{clock})?")
        yield _or_as_duckdb_prints(_with_offsets(type_, f"{_ISO_DATE}(?:{clock}{_OFFSET}?)?"))
    if not (spelling.date_format or spelling.timestamp_format):
        for written in (*_ways_of_writing(), _Written(r"\d{8}", "%Y%m%d")):
            yield _parsed(type_, written, f"{written.pattern}(?:{_CLOCK})?")
        yield _two_digit_years(type_)


def _iso_clock(places: int) -> str:
    return rf"[T ]\d\d:\d\d(?::\d\d(?:\.\d{{0,{places}}}0*)?)?"


def _iso_date() -> Converter:
    exact = f"strlen({TEXT}) = 10 AND {PRINTS_BACK}"
    return Converter(type="DATE", pattern=_ISO_DATE, value=cast("DATE"), exact=exact)


def _iso(type_: str, pattern: str) -> Converter:
    return Converter(type=type_, pattern=pattern, value=cast(type_), exact=matches(pattern))


def _with_offsets(type_: str, pattern: str) -> Converter:
    """Converts a time with an offset to UTC. A plain cast to TIMESTAMP would drop the offset."""
    zoned = "TIMESTAMPTZ_NS" if type_ == "TIMESTAMP_NS" else "TIMESTAMPTZ"
    moment = cast(zoned, rf"regexp_replace({TEXT}, ' ([-+]\d)', '\1')")
    if type_ == "TIMESTAMP_NS":
        moment += "::VARCHAR"
    elif type_ != TIMESTAMPTZ:
        moment += "::TIMESTAMP"
    return replace(_iso(type_, pattern), value=cast(type_, moment))


def _or_as_duckdb_prints(converter: Converter) -> Converter:
    """Also takes infinity, and years that have other than four digits."""
    pattern = rf"{converter.pattern}|-?infinity|\d{{5,}}-.*|.*\(BC\).*"
    return replace(converter, pattern=pattern, exact=f"{converter.exact} OR {PRINTS_BACK}")


def _parsed(type_: str, written: _Written, pattern: str) -> Converter:
    dates = dict.fromkeys([written.format, written.format.replace("%b", "%B")])
    formats = [*dates, *(f"{date} {clock}" for date in dates for clock in _CLOCK_FORMATS)]
    text = rf"regexp_replace({TEXT}, ', (\d+:)', ' \1')"
    moment = f"try_strptime({text}, {literal(formats)})"
    return Converter(
        type=type_,
        pattern=pattern,
        value=cast(type_, moment),
        exact=f"{matches(pattern)} AND {VALUE} = {moment}",
        doubt=written.doubt,
        notice=f"dates written as {written.format}",
    )


def _two_digit_years(type_: str) -> Converter:
    """Recognises dates with no century, only to report them as ambiguous."""
    date = r"\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d|\d\d?-[A-Za-z]{3}-\d\d"
    pattern = f"(?:{date})(?:{_CLOCK})?"
    hint = "set date_format or timestamp_format, as in '%d/%m/%y', or declare it varchar"
    doubt = Doubt(pattern=".*", reason="it may hold dates with no century", hint=hint)
    return Converter(type=type_, pattern=pattern, value=TEXT, exact=matches(pattern), doubt=doubt)


def told_times(type_: str | None, spelling: Spelling) -> Iterator[Converter]:
    """The converters for `date_format` and `timestamp_format`, to `type_` if one is declared."""
    if told := spelling.date_format:
        yield _told(told, type_ or _type_of_format(told, otherwise="DATE"))
    if told := spelling.timestamp_format:
        yield _told(told, type_ or _type_of_format(told, otherwise="TIMESTAMP"))


def _type_of_format(time_format: str, *, otherwise: str) -> str:
    if "%z" in time_format:
        return TIMESTAMPTZ
    if "%M" in time_format:
        return "TIMESTAMP"
    return otherwise


def _told(time_format: str, type_: str) -> Converter:
    # DuckDB's %Y would take 24 for the year 24, and %Y%m%d most short numbers.
    if re.fullmatch("(%[YymdHMS])+", time_format):
        digits = sum(4 if code == "Y" else 2 for code in time_format.replace("%", ""))
        pattern = rf"\d{{{digits}}}"
    elif "%Y" in time_format:
        pattern = r".*\d{4}.*"
    else:
        pattern = r".*\d.*"
    moment = f"try_strptime({TEXT}, {literal(time_format)})"
    exact = f"{matches(pattern)} AND {VALUE} = {moment}"
    return Converter(type=type_, pattern=pattern, value=cast(type_, moment), exact=exact)


def as_utc(value: date) -> datetime:
    """A day begins at midnight, and a time with no zone is in UTC."""
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
