"""The partitions of an input or an output, in the store's terms."""

from collections.abc import Sequence
from datetime import timedelta

import dagster as dg

from pz_core import PzError
from pz_core.errors import Code, Problem
from pz_core.operations.handover import Layout, Partition
from pz_core.project.partitions import Window

_SHORTEST_DAY = timedelta(hours=22)


def partitions_of(
    definition: dg.PartitionsDefinition[str], keys: Sequence[str], asset: str
) -> list[Partition]:
    if isinstance(definition, dg.MultiPartitionsDefinition):
        message = f"{asset} has partitions in two dimensions, which pz_io cannot keep"
        hint = "partition it by time alone, and make the other dimension a column"
        raise PzError(Problem(code=Code.BAD_PYTHON_ASSET, message=message, hint=hint))
    if not isinstance(definition, dg.TimeWindowPartitionsDefinition):
        return [Partition(key, None) for key in keys]
    partitions = []
    for key in keys:
        window = definition.time_window_for_partition_key(key)
        start, end = window.start, window.end
        is_hour = end - start < _SHORTEST_DAY or (start.hour, start.minute) != (0, 0)
        partitions.append(Partition(key, Window(key, start, end, is_hour)))
    return partitions


def layout_of(definition: dg.PartitionsDefinition[str], instance: dg.DagsterInstance) -> Layout:
    if isinstance(definition, dg.TimeWindowPartitionsDefinition):
        first = definition.get_first_partition_window()
        return Layout(
            scheme=f"{definition.cron_schedule} {definition.timezone}",
            start=first.start if first else definition.start,
            end=definition.end,
        )
    keys = definition.get_partition_keys(dynamic_partitions_store=instance)
    return Layout(scheme="keys", keys=tuple(keys))
