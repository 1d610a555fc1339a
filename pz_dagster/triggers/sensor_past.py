"""What a sensor learns from Dagster's record of earlier runs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from pz_core import SinkNode
from pz_core.operations import ABSENT, digest
from pz_dagster.runs.attempts import materialized_by
from pz_dagster.runs.failure import FINAL
from pz_dagster.runs.metadata import BEHIND, DATA_VERSION_TAG, FINGERPRINT_TAG
from pz_dagster.runs.record import latest_of_own, passed_in_run, start_of_run, tags_of
from pz_dagster.specs.mapping import AssetMapping


@dataclass(frozen=True)
class Past:
    mapping: AssetMapping
    instance: dg.DagsterInstance

    def already_loaded(self, name: str, fingerprint: str) -> str | None:
        """At first sight, a source is new unless Dagster has loaded this very data."""
        if fingerprint == ABSENT:
            return ABSENT
        tags = next(map(tags_of, self._latest(name)), {})
        is_loaded = tags.get(FINGERPRINT_TAG) == digest(fingerprint)
        return fingerprint if is_loaded else tags.get(DATA_VERSION_TAG)

    def tags_of_last_run(self, node: str) -> Mapping[str, str]:
        latest = self._latest(node)
        run = self.instance.get_run_by_id(latest[0].run_id) if latest else None
        return run.tags if run else {}

    def has_overtaken(self, source: str, run_ids: Sequence[str]) -> bool:
        """Whether another run has loaded a new version since the first of these began."""
        latest, began = self._latest(source), start_of_run(run_ids[0], self.instance)
        if not latest or began is None:
            return False
        # A retry may report its old version again, so the other run's need not be the latest.
        seen = [e for e in latest if e.run_id in run_ids or e.timestamp < began.timestamp()]
        of_others = [each for each in latest if each not in seen]
        return bool(of_others) and _version_of_first(of_others) != _version_of_first(seen)

    def number_of_latest(self, key: dg.AssetKey, partition: str | None) -> int:
        """That of its latest materialization among all of Dagster's events, or 0."""
        found = latest_of_own(key, self._target, self.instance, partition)
        return found[0].storage_id if found else 0

    def is_materialized_since(self, key: dg.AssetKey, moment: float) -> bool:
        found = latest_of_own(key, self._target, self.instance, None)
        return bool(found) and found[0].timestamp > moment

    def end_of(self, run: dg.DagsterRun) -> float:
        record = self.instance.get_run_record_by_id(run.run_id)
        return (record.end_time if record else None) or time.time()

    def finished_by(
        self, runs: Sequence[dg.DagsterRun], checks: set[dg.AssetCheckKey]
    ) -> frozenset[dg.AssetKey]:
        """The assets that they have materialized, and of which each of `checks` has passed."""
        run_ids = [run.run_id for run in runs]
        doubted = {
            check.asset_key
            for check in checks
            if not any(
                check.name in passed_in_run(check.asset_key, each, self.instance)
                for each in run_ids
            )
        }
        return materialized_by(run_ids, self.instance) - doubted

    def final_failures(self, run: dg.DagsterRun) -> set[str]:
        """The nodes that have failed for their SQL or their data."""
        labels: list[str] = []
        kind = dg.DagsterEventType.STEP_FAILURE
        for record in self.instance.get_records_for_run(run.run_id, of_type=kind).records:
            failure = record.event_log_entry.get_dagster_event().step_failure_data.user_failure_data
            final = failure.metadata.get(FINAL) if failure else None
            if isinstance(final, dg.JsonMetadataValue):
                labels += final.data or ()
        return {name for name in self.mapping.graph.nodes if self.mapping.label(name) in labels}

    def event_that_left_rows(self, sink: SinkNode) -> int:
        """The number of the sink's latest materialization if that did, and else 0.

        Runs that overlap may report their writes in another order than they made them. So for a
        sink that can be overtaken, one that is not quite the latest counts too.
        """
        has_store = self.mapping.graph.project.settings.store is not None
        if not has_store and not any(each.has_max_window for each in sink.filters):
            return 0
        latest = self._latest(sink.name)
        for record in latest[:1] if sink.is_incremental else latest:
            if record.asset_materialization and BEHIND in record.asset_materialization.metadata:
                return record.storage_id
        return 0

    def _latest(self, node: str) -> list[dg.EventLogRecord]:
        return latest_of_own(self.mapping.keys[node], self._target, self.instance, None)

    @property
    def _target(self) -> str:
        return self.mapping.graph.project.target_name


def _version_of_first(records: Sequence[dg.EventLogRecord]) -> str | None:
    return tags_of(records[0]).get(DATA_VERSION_TAG) if records else None
