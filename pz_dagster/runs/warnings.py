"""What a step warns of before it runs anything."""

from collections.abc import Iterator

import dagster as dg

from pz_core import Graph, Problem, SinkNode, SourceNode
from pz_core.errors import Code, listed
from pz_dagster.runs.attempts import materialized_by
from pz_dagster.runs.partitions import has_partitions
from pz_dagster.specs.mapping import AssetMapping

LEFT_OUT_TAG = "pz/left_out"
"""On the run of a schedule or sensor: the assets between its own that it could not include."""
_TRIGGER_TAGS = {"dagster/schedule_name", "dagster/sensor_name"}


def step_warnings(
    mapping: AssetMapping, graph: Graph, selected: set[str], context: dg.AssetExecutionContext
) -> Iterator[Problem]:
    needed = graph.needed_by(selected)
    yield from _of_compiler(graph, selected, context)
    yield from _of_unordered_aliases(mapping, selected)
    yield from _of_unordered_python_assets(mapping, needed, context)
    if has_partitions(context):
        yield from _of_missing_partitions(mapping, needed, context)
    if left_out := context.run.tags.get(LEFT_OUT_TAG):
        message = f"this run lacks {left_out}, since a run has only one partitioning"
        hint = "give them the same partitions, or a schedule or automation condition of their own"
        yield Problem(code=Code.BAD_PARTITIONS, message=message, hint=hint)


def _of_compiler(
    graph: Graph, selected: set[str], context: dg.AssetExecutionContext
) -> list[Problem]:
    """Those that bear on this run's data, since few people read the log of a code location."""
    codes = [Code.TEMPLATE, Code.ORPHAN_SIDECAR, Code.SHARED_SINK]
    if any(sink.is_incremental for sink in graph.all(SinkNode, selected)):
        codes.append(Code.INCREMENTAL_GAP)
    if not _TRIGGER_TAGS.isdisjoint(context.run.tags):
        codes.append(Code.NEVER_SELECTED)
    return [warning for warning in graph.warnings if warning.code in codes]


def _of_unordered_aliases(mapping: AssetMapping, selected: set[str]) -> Iterator[Problem]:
    for source, sink in mapping.unordered:
        if source.name in selected and sink.name not in selected:
            message = f"{source.full_name} is {sink.name} by another name, and does not wait for it"
            hint = f"give the entity `deps: [{mapping.label(sink.name)}]`"
            yield source.location.problem(Code.SHARED_SINK, message, hint)


def _of_unordered_python_assets(
    mapping: AssetMapping, needed: set[str], context: dg.AssetExecutionContext
) -> Iterator[Problem]:
    """Dagster orders no two steps by an asset that is not selected."""
    of_run = context.job_def.asset_layer.executable_asset_keys
    awaited = {n: key for n, key in mapping.python_assets.items() if n in needed and key in of_run}
    # A re-execution of some steps has the others in its job too.
    if not awaited or context.run.parent_run_id:
        return
    done = materialized_by([context.run.run_id], context.instance)
    for name, key in awaited.items():
        if key not in done:
            message = f"this step does not wait for {mapping.label(name)}, and may see old rows"
            hint = "select the assets between the two as well"
            yield mapping.graph.nodes[name].location.problem(Code.OUTDATED_INPUT, message, hint)


def _of_missing_partitions(
    mapping: AssetMapping, needed: set[str], context: dg.AssetExecutionContext
) -> Iterator[Problem]:
    """Only a warning, since Dagster knows nothing of what the command line has written."""
    graph, of_run = mapping.graph, mapping.nodes_of_run(context)
    for source in graph.all(SourceNode, graph.ordered(needed)):
        if not source.partitioning or source.reads_old_data:
            continue
        window = context.partition_time_window
        for name in sorted(set(source.writers) - of_run):
            definition = mapping.specs[name].partitions_def if name in mapping.specs else None
            if not isinstance(definition, dg.TimeWindowPartitionsDefinition):
                continue
            spanned = definition.get_partition_keys_in_time_window(window)
            keys = filter(definition.has_partition_key, spanned)
            written = context.instance.get_materialized_partitions(mapping.keys[name])
            if missing := [key for key in keys if key not in written]:
                message = f"{mapping.label(name)} has no materialization for {listed(missing)}"
                hint = "if those were never written, backfill them and run this again"
                yield source.location.problem(Code.OUTDATED_INPUT, message, hint)
