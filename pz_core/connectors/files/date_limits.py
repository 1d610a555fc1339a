"""Which dates of a path with calendar tokens a read needs, given its bounds on a column.

That rests on each row lying near its file's date. Time zones and exports that run after midnight
put rows a little beside it, so the neighbouring dates are read too. A row that lies further off
fails the read, since others like it would be lost without a word.
"""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property

from pz_core import sql
from pz_core.connectors.api import FILE, Bounds, Stage, Value
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.store import Store
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.times import as_utc, is_moment
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_INSTANT = timedelta(microseconds=1)
_DAY = timedelta(days=1)
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - a path's dates have no zone
_MARGINS = {10: timedelta(hours=1), 12: timedelta(minutes=1)}
"""By the number of digits in a date. Any coarser path has a day."""
_IN_WORDS = {_DAY: "a day", timedelta(hours=1): "an hour", timedelta(minutes=1): "a minute"}


class DateLimits(Frozen):
    path: DatedPath
    bounds: Bounds

    @property
    def leaves_out_any(self) -> bool:
        return self._span is not None

    def globs(self) -> list[str]:
        assert self._span is not None
        globs = self.path.globs_between(*self._span)
        if self.bounds.includes_null:
            globs += self.path.globs_between(self.path.no_date, self.path.no_date)
        return list(dict.fromkeys(globs))

    def unpadded_globs(self) -> list[str]:
        assert self._span is not None
        return self.path.unpadded_globs_between(*self._span)

    def covers(self, key: str) -> bool:
        """Also if its digits are no date, since they then say nothing of its rows."""
        digits = self.path.digits_of(key)
        if self._span is None or digits is None or digits == self.path.no_date:
            return True
        first, last = self._span
        if first <= digits <= last or self.path.period(digits) is None:
            return True
        # Another number in its name may have passed for the date. Its rows will show that.
        other = self.path.digits_of(key, is_greedy=True) or digits
        return first <= other <= last

    def is_after(self, key: str) -> bool:
        return self._span is not None and (self.path.digits_of(key) or "") > self._span[1]

    def require_rows_near_their_dates(self, store: Store, stage: Stage) -> None:
        """The staged rows have the column FILE."""
        types = dict(sql.columns_of(stage.db, stage.relation))
        name = find_column(self.bounds.column, list(types))
        if not is_moment(types[name]):
            return
        column = sql.identifier(name)
        least, greatest = f"min({column})", f"max({column})"
        ends = f"epoch_us({least}), {least}::VARCHAR, epoch_us({greatest}), {greatest}::VARCHAR"
        by_file = stage.db.execute(
            f"SELECT {FILE}, {ends} FROM {stage.relation} WHERE isfinite({column}) "
            f"GROUP BY {FILE} ORDER BY {FILE}"
        ).fetchall()
        # A date stands for all of its day.
        lasts = (_DAY - _INSTANT) // _INSTANT if types[name] == "DATE" else 0
        for key, earliest, earliest_text, latest, latest_text in by_file:
            digits = self.path.digits_of(key) or self.path.no_date
            period = self.path.period(digits)
            if period is None and digits != self.path.no_date:
                raise _no_date(digits, store.label(key))
            if period is None or latest >= _microseconds(period[1]) + self._margin // _INSTANT:
                raise self._stray_row(name, latest_text, store.label(key))
            # With no upper bound, no later date is left out, so a row may come as late as it likes.
            is_early = earliest + lasts < _microseconds(period[0]) - self._margin // _INSTANT
            if is_early and self.bounds.upper is not None:
                raise self._stray_row(name, earliest_text, store.label(key))

    def _stray_row(self, column: str, value: str, label: str) -> ConnectorError:
        margin = _IN_WORDS[self._margin]
        return ConnectorError(
            Code.BAD_CURSOR,
            f"the column '{column}' holds {value}, which is over {margin} from the date in the "
            "file's path, so reading only some dates would lose rows",
            "write * in `path` for the finest calendar token to read more dates, or for each of "
            "them to read all",
            file=label,
        )

    @property
    def _margin(self) -> timedelta:
        return _MARGINS.get(self.path.width, _DAY)

    @cached_property
    def _span(self) -> tuple[str, str] | None:
        """The digits of the first date and the last. None if no date is left out."""
        lower, upper = _moment(self.bounds.lower), _moment(self.bounds.upper)
        if lower is None and upper is None:
            return None
        years = self.path.years
        first = earliest = datetime(years[0], 1, 1)  # noqa: DTZ001
        last = latest = datetime.combine(date(years[-1], 12, 31), time.max)
        with suppress(OverflowError):
            if lower is not None:
                first = lower - self._margin
        with suppress(OverflowError):
            if upper is not None:
                is_whole_day = not isinstance(self.bounds.upper, datetime)
                lasts = _DAY if is_whole_day else _INSTANT
                end = upper + lasts if self.bounds.includes_upper else upper
                last = end - _INSTANT + self._margin
        first, last = (min(max(each, earliest), latest) for each in (first, last))
        return self.path.digits_at(first), self.path.digits_at(max(first, last))


def _no_date(digits: str, label: str) -> ConnectorError:
    message = f"the calendar tokens match {digits}, which is no date"
    hint = "check their order, and write enough of the name in `path` that only the date fits"
    return ConnectorError(Code.BAD_CURSOR, message, hint, file=label)


def _moment(value: Value | None) -> datetime | None:
    """In UTC. None for a number too, which says nothing of dates."""
    return as_utc(value).replace(tzinfo=None) if isinstance(value, date) else None


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _INSTANT
