"""The schedules of project.yml."""

from collections.abc import Callable, Iterator

import dagster as dg

from pz_core import ProjectError, markdown
from pz_core.errors import Code
from pz_core.graph import partitioning_of, scheduled_nodes
from pz_core.project.partitions import Partitioning
from pz_dagster.mapping import AssetMapping
from pz_dagster.partitions import latest_complete_key

# Dagster's default retry repeats the whole step, and so also what had succeeded.
SAFE_RETRIES = {"dagster/retry_strategy": "FROM_ASSET_FAILURE"}


def build_schedules(mapping: AssetMapping) -> Iterator[dg.ScheduleDefinition]:
    for schedule in mapping.graph.project.settings.schedules:
        nodes = scheduled_nodes(mapping.graph, schedule)
        if not mapping.asset_keys(nodes) and not mapping.check_keys(nodes):
            continue
        loaded = nodes & mapping.specs.keys()
        name = mapping.qualified(schedule.name)
        status = dg.DefaultScheduleStatus
        try:
            yield dg.ScheduleDefinition(
                name=name,
                job=dg.define_asset_job(f"{name}_job", mapping.selection(nodes), tags=SAFE_RETRIES),
                description=markdown.escaped(f"Runs {schedule.select or 'the whole project'}."),
                execution_fn=_requests(partitioning_of(mapping.graph, schedule, loaded)),
                cron_schedule=schedule.cron,
                execution_timezone=schedule.timezone,
                default_status=status.STOPPED if schedule.paused else status.RUNNING,
            )
        except dg.DagsterInvalidDefinitionError as error:
            message, hint = f"Dagster refuses this schedule: {error}", "change its name or cron"
            raise ProjectError(schedule.at().problem(Code.BAD_CONFIG, message, hint)) from None


def _requests(
    partitioning: Partitioning | None,
) -> Callable[[dg.ScheduleEvaluationContext], dg.RunRequest | dg.SkipReason]:
    def evaluate(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if partitioning is None:
            return dg.RunRequest()
        key = latest_complete_key(partitioning, context.scheduled_execution_time)
        return dg.RunRequest(partition_key=key) if key else dg.SkipReason("No window is complete.")

    return evaluate
