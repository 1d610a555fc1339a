"""What Dagster has on record of an asset, to hold the store to it."""

from collections.abc import Sequence
from datetime import UTC, datetime

import dagster as dg

from pz_core.operations import Materialized
from pz_core.project.targets import DEFAULT_TARGET
from pz_dagster.runs.attempts import first_attempt
from pz_dagster.runs.metadata import DATA_VERSION_TAG, STORED_FOR, STORED_VERSION, TARGET_TAG

_LATEST_EVENTS = 5


def latest_of_own(
    key: dg.AssetKey,
    target: str,
    instance: dg.DagsterInstance,
    partitions: Sequence[str] | None = None,
) -> list[dg.EventLogRecord]:
    """The last few materializations, newest first. Another target's have the same asset key."""
    records = _latest(key, instance, partitions)
    return [each for each in records if tags_of(each).get(TARGET_TAG, DEFAULT_TARGET) == target]


def last_of_own(
    key: dg.AssetKey, target: str, instance: dg.DagsterInstance, partitions: Sequence[str] | None
) -> tuple[Materialized | None, str | None]:
    """Also returns its partition."""
    for record in latest_of_own(key, target, instance, partitions):
        version = _text(record, STORED_VERSION) or tags_of(record).get(DATA_VERSION_TAG)
        if record.run_id:  # Else someone has only reported it.
            return Materialized(version, _beginning(record, instance)), record.partition_key
    return None, None


def last_of_python_asset(
    key: dg.AssetKey, target: str, instance: dg.DagsterInstance
) -> Materialized | None:
    for record in _latest(key, instance, None):
        targets = _text(record, STORED_FOR)
        if record.run_id and (targets is None or target in targets.split()):
            return Materialized(_text(record, STORED_VERSION), _beginning(record, instance))
    return None


def start_of_run(run_id: str, instance: dg.DagsterInstance) -> datetime | None:
    record = instance.get_run_record_by_id(run_id)
    started = record.start_time if record else None
    return None if started is None else datetime.fromtimestamp(started, UTC)


def tags_of(record: dg.EventLogRecord) -> dict[str, str]:
    event = record.asset_materialization
    return dict(event.tags or {}) if event else {}


def _latest(
    key: dg.AssetKey, instance: dg.DagsterInstance, partitions: Sequence[str] | None
) -> Sequence[dg.EventLogRecord]:
    wanted = dg.AssetRecordsFilter(asset_key=key, asset_partitions=partitions)
    return instance.fetch_materializations(wanted, _LATEST_EVENTS).records


def _text(record: dg.EventLogRecord, name: str) -> str | None:
    event = record.asset_materialization
    entry = event.metadata.get(name) if event else None
    return str(entry.value) if entry else None


def _beginning(record: dg.EventLogRecord, instance: dg.DagsterInstance) -> datetime:
    """That of its run's first attempt, whose versions a retry goes on with."""
    run = instance.get_run_by_id(record.run_id)
    began = start_of_run(first_attempt(run, instance), instance) if run else None
    return began or datetime.min.replace(tzinfo=UTC)
