"""What Dagster has on record of an asset, to hold the store to it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import dagster as dg

from pz_core.operations import Materialized
from pz_core.project.targets import DEFAULT_TARGET
from pz_dagster.runs.attempts import first_attempt
from pz_dagster.runs.metadata import (
    DATA_VERSION_TAG,
    STORED_AT,
    STORED_FOR,
    STORED_VERSION,
    TARGET_TAG,
)

_LATEST_EVENTS = 5
_MOST_PARTITIONS = 500


def latest_of_own(
    key: dg.AssetKey, target: str, instance: dg.DagsterInstance, partition: str | None
) -> list[dg.EventLogRecord]:
    """The last few materializations, newest first. Another target's have the same asset key."""
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
    records = instance.fetch_materializations(wanted, _LATEST_EVENTS).records
    return [each for each in records if _is_of_target(each, target)]


def last_of_own(
    key: dg.AssetKey, target: str, instance: dg.DagsterInstance, partitions: Sequence[str] | None
) -> dict[str | None, Materialized]:
    """By partition."""
    beginning = cache(partial(_beginning, instance))
    return {
        record.partition_key: Materialized(
            _entry(record, STORED_VERSION) or tags_of(record).get(DATA_VERSION_TAG),
            beginning(record.run_id),
        )
        for record in _oldest_first(key, instance, partitions)
        if _is_of_target(record, target)
    }


def last_of_python_asset(
    key: dg.AssetKey, target: str, instance: dg.DagsterInstance, partitions: Sequence[str] | None
) -> dict[str | None, Materialized]:
    """By partition."""
    return {
        record.partition_key: Materialized(
            _entry(record, STORED_VERSION),
            datetime.fromtimestamp(_entry(record, STORED_AT) or record.timestamp, UTC),
        )
        for record in _oldest_first(key, instance, partitions)
        if target in (_entry(record, STORED_FOR) or target).split()
    }


def passed_in_run(key: dg.AssetKey, run_id: str, instance: dg.DagsterInstance) -> set[str]:
    """The names of the asset's checks."""
    verdicts: dict[str, bool] = {}
    kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
    for record in instance.get_records_for_run(run_id, of_type=kind).records:
        check = record.event_log_entry.get_dagster_event().asset_check_evaluation_data
        if check.asset_key == key:
            lets_through = check.passed or check.severity == dg.AssetCheckSeverity.WARN
            verdicts[check.check_name] = lets_through and verdicts.get(check.check_name, True)
    return {name for name, passed in verdicts.items() if passed}


def start_of_run(run_id: str, instance: dg.DagsterInstance) -> datetime | None:
    record = instance.get_run_record_by_id(run_id)
    started = record.start_time if record else None
    return None if started is None else datetime.fromtimestamp(started, UTC)


def tags_of(record: dg.EventLogRecord) -> dict[str, str]:
    event = record.asset_materialization
    return dict(event.tags or {}) if event else {}


def _is_of_target(record: dg.EventLogRecord, target: str) -> bool:
    return tags_of(record).get(TARGET_TAG, DEFAULT_TARGET) == target


def _oldest_first(
    key: dg.AssetKey, instance: dg.DagsterInstance, partitions: Sequence[str] | None
) -> list[dg.EventLogRecord]:
    """The last few, and the last of each partition. One that was only reported is left out."""
    records = list(instance.fetch_materializations(key, _LATEST_EVENTS).records)
    if any(record.partition_key for record in records):
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION
        wanted = None if partitions is None else set(partitions)
        numbers = instance.get_latest_storage_id_by_partition(key, kind, wanted).values()
        if newest := sorted(numbers)[-_MOST_PARTITIONS:]:
            by_number = dg.AssetRecordsFilter(asset_key=key, storage_ids=newest)
            records += instance.fetch_materializations(by_number, len(newest)).records
    return sorted((each for each in records if each.run_id), key=lambda each: each.storage_id)


def _entry(record: dg.EventLogRecord, name: str) -> Any:
    event = record.asset_materialization
    entry = event.metadata.get(name) if event else None
    return entry.value if entry else None


def _beginning(instance: dg.DagsterInstance, run_id: str) -> datetime:
    """That of the run's first attempt, whose versions a retry goes on with."""
    run = instance.get_run_by_id(run_id)
    began = start_of_run(first_attempt(run, instance), instance) if run else None
    return began or datetime.min.replace(tzinfo=UTC)
