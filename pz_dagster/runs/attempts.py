"""Which earlier runs a Dagster run tries again, so that it repeats none of their appends.

Someone who re-executes all of a run, or all of a backfill, does mean to write again.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

import dagster as dg

from pz_dagster.runs.backfills import runs_of_later_backfills, runs_of_retried_backfills
from pz_dagster.runs.metadata import PARTLY_TAG

SENSOR_RETRY_TAG = "pz/retry_of"
BEGUN_BY_TAG = "pz/begun_by"
_RETRY_TAGS = ("dagster/retry_number", "dagster/is_resume_retry", "dagster/is_asset_resume_retry")


@dataclass(frozen=True)
class Attempts:
    first: str | None
    """The run that began what this one goes on with. None if this is a first attempt."""
    others: frozenset[str]
    """The other attempts of a sensor or a backfill at the same work."""
    materialized: frozenset[dg.AssetKey] | None = None
    """By the earlier attempts. None if there are none, or they are deleted or a backfill's."""
    begun_by: dict[str, str] = field(default_factory=dict)
    """For each append that a sensor's run takes over from a failed one, that run."""


def earlier_attempts(specs: Iterable[dg.AssetSpec], context: dg.AssetExecutionContext) -> Attempts:
    instance = context.instance
    chain = _with_retried(context.run, instance)
    run, parents = chain[-1], [each.run_id for each in chain[1:]]
    if run.parent_run_id and _has_lost_its_parent(run, instance):
        return Attempts(run.root_run_id or run.parent_run_id, frozenset([run.parent_run_id]))
    of_sensor: list[str] = []
    of_backfills: set[str] = set()
    begun_by: dict[str, str] = {}
    if run.parent_run_id is None:  # A re-execution has only inherited these tags.
        of_sensor = run.tags.get(SENSOR_RETRY_TAG, "").split()
        of_backfills = runs_of_retried_backfills(run, specs, context)
        begun_by = json.loads(run.tags.get(BEGUN_BY_TAG, "{}"))
    is_first = run.run_id == context.run.run_id and not context.retry_number
    is_known = (not is_first or bool(of_sensor)) and not of_backfills
    retried = of_sensor if is_first else [*of_sensor, run.run_id]
    of_later_backfills = runs_of_later_backfills(run, instance) if parents else set()
    return Attempts(
        first=next(iter(retried), None),
        others=frozenset([*retried, *of_backfills, *of_later_backfills]),
        materialized=materialized_by([*parents, *of_sensor], instance) if is_known else None,
        begun_by=begun_by,
    )


def first_attempt(run: dg.DagsterRun, instance: dg.DagsterInstance) -> str:
    """The id of the run that began what this one goes on with, which may be its own."""
    run = _with_retried(run, instance)[-1]
    if run.parent_run_id is None:
        return next(iter(run.tags.get(SENSOR_RETRY_TAG, "").split()), run.run_id)
    if _has_lost_its_parent(run, instance):
        return run.root_run_id or run.parent_run_id
    return run.run_id


def materialized_by(run_ids: Iterable[str], instance: dg.DagsterInstance) -> frozenset[dg.AssetKey]:
    """In all the partitions that a run was to."""
    kind, keys = dg.DagsterEventType.ASSET_MATERIALIZATION, set()
    for run_id in run_ids:
        for record in instance.get_records_for_run(run_id, of_type=kind).records:
            event = record.asset_materialization
            if event and PARTLY_TAG not in (event.tags or {}):
                keys.add(event.asset_key)
    return frozenset(keys)


def _with_retried(run: dg.DagsterRun, instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The run, the one that it retries, and so on."""
    chain = [run]
    while chain[-1].parent_run_id:
        parent = instance.get_run_by_id(chain[-1].parent_run_id)
        if parent is None or not _is_retry(chain[-1], parent, instance):
            break
        chain.append(parent)
    return chain


def _has_lost_its_parent(run: dg.DagsterRun, instance: dg.DagsterInstance) -> bool:
    """Whether it retries a run that has been deleted."""
    return not instance.has_run(run.parent_run_id or "") and _is_retry(run, None, instance)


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
