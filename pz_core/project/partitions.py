"""A sidecar's `partitions`, and the windows of time that it describes."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, model_validator

from pz_core.project.model import Model, OptionError
from pz_core.project.triggers import TimeZone


class Window(NamedTuple):
    """From `start` up to but not including `end`, both in the partitions' time zone."""

    name: str
    """Safe in a file name: the day, or for hours the UTC time, which never repeats."""
    start: datetime
    end: datetime
    is_hour: bool


def _day(value: object) -> date:
    try:
        return date.fromisoformat(re.sub("[T -]00:00(:00)?$", "", str(value)))
    except ValueError:
        raise OptionError(f"'{value}' is no date", "write it as in 2026-01-01") from None


class Partitioning(Model):
    every: Literal["hour", "day", "week", "month"]
    start: Annotated[date, BeforeValidator(_day)] = Field(description="Weeks begin on its weekday.")
    timezone: TimeZone = "UTC"

    @model_validator(mode="after")
    def _months_start_on_the_first(self) -> Self:
        if self.every == "month" and self.start.day != 1:
            hint = f"write start: {self.start.replace(day=1)}"
            raise OptionError("months must start on the 1st", hint, key="start")
        return self

    def __str__(self) -> str:
        return f"every {self.every} from {self.start} in {self.timezone}"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def window(self, index: int) -> Window:
        start = self._start_of(index)
        if self.every == "hour":
            name = f"{start.astimezone(UTC):%Y-%m-%dT%H%MZ}"
        else:
            name = str(start.date())
        return Window(name, start, self._start_of(index + 1), is_hour=self.every == "hour")

    def index_at(self, moment: datetime) -> int:
        """The index of the window that holds the moment; negative before the first."""
        day = moment.astimezone(self.zone).date()
        if self.every == "hour":
            return (moment.astimezone(UTC) - self._midnight(self.start)) // timedelta(hours=1)
        if self.every == "month":
            return 12 * (day.year - self.start.year) + day.month - self.start.month
        return (day - self.start).days // (7 if self.every == "week" else 1)

    def windows_within(self, start: datetime, end: datetime) -> Iterator[Window]:
        """Every window that overlaps the half-open span."""
        last = self.index_at(end.astimezone(UTC) - timedelta(microseconds=1))
        return map(self.window, range(self.index_at(start), last + 1))

    def _start_of(self, index: int) -> datetime:
        if self.every == "hour":
            moment = self._midnight(self.start) + timedelta(hours=index)
        elif self.every == "month":
            years, month = divmod(self.start.month - 1 + index, 12)
            moment = self._midnight(date(self.start.year + years, month + 1, 1))
        else:
            days = index * (7 if self.every == "week" else 1)
            moment = self._midnight(self.start + timedelta(days=days))
        return moment.astimezone(self.zone)

    def _midnight(self, day: date) -> datetime:
        # In UTC, since arithmetic within one zone ignores its changes of offset.
        return datetime(day.year, day.month, day.day, tzinfo=self.zone).astimezone(UTC)
