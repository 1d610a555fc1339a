"""Which earlier runs a Dagster run tries again, so that it repeats none of their appends.

Someone who re-executes all of a run, or all of a backfill, does mean to write again.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import dagster as dg

SENSOR_RETRY_TAG = "pz/retry_of"
_RETRY_TAGS = ("dagster/retry_number", "dagster/is_resume_retry", "dagster/is_asset_resume_retry")
_BACKFILL_TAG = "dagster/backfill"
_PARENT_BACKFILL_TAG = "dagster/parent_backfill_id"
_RECENT_MATERIALIZATIONS = 100


class Attempts(NamedTuple):
    first: str | None
    """The run that began what this one goes on with. None if this is a first attempt."""
    others: frozenset[str]
    """The other attempts of a sensor or a backfill at the same work."""
    materialized: frozenset[dg.AssetKey] | None = None
    """By the earlier attempts. None if there are none, or they are deleted or a backfill's."""


def earlier_attempts(context: dg.AssetExecutionContext) -> Attempts:
    instance, run = context.instance, context.run
    parents = []
    while run.parent_run_id:
        parent = instance.get_run_by_id(run.parent_run_id)
        if not _is_retry(run, parent, instance):
            break
        if parent is None:  # It has been deleted.
            return Attempts(run.root_run_id or run.parent_run_id, frozenset([run.parent_run_id]))
        run = parent
        parents.append(run.run_id)
    of_sensor: list[str] = []
    of_backfills: list[str] = []
    if run.parent_run_id is None:  # A re-execution has only inherited these tags.
        of_sensor = run.tags.get(SENSOR_RETRY_TAG, "").split()
        of_backfills = list(_runs_of_retried_backfills(run, context))
    is_first = run.run_id == context.run.run_id and not context.retry_number
    is_known = (not is_first or bool(of_sensor)) and not of_backfills
    retried = of_sensor if is_first else [*of_sensor, run.run_id]
    of_later_backfills = _runs_of_later_backfills(run, instance) if parents else ()
    return Attempts(
        first=next(iter(retried), None),
        others=frozenset([*retried, *of_backfills, *of_later_backfills]),
        materialized=materialized_by([*parents, *of_sensor], instance) if is_known else None,
    )


def materialized_by(run_ids: Iterable[str], instance: dg.DagsterInstance) -> frozenset[dg.AssetKey]:
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    found = (instance.get_records_for_run(run_id, of_type=kind).records for run_id in run_ids)
    return frozenset(each.asset_key for records in found for each in records if each.asset_key)


def _is_retry(
    run: dg.DagsterRun, parent: dg.DagsterRun | None, instance: dg.DagsterInstance
) -> bool:
    """Whether the run goes on from a parent that did not succeed, and does not start afresh.

    Tags alone do not tell: "Re-execute all" inherits one, and Python's API sets none.
    """
    if parent and parent.status == dg.DagsterRunStatus.SUCCESS:
        return False
    if any(tag in run.tags for tag in _RETRY_TAGS):
        return True
    if run.execution_plan_snapshot_id is None:
        return False
    known = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id).initial_known_state
    return known is not None and known.parent_state is not None  # It builds on its parent's steps.


def _runs_of_retried_backfills(
    run: dg.DagsterRun, context: dg.AssetExecutionContext
) -> Iterator[str]:
    """The runs of the backfills that this run's own backfill retries.

    No tag tells a retry from a full re-execution. But a retry leaves out what its parent
    materialized, so a parent that materialized any of this step's assets is not being retried.
    """
    instance = context.instance
    backfill_id = run.tags.get(_PARENT_BACKFILL_TAG)
    if backfill_id is None:
        return
    materializing = set(_materializing_runs(context))
    while backfill_id:
        records = instance.get_run_records(dg.RunsFilter(tags={_BACKFILL_TAG: backfill_id}))
        run_ids = [record.dagster_run.run_id for record in records]
        if not materializing.isdisjoint(run_ids):
            return
        yield from run_ids
        # Its runs have this tag too, but a backfill that was cancelled early has no run.
        backfill = instance.get_backfill(backfill_id)
        backfill_id = backfill.tags.get(_PARENT_BACKFILL_TAG) if backfill else None


def _runs_of_later_backfills(run: dg.DagsterRun, instance: dg.DagsterInstance) -> Iterator[str]:
    """Those that re-execute the run's backfill, and so may have done what the run left undone."""
    backfill_ids = {run.tags[_BACKFILL_TAG]} if _BACKFILL_TAG in run.tags else set()
    while backfill_ids:
        children = dg.RunsFilter(tags={_PARENT_BACKFILL_TAG: sorted(backfill_ids)})
        runs = [record.dagster_run for record in instance.get_run_records(children)]
        yield from (each.run_id for each in runs)
        backfill_ids = {each.tags[_BACKFILL_TAG] for each in runs if _BACKFILL_TAG in each.tags}


def _materializing_runs(context: dg.AssetExecutionContext) -> Iterator[str]:
    """Those that have lately materialized anything that this step is to."""
    for key in context.selected_asset_keys:
        is_partitioned = context.assets_def.get_asset_spec(key).partitions_def is not None
        partitions = list(context.partition_keys) if is_partitioned else None
        wanted = dg.AssetRecordsFilter(asset_key=key, asset_partitions=partitions)
        found = context.instance.fetch_materializations(wanted, _RECENT_MATERIALIZATIONS)
        yield from (record.run_id for record in found.records)
