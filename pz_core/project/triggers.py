"""The `schedules` and `sensors` of project.yml."""

import re
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from pz_core.errors import suggest
from pz_core.project.model import Duration, Model, OptionError, Text

_CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def _name(name: str) -> str:
    rename = re.sub("[^A-Za-z0-9_]", "_", name) or "name"
    if rename != name:
        raise OptionError(f"'{name}' may hold only letters, digits and _", f"write {rename}")
    return name


def _cron(cron: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        if cron not in _CRON_WORDS:
            if len(cron.split()) != 5:
                raise CronSimError("it needs five fields")
            CronSim(cron, datetime.now(UTC))
    except CronSimError as error:
        hint = 'write minute, hour, day, month and weekday in quotes, as in "30 6 * * 1-5"'
        raise OptionError(f"'{cron}' is no cron expression: {str(error).lower()}", hint) from None
    return cron


def shortest_gap(cron: str) -> timedelta:
    """Between two of its ticks, by the clock on the wall."""
    from cronsim import CronSim

    ticks = islice(CronSim(_CRON_WORDS.get(cron, cron), datetime.now(UTC)), 100)
    return min(later - earlier for earlier, later in pairwise(ticks))


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggest(name, available_timezones(), "write an IANA name, as in Europe/Berlin")
        raise OptionError(f"'{name}' is no time zone", hint) from None
    return name


def _joined(value: object) -> object:
    return " ".join(map(str, value)) if isinstance(value, list) else value


Cron = Annotated[str, AfterValidator(_cron)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]


class Trigger(Model):
    name: Annotated[Text, AfterValidator(_name)]
    select: Annotated[
        str | None, BeforeValidator(_joined, json_schema_input_type=str | list[str])
    ] = Field(default=None, description="A pz selector; by default, everything.")
    paused: bool = Field(default=False, description="Start switched off in Dagster.")


class Schedule(Trigger):
    cron: Cron
    timezone: TimeZone = "UTC"


class Sensor(Trigger):
    every: Duration = Field(default=timedelta(seconds=30), description="Time between two looks.")
