"""The results of a step's checks, one for each partition."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from pz_core import CheckNode, NodeFinished, markdown
from pz_dagster.runs.metadata import REUSED
from pz_dagster.runs.partitions import by_partition, has_partitions
from pz_dagster.runs.stand_ins import StandIns
from pz_dagster.specs.mapping import AssetMapping

CheckEvent = dg.AssetCheckResult | dg.AssetCheckEvaluation | dg.Output[None]


@dataclass(frozen=True)
class CheckReport:
    mapping: AssetMapping
    selected: set[str]
    stand_ins: StandIns
    context: dg.AssetExecutionContext
    _targets: dict[tuple[dg.AssetKey, str | None], Target | None] = field(default_factory=dict)

    def results_of(self, event: NodeFinished) -> Iterator[CheckEvent]:
        """Also of a blocking check that was run for what it can hold back, and not selected."""
        node = self.mapping.graph.get(CheckNode, event.name)
        key = dg.AssetCheckKey(self.mapping.keys[node.subject], node.short_name)
        is_selected = event.name in self.selected
        is_for_another_step = key in self.context.job_def.asset_layer.asset_graph.asset_check_keys
        if not is_selected and is_for_another_step and event.status != "failed":
            return
        found: list[tuple[str | None, NodeFinished]] = [(None, event)]
        if event.windows:
            found = list(by_partition(self.mapping, event).items())
        results = {partition: each for partition, each in found if each.status != "skipped"}
        if is_selected and self._is_of_the_runs_own_partition(list(results)):
            yield dg.AssetCheckResult(**self._fields(node, next(iter(results.values()))))
            return
        if is_selected and results:  # The steps below wait for this.
            yield dg.Output(None, self.mapping.check_specs[node.name].get_python_identifier())
        for partition, result in results.items():
            yield dg.AssetCheckEvaluation(
                **self._fields(node, result),
                blocking=node.blocking,
                partition=partition,
                target_materialization_data=self._target(key.asset_key, partition),
            )

    def _is_of_the_runs_own_partition(self, partitions: list[str | None]) -> bool:
        """Then Dagster knows by itself which materialization the result is about."""
        if self.context.has_partition_key:
            return partitions == [self.context.partition_key]
        return partitions == [None] and not has_partitions(self.context)

    def _fields(self, node: CheckNode, result: NodeFinished) -> dict[str, Any]:
        problem = result.error or next(iter(result.warnings), None)
        metadata: dict[str, Any] = {} if result.rows is None else {"violations": result.rows}
        if result.notices:
            metadata["notes"] = "; ".join(result.notices)
        if result.reused:
            metadata[REUSED] = True
        if stand_ins := self.stand_ins.above(node.name):
            metadata["stored inputs"] = stand_ins
        if result.sample:
            metadata["samples"] = dg.MetadataValue.md(
                markdown.table(result.sample.columns, result.sample.rows)
            )
        description = None
        if problem:
            description = markdown.plain(f"{problem.message} ({problem.file}:{problem.line})")
        is_warning = node.severity == "warn" and result.error is None
        return {
            "asset_key": self.mapping.keys[node.subject],
            "check_name": node.short_name,
            "passed": problem is None,
            "severity": dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
            "description": description,
            "metadata": metadata,
        }

    def _target(self, asset: dg.AssetKey, partition: str | None) -> Target | None:
        """The UI shows a result on the asset only if it names the latest materialization."""
        if (asset, partition) not in self._targets:
            partitions = [partition] if partition else None
            wanted = dg.AssetRecordsFilter(asset_key=asset, asset_partitions=partitions)
            self._targets[asset, partition] = None
            for record in self.context.instance.fetch_materializations(wanted, 1).records:
                self._targets[asset, partition] = Target(
                    storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
                )
        return self._targets[asset, partition]
