"""Times as APIs spell them: in patterns such as yyyy-MM-dd, and as Unix times."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Literal

from pz_core.connectors.http.documents import Number
from pz_core.connectors.values.times import as_utc

EpochUnit = Literal["s", "ms"]
NAMED_FORMATS = ("iso8601", "epoch_s", "epoch_ms", "date")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_UNITS = {"epoch_s": timedelta(seconds=1), "epoch_ms": timedelta(milliseconds=1)}
_PIECE = re.compile(r"'[^']*'|yyyy|yy|MM?|dd?|HH?|mm?|ss?|f{1,7}|[-_/.:, TZ]")
_FIELDS = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute", "s": "second"}
_COARSE_TO_FINE = "yMdHmsf"
# Read as seconds, this is in the year 5138, and as milliseconds in 1973.
_BETWEEN_THE_UNITS = 10**11


class Pattern:
    """Raises ValueError unless its letters run from the year down, with no gap and no repeat."""

    def __init__(self, text: str) -> None:
        self._pieces: list[str] = _PIECE.findall(text)
        parts = [piece for piece in self._pieces if piece[0] in _COARSE_TO_FINE]
        letters = {part[0] for part in parts}
        has_no_gap = parts and letters == set(_COARSE_TO_FINE[: len(parts)])
        if "".join(self._pieces) != text or not has_no_gap:
            raise ValueError(text)
        self._finest = max(parts, key=lambda part: _COARSE_TO_FINE.index(part[0]))

    def format(self, moment: datetime) -> str:
        return "".join(_piece_of(moment, piece) for piece in self._pieces)

    def rounded_up(self, moment: datetime) -> datetime:
        """The first moment from this one on that the pattern can spell exactly."""
        start = self._rounded_down(moment)
        return moment if start == moment else self.after(start)

    def after(self, moment: datetime) -> datetime:
        """The first moment that the pattern spells otherwise."""
        start = self._rounded_down(moment)
        if self._finest[0] == "y":
            return start.replace(year=start.year + 1)
        if self._finest[0] == "M":
            return (start + timedelta(days=31)).replace(day=1)
        return start + self._unit()

    def _rounded_down(self, moment: datetime) -> datetime:
        if self._finest[0] in "yM":
            month = 1 if self._finest[0] == "y" else moment.month
            return datetime(moment.year, month, 1, tzinfo=UTC)
        return moment - (moment - _EPOCH) % self._unit()

    def _unit(self) -> timedelta:
        if self._finest[0] == "f":
            return timedelta(microseconds=10 ** max(6 - len(self._finest), 0))
        return timedelta(**{f"{_FIELDS[self._finest[0]]}s": 1})


def _piece_of(moment: datetime, piece: str) -> str:
    if piece == "yy":
        return f"{moment.year % 100:02}"
    if piece[0] == "f":
        return f"{moment.microsecond:06}0"[: len(piece)]
    if piece[0] in _FIELDS:
        return str(getattr(moment, _FIELDS[piece[0]])).zfill(len(piece))
    return piece.strip("'")


def pattern_of(format_: str) -> Pattern | None:
    """The pattern that a `watermark_format` stands for, if it stands for one."""
    if format_ == "date":
        return Pattern("yyyy-MM-dd")
    return None if format_ in NAMED_FORMATS else Pattern(format_)


def spelled(value: date, format_: str, *, round_up: bool) -> str | Number:
    """A bound as the API takes it. A coarse format rounds outwards, so that no row is missed."""
    moment = as_utc(value)
    if pattern := pattern_of(format_):
        return pattern.format(pattern.rounded_up(moment) if round_up else moment)
    if format_ in _EPOCH_UNITS:
        units, rest = divmod(moment - _EPOCH, _EPOCH_UNITS[format_])
        if round_up and rest:
            units += 1
        return Number(str(units))
    if isinstance(value, datetime):
        return moment.isoformat().replace("+00:00", "Z")
    return value.isoformat()


def is_unix_time(text: str) -> bool:
    """Whether it has too many digits for anything else, such as the day 20260102."""
    return re.fullmatch(r"-?[0-9]{9,30}(\.[0-9]+)?", text) is not None


def from_unix_time(text: str, unit: EpochUnit) -> str:
    """The time in ISO 8601, with every decimal. Raises ValueError if the unit cannot be right."""
    count = Decimal(text)
    is_large = abs(count) >= _BETWEEN_THE_UNITS
    if count and is_large != (unit == "ms"):
        raise ValueError(text)
    seconds = count.scaleb(-3) if unit == "ms" else count
    whole = seconds.to_integral_value(rounding="ROUND_FLOOR")
    try:
        moment = _EPOCH + timedelta(seconds=int(whole))
    except OverflowError:
        raise ValueError(text) from None
    decimals = f"{seconds - whole:f}".removeprefix("0").rstrip("0").rstrip(".")
    return f"{moment.replace(tzinfo=None).isoformat()}{decimals}Z"
