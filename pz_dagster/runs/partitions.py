"""The partitions of one step, as windows for the engine and as keys for Dagster."""

from datetime import datetime

import dagster as dg

from pz_core import CheckNode, Node, NodeFinished
from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.specs.partitions import partitions_of


def has_partitions(context: dg.AssetExecutionContext) -> bool:
    return bool(context.has_partition_key or context.has_partition_key_range)


def requested_span(
    mapping: AssetMapping, selected: set[str], context: dg.AssetExecutionContext
) -> tuple[datetime, datetime] | None:
    nodes = mapping.graph.all(Node, mapping.graph.ordered(selected))
    partitioned = [node for node in nodes if node.partitioning]
    if not partitioned:
        return None
    if has_partitions(context):
        window = context.partition_time_window
        return window.start, window.end
    if all(isinstance(node, CheckNode) for node in partitioned):
        return _last_materialized(mapping, partitioned[0], context.instance)
    message = "These assets are partitioned, and the run has no partition. Choose one."
    raise dg.Failure(message, allow_retries=False)


def _last_materialized(
    mapping: AssetMapping, check: Node, instance: dg.DagsterInstance
) -> tuple[datetime, datetime] | None:
    """The UI executes a check with no partition. With None, it is the latest complete window's."""
    definition = _definition_of(mapping, check)
    assert isinstance(check, CheckNode)
    for record in instance.fetch_materializations(mapping.keys[check.subject], 1).records:
        key = record.partition_key
        if key and definition.has_partition_key(key):
            window = definition.time_window_for_partition_key(key)
            return window.start, window.end
    return None


def by_partition(mapping: AssetMapping, event: NodeFinished) -> dict[str, NodeFinished]:
    """Its result in each window. Empty unless it is partitioned."""
    if not event.windows:
        return {}
    definition = _definition_of(mapping, mapping.graph.nodes[event.name])
    return {
        definition.get_partition_key_for_timestamp(each.window.start.timestamp()): each
        for each in event.windows
        if each.window
    }


def _definition_of(mapping: AssetMapping, node: Node) -> dg.TimeWindowPartitionsDefinition:
    """A translator may have changed it, as for another form of key."""
    spec = mapping.specs.get(node.subject if isinstance(node, CheckNode) else node.name)
    if spec and isinstance(spec.partitions_def, dg.TimeWindowPartitionsDefinition):
        return spec.partitions_def
    definition = partitions_of(node.partitioning)
    assert definition is not None
    return definition
