"""A project's partitionings as Dagster's."""

from datetime import date, datetime
from functools import cache

import dagster as dg

from pz_core.project.partitions import Partitioning


def partitions_of(partitioning: Partitioning | None) -> dg.TimeWindowPartitionsDefinition | None:
    if partitioning is None:
        return None
    return _definition(partitioning.every, partitioning.start, partitioning.timezone)


@cache
def _definition(every: str, start: date, timezone: str) -> dg.TimeWindowPartitionsDefinition:
    if every == "hour":
        return dg.HourlyPartitionsDefinition(f"{start}-00:00", timezone=timezone)
    if every == "week":
        weekday = start.isoweekday() % 7
        return dg.WeeklyPartitionsDefinition(str(start), timezone=timezone, day_offset=weekday)
    kind = dg.DailyPartitionsDefinition if every == "day" else dg.MonthlyPartitionsDefinition
    return kind(str(start), timezone=timezone)


def latest_complete_key(partitioning: Partitioning, moment: datetime) -> str | None:
    index = partitioning.index_at(moment) - 1
    if index < 0:
        return None
    definition = _definition(partitioning.every, partitioning.start, partitioning.timezone)
    return definition.get_partition_key_for_timestamp(partitioning.window(index).start.timestamp())


def requested_span(context: dg.AssetExecutionContext) -> tuple[datetime, datetime]:
    if not (context.has_partition_key or context.has_partition_key_range):
        message = "These assets are partitioned, and the run has no partition. Choose one."
        raise dg.Failure(message, allow_retries=False)
    window = context.partition_time_window
    return window.start, window.end
