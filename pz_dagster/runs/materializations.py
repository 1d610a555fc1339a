"""The materializations of a step's selected assets, one for each partition."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from pz_core import Graph, NodeFinished, PipelineNode, SinkNode
from pz_core.errors import listed
from pz_core.operations import Column, digest
from pz_dagster.runs.lineage import lineage_metadata
from pz_dagster.runs.metadata import (
    DATA_VERSION_TAG,
    FINGERPRINT_TAG,
    PARTLY_TAG,
    STORED_VERSION,
    TARGET_TAG,
    materialization_metadata,
)
from pz_dagster.runs.partitions import by_partition
from pz_dagster.runs.stand_ins import StandIns
from pz_dagster.specs.mapping import AssetMapping

AssetEvent = dg.MaterializeResult[Any] | dg.AssetMaterialization | dg.AssetCheckEvaluation


@dataclass
class AssetReport:
    mapping: AssetMapping
    graph: Graph
    wanted: frozenset[str]
    """The nodes that the run selects, or that an earlier attempt at it has finished."""
    stand_ins: StandIns
    context: dg.AssetExecutionContext
    unwritten: list[str] = field(default_factory=list)
    """The sinks that the run leaves out, though it has materialized their pipelines."""
    _columns: dict[str, tuple[Column, ...]] = field(default_factory=dict)
    _versions: dict[str, str | None] = field(default_factory=dict)

    def remember(self, event: NodeFinished) -> None:
        """Each node's event comes here after those of its parents, selected or not."""
        done = [each for each in (event, *event.windows) if each.status == "success"]
        if done:
            self._columns[event.name] = done[0].columns
            self._versions[event.name] = event.data_version or self._version_without_store(event)

    def results_of(self, event: NodeFinished) -> Iterator[AssetEvent]:
        if event.name not in self._columns:
            return
        node, key = self.graph.nodes[event.name], self.mapping.keys[event.name]
        shared = self._shared_metadata(event)
        version, partitions = self._versions[event.name], by_partition(self.mapping, event)
        if event.status != "success":
            yield from self._partly(event, partitions, shared)
            return
        if len(partitions) > 1 and partitions.keys() == set(self.context.partition_keys):
            for partition, result in partitions.items():
                own = materialization_metadata(node, result)
                if result.data_version:
                    own[STORED_VERSION] = result.data_version
                self.context.add_asset_metadata(own, asset_key=key, partition_key=partition)
        else:
            shared |= materialization_metadata(node, event)
        yield dg.MaterializeResult(
            asset_key=key,
            metadata=shared,
            data_version=dg.DataVersion(version) if version else None,
            tags=self._tags(event),
        )

    def _partly(
        self, event: NodeFinished, partitions: dict[str, NodeFinished], shared: dict[str, Any]
    ) -> Iterator[AssetEvent]:
        """A result of the step's own would count for every partition of the run."""
        node, key = self.graph.nodes[event.name], self.mapping.keys[event.name]
        missing = []
        for partition, result in partitions.items():
            if result.status != "success":
                missing.append(partition)
                continue
            version = result.data_version or self.context.run.run_id
            yield dg.AssetMaterialization(
                key,
                partition=partition,
                metadata=shared | materialization_metadata(node, result),
                tags=self._tags(event) | {PARTLY_TAG: "true", DATA_VERSION_TAG: version},
            )
        # "From asset failure" passes over an asset of which the run has materialized any partition,
        # unless a blocking check of it has failed.
        yield dg.AssetCheckEvaluation(
            asset_key=key,
            check_name="every_partition_of_the_run",
            passed=False,
            blocking=True,
            description=f"Not materialized: {listed(missing)}.",
        )

    def _shared_metadata(self, event: NodeFinished) -> dict[str, Any]:
        graph, node = self.graph, self.graph.nodes[event.name]
        metadata = lineage_metadata(node, self._columns, self.mapping.keys)
        if stand_ins := self.stand_ins.above(event.name):
            metadata["stored inputs"] = stand_ins
        sinks = graph.all(SinkNode, graph.children[event.name])
        if left_out := [self.mapping.label(s.name) for s in sinks if s.name not in self.wanted]:
            metadata["not written"] = f"{listed(left_out)}, since not selected"
            self.unwritten += left_out
        return metadata

    def _version_without_store(self, event: NodeFinished) -> str | None:
        """Dagster's own goes by what it last recorded of each parent, which may be read anew."""
        node = self.graph.nodes[event.name]
        if event.kind == "SourceLoad":
            return self.context.run.run_id  # Else one that has new rows would look unchanged.
        if isinstance(node, PipelineNode):
            return digest([node.query.shown, *map(self._versions.get, node.upstream)])
        return None

    def _tags(self, event: NodeFinished) -> dict[str, str]:
        project = self.graph.project
        tags = {} if project.is_default else {TARGET_TAG: project.target_name}
        if event.fingerprint and event.fingerprint != self._versions[event.name]:
            tags[FINGERPRINT_TAG] = digest(event.fingerprint)
        return tags
