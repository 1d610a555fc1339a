"""Which runs of other backfills are attempts at the same work as a run of one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import dagster as dg

from pz_dagster.runs.partitions import has_partitions

_BACKFILL_TAG = "dagster/backfill"
_PARENT_TAG = "dagster/parent_backfill_id"
_RECENT_MATERIALIZATIONS = 100


class _Piece(NamedTuple):
    key: dg.AssetKey
    partition: str | None


def runs_of_retried_backfills(
    run: dg.DagsterRun, specs: Iterable[dg.AssetSpec], context: dg.AssetExecutionContext
) -> set[str]:
    """Those of the backfills that the run's own retries, and of their other re-executions.

    No tag tells a retry from a full re-execution. But a retry leaves out what its parent
    materialized. So a parent is not being retried if it materialized anything that this step is
    to, or that a backfill in between has materialized again.
    """
    instance = context.instance
    backfill_id = run.tags.get(_PARENT_TAG)
    if backfill_id is None:
        return set()
    materializations = _materializations(specs, context)
    done_since = {each for each in materializations if each.key in context.selected_asset_keys}
    found: set[str] = set()
    while backfill_id:
        run_ids = {each.run_id for each in _runs_tagged(_BACKFILL_TAG, {backfill_id}, instance)}
        done = {each for each, runs in materializations.items() if runs & run_ids}
        if done & done_since:
            break
        done_since |= done
        found |= run_ids | set(_runs_of_reexecutions(backfill_id, instance))
        # Its runs have this tag too, but a backfill that was cancelled early has no run.
        backfill = instance.get_backfill(backfill_id)
        backfill_id = backfill.tags.get(_PARENT_TAG) if backfill else None
    return found - {context.run.run_id}


def runs_of_later_backfills(run: dg.DagsterRun, instance: dg.DagsterInstance) -> set[str]:
    """Those that re-execute the run's backfill, and so may have done what the run left undone."""
    backfill_id = run.tags.get(_BACKFILL_TAG)
    return set(_runs_of_reexecutions(backfill_id, instance)) if backfill_id else set()


def _runs_of_reexecutions(backfill_id: str, instance: dg.DagsterInstance) -> Iterator[str]:
    backfill_ids = {backfill_id}
    while backfill_ids:
        runs = _runs_tagged(_PARENT_TAG, backfill_ids, instance)
        yield from (run.run_id for run in runs)
        backfill_ids = {run.tags[_BACKFILL_TAG] for run in runs if _BACKFILL_TAG in run.tags}


def _runs_tagged(tag: str, values: set[str], instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    records = instance.get_run_records(dg.RunsFilter(tags={tag: sorted(values)}))
    return [record.dagster_run for record in records]


def _materializations(
    specs: Iterable[dg.AssetSpec], context: dg.AssetExecutionContext
) -> dict[_Piece, set[str]]:
    """The runs that have lately materialized each asset, in the partitions of this run."""
    found: dict[_Piece, set[str]] = {}
    for spec in specs:
        is_partitioned = has_partitions(context) and spec.partitions_def is not None
        partitions = list(context.partition_keys) if is_partitioned else None
        wanted = dg.AssetRecordsFilter(asset_key=spec.key, asset_partitions=partitions)
        records = context.instance.fetch_materializations(wanted, _RECENT_MATERIALIZATIONS).records
        for record in records:
            found.setdefault(_Piece(spec.key, record.partition_key), set()).add(record.run_id)
    return found
