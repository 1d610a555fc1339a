"""What a sensor learns from Dagster's record of earlier runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from pz_core import SinkNode
from pz_core.operations import ABSENT, digest
from pz_dagster.runs.attempts import materialized_by
from pz_dagster.runs.failure import FINAL
from pz_dagster.runs.metadata import BEHIND, DATA_VERSION_TAG, FINGERPRINT_TAG
from pz_dagster.runs.record import latest_of_own, tags_of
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

    def has_followed(
        self, name: str, fingerprint: str, below: Sequence[dg.AssetKey], partition: str | None
    ) -> bool:
        """Whether one run, whoever started it, has taken this very data through all of `below`."""
        latest = self._latest(name)
        if (
            not latest
            or fingerprint == ABSENT
            or self.already_loaded(name, fingerprint) != fingerprint
        ):
            return False
        run = self.instance.get_run_by_id(latest[0].run_id)
        if run is None or not run.is_success:
            return False
        if partition and run.tags.get("dagster/partition") != partition:
            return False
        return self.materialized_by([run]).issuperset(below)

    def materialized_by(self, runs: Sequence[dg.DagsterRun]) -> frozenset[dg.AssetKey]:
        return materialized_by((run.run_id for run in runs), self.instance)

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
        target = self.mapping.graph.project.target_name
        return latest_of_own(self.mapping.keys[node], target, self.instance)
