"""A project's partitionings as Dagster's."""

from collections.abc import Mapping
from datetime import date, datetime
from functools import cache

import dagster as dg

from pz_core import Node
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


def can_map(parent: Node, child: Node) -> bool:
    """Dagster maps each window to those that it overlaps, within one time zone."""
    return len({node.partitioning.timezone for node in (parent, child) if node.partitioning}) < 2


def with_partition_mappings(
    specs: dict[str, dg.AssetSpec], own: Mapping[dg.AssetKey, Node]
) -> dict[str, dg.AssetSpec]:
    """A month may begin before the first of the days that it reads, which Dagster must be told.

    It has one mapping for all the readers of an asset, and this one suits only those with windows.
    """
    begun_late: set[dg.AssetKey] = set()
    read_whole: set[dg.AssetKey] = set()
    for spec in specs.values():
        child = own[spec.key].partitioning
        for dep in spec.deps:
            parent = own[dep.asset_key].partitioning if dep.asset_key in own else None
            if child is None:
                read_whole.add(dep.asset_key)
            elif parent and child.start < parent.start:
                begun_late.add(dep.asset_key)
    mapped = begun_late - read_whole
    if not mapped:
        return specs
    # The constructor would warn the user of a beta that the user has not chosen.
    mapping = dg.TimeWindowPartitionMapping()._replace(allow_nonexistent_upstream_partitions=True)

    def with_mapping(dep: dg.AssetDep) -> dg.AssetDep:
        if dep.asset_key in mapped and dep.partition_mapping is None:
            return dg.AssetDep(dep.asset_key, partition_mapping=mapping)
        return dep

    return {
        name: spec.replace_attributes(deps=list(map(with_mapping, spec.deps)))
        for name, spec in specs.items()
    }
