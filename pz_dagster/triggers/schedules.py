"""The schedules of project.yml."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import dagster as dg

from pz_core import ProjectError, markdown
from pz_core.errors import Code
from pz_core.graph import scheduled_nodes
from pz_core.project.partitions import Partitioning
from pz_core.project.triggers import Schedule
from pz_dagster.runs.warnings import LEFT_OUT_TAG
from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.specs.partitions import latest_complete_key
from pz_dagster.triggers.reach import Reach, Reached

# Dagster's default retry repeats the whole step, and so also what had succeeded.
SAFE_RETRIES = {"dagster/retry_strategy": "FROM_ASSET_FAILURE"}


class _Run(NamedTuple):
    nodes: set[str]
    partitioning: Partitioning | None
    left_out: set[str]
    """What lies between its nodes, and has other partitions."""


def build_schedules(mapping: AssetMapping) -> Iterator[dg.ScheduleDefinition]:
    for schedule in mapping.graph.project.settings.schedules:
        nodes = scheduled_nodes(mapping.graph, schedule)
        has_python_asset = not mapping.loaded.isdisjoint(nodes & mapping.python_assets.keys())
        if mapping.asset_keys(nodes) or mapping.check_keys(nodes) or has_python_asset:
            yield _definition(mapping, schedule)


def _definition(mapping: AssetMapping, schedule: Schedule) -> dg.ScheduleDefinition:
    def evaluate(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        assets = None
        with suppress(dg.DagsterInvariantViolationError):  # A test may give it no definitions.
            assets = context.repository_def.asset_graph
        reach = Reach(mapping, assets)
        run = _run_of(schedule, reach)
        left_out = reach.labels(run.left_out)
        tags = {LEFT_OUT_TAG: left_out} if left_out else {}
        if run.partitioning is None:
            return dg.RunRequest(tags=tags)
        if key := latest_complete_key(run.partitioning, context.scheduled_execution_time):
            return dg.RunRequest(partition_key=key, tags=tags)
        return dg.SkipReason("No window is complete.")

    name, status = mapping.qualified(schedule.name), dg.DefaultScheduleStatus
    selection = Reached(mapping, lambda reach: _run_of(schedule, reach).nodes)
    try:
        return dg.ScheduleDefinition(
            name=name,
            job=dg.define_asset_job(f"{name}_job", selection, tags=SAFE_RETRIES),
            description=markdown.plain(f"Runs {schedule.select or 'the whole project'}."),
            execution_fn=evaluate,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=status.STOPPED if schedule.paused else status.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError as error:
        message, hint = f"Dagster refuses this schedule: {error}", "change its name or cron"
        raise ProjectError(schedule.at().problem(Code.BAD_CONFIG, message, hint)) from None


def _run_of(schedule: Schedule, reach: Reach) -> _Run:
    own = scheduled_nodes(reach.mapping.graph, schedule)
    nodes = reach.with_assets_between(own | scheduled_nodes(reach.for_selectors, schedule))
    first = reach.first_partitioned(own) or reach.first_partitioned(nodes)
    suiting = (None, reach.partitions_of(first.name) if first else None)
    added = (nodes - own) | reach.others_among(own)
    left_out = {name for name in added if reach.partitions_of(name) not in suiting}
    return _Run(nodes - left_out, first.partitioning if first else None, left_out)
