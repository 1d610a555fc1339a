"""Turns the engine's events into Dagster's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from pz_core import CheckNode, Event, Graph, NodeFinished, NodeWaiting, RunFinished
from pz_core.operations import Column
from pz_dagster import markdown
from pz_dagster.lineage import column_lineage
from pz_dagster.mapping import AssetMapping
from pz_dagster.metadata import materialization_metadata

Result = dg.MaterializeResult[Any] | dg.AssetCheckResult | dg.AssetObservation

_MOST_NAMED = 20


@dataclass(frozen=True)
class StepReport:
    mapping: AssetMapping
    graph: Graph
    """The graph that runs, which has this run's vars."""
    selected: set[str]
    context: dg.AssetExecutionContext
    _columns: dict[str, tuple[Column, ...]] = field(default_factory=dict)

    def results_of(self, event: Event) -> Iterator[Result]:
        if isinstance(event, RunFinished):
            self._raise_if_failed(event)
        if isinstance(event, NodeWaiting):
            self.context.log.info(f"Waiting for another run that is writing {event.name}.")
        if not isinstance(event, NodeFinished) or event.status == "skipped":
            return
        for warning in event.warnings:
            self.context.log.warning(warning.render("warning"))
        if event.kind == "Check":
            if event.name in self.selected:
                yield self._check_result(event)
        elif event.error:
            # At once, since the step itself fails only when the other branches are done.
            self.context.log.error(f"{event.name} failed\n{event.error.render()}")
        else:
            yield self._asset_result(event)

    def _asset_result(self, event: NodeFinished) -> Result:
        key = self.mapping.keys[event.name]
        self._columns[event.name] = event.columns
        if event.name not in self.selected:
            # A materialization would make the asset's other readers stale, and eager ones loop.
            metadata = {"dagster/row_count": event.rows}
            return dg.AssetObservation(key, "Rebuilt in staging for a selected asset.", metadata)
        node = self.graph.nodes[event.name]
        lineage = column_lineage(node, self._columns, self.mapping.keys)
        # With no version of its own, a source that has new rows would look unchanged.
        version = dg.DataVersion(event.data_version or self.context.run.run_id)
        return dg.MaterializeResult(
            asset_key=key,
            metadata=materialization_metadata(node, event, lineage),
            data_version=version if event.kind == "SourceLoad" else None,
        )

    def _check_result(self, event: NodeFinished) -> dg.AssetCheckResult:
        node = self.graph.get(CheckNode, event.name)
        problem = event.error or next(iter(event.warnings), None)
        metadata: dict[str, Any] = {} if event.rows is None else {"violations": event.rows}
        if event.notices:
            metadata["notes"] = "; ".join(event.notices)
        if event.sample:
            metadata["samples"] = dg.MetadataValue.md(markdown.table(event.sample))
        description = None
        if problem:
            description = markdown.escaped(f"{problem.message} ({problem.file}:{problem.line})")
        is_warning = node.severity == "warn" and event.error is None
        return dg.AssetCheckResult(
            asset_key=self.mapping.keys[node.pipeline],
            check_name=node.short_name,
            passed=problem is None,
            severity=dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
            description=description,
            metadata=metadata,
        )

    def _raise_if_failed(self, finished: RunFinished) -> None:
        """Fail the step, naming each node that failed and those that it held back.

        Dagster itself shows both kinds alike.
        """
        nodes = self.graph.nodes
        paragraphs = []
        for result in finished.nodes:
            node = nodes[result.name]
            if result.error is None or (isinstance(node, CheckNode) and not node.blocking):
                continue
            held = [self._label(n.name) for n in finished.nodes if n.held_by == result.name]
            paragraph = f"{self._label(result.name)} failed.\n{result.error.render()}"
            if held:
                paragraph += f"\nIt held back: {_listed(held)}."
            paragraphs.append(paragraph)
        if finished.status == "cancelled":
            paragraphs.append("The run was cancelled.")
        if paragraphs:
            # The engine has already tried again whatever was worth it.
            raise dg.Failure("\n\n".join(paragraphs), allow_retries=False)

    def _label(self, name: str) -> str:
        node = self.graph.nodes[name]
        if isinstance(node, CheckNode):
            return f"check {self._label(node.pipeline)}:{node.short_name}"
        return self.mapping.keys[name].to_user_string()


def _listed(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{listed} and {len(names) - _MOST_NAMED} more"
    return listed
