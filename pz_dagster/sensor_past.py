"""What a sensor learns from Dagster's record of earlier runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from pz_core import SinkNode
from pz_core.operations import ABSENT, digest
from pz_core.project.targets import DEFAULT_TARGET
from pz_dagster.attempts import materialized_by
from pz_dagster.mapping import AssetMapping
from pz_dagster.metadata import BEHIND, FINGERPRINT_TAG, TARGET_TAG

_LATEST_EVENTS = 5


@dataclass(frozen=True)
class Past:
    mapping: AssetMapping
    instance: dg.DagsterInstance

    def already_loaded(self, name: str, fingerprint: str) -> str | None:
        """At first sight, a source is new unless Dagster has loaded this very data."""
        if fingerprint == ABSENT:
            return ABSENT
        tags = next((event.tags for _, event in self._latest_materializations(name)), None) or {}
        is_loaded = tags.get(FINGERPRINT_TAG) == digest(fingerprint)
        return fingerprint if is_loaded else tags.get("dagster/data_version")

    def committed_sinks(self, runs: Sequence[dg.DagsterRun]) -> list[str]:
        materialized = materialized_by((run.run_id for run in runs), self.instance)
        sinks = self.mapping.graph.all(SinkNode)
        return [sink.name for sink in sinks if self.mapping.keys[sink.name] in materialized]

    def event_that_left_rows(self, sink: SinkNode) -> int:
        """The number of the sink's latest materialization if that did, and else 0.

        Runs that overlap may report their writes in another order than they made them. So for a
        sink that can be overtaken, one that is not quite the latest counts too.
        """
        has_store = self.mapping.graph.project.settings.store is not None
        if not has_store and not any(each.has_max_window for each in sink.filters):
            return 0
        latest = self._latest_materializations(sink.name)
        counting = latest[:1] if sink.is_incremental else latest
        return next((number for number, event in counting if BEHIND in event.metadata), 0)

    def _latest_materializations(self, node: str) -> list[tuple[int, dg.AssetMaterialization]]:
        """Newest first, each with its number. Another target's have the same asset key."""
        key, target = self.mapping.keys[node], self.mapping.graph.project.target_name
        found = []
        for record in self.instance.fetch_materializations(key, _LATEST_EVENTS).records:
            event = record.asset_materialization
            if event and (event.tags or {}).get(TARGET_TAG, DEFAULT_TARGET) == target:
                found.append((record.storage_id, event))
        return found
