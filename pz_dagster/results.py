"""Turns the engine's events into Dagster's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from pz_core import CheckNode, Event, Graph, NodeFinished, NodeWaiting, RunFinished, markdown
from pz_core.operations import Column, digest
from pz_dagster.lineage import column_lineage
from pz_dagster.mapping import AssetMapping
from pz_dagster.metadata import FINGERPRINT_TAG, REUSED, TARGET_TAG, materialization_metadata

Result = dg.MaterializeResult[Any] | dg.AssetCheckResult | dg.AssetObservation

_MOST_NAMED = 20
_VERBS = {"SourceLoad": "Read", "Pipeline": "Built", "SinkWrite": "Wrote"}


@dataclass(frozen=True)
class StepReport:
    mapping: AssetMapping
    graph: Graph
    """The graph that runs, which has this run's vars."""
    selected: set[str]
    context: dg.AssetExecutionContext
    _columns: dict[str, tuple[Column, ...]] = field(default_factory=dict)
    _stand_ins: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each node, the unselected assets above it whose stored results stood in, and a note."""

    def results_of(self, event: Event) -> Iterator[Result]:
        if isinstance(event, RunFinished):
            self._log_use_of_store(event)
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
            self._remember(event)
            # What was neither asked for nor run is no news.
            if event.name in self.selected or not event.reused:
                yield self._asset_result(event)

    def _remember(self, event: NodeFinished) -> None:
        self._columns[event.name] = event.columns
        stand_ins = self._stand_ins_above(event.name)
        if event.reused and event.notices and event.name not in self.selected:
            stand_ins[self._label(event.name)] = "; ".join(event.notices)
        self._stand_ins[event.name] = stand_ins

    def _stand_ins_above(self, name: str) -> dict[str, str]:
        stand_ins: dict[str, str] = {}
        for parent in self.graph.nodes[name].upstream:
            stand_ins |= self._stand_ins.get(parent, {})
        return stand_ins

    def _asset_result(self, event: NodeFinished) -> Result:
        key = self.mapping.keys[event.name]
        if event.name not in self.selected:
            # A materialization would make the asset's other readers stale, and eager ones loop.
            count = {"dagster/row_count": event.rows}
            return dg.AssetObservation(key, f"{_VERBS[event.kind]} for a selected asset.", count)
        node = self.graph.nodes[event.name]
        lineage = column_lineage(node, self._columns, self.mapping.keys)
        metadata = materialization_metadata(node, event, lineage)
        if stand_ins := self._stand_ins[event.name]:
            metadata["stored inputs"] = _with_notes(stand_ins)
        version = event.data_version
        if event.kind == "SourceLoad":
            # With no version of its own, a source that has new rows would look unchanged.
            version = version or self.context.run.run_id
        project = self.graph.project
        tags = {} if project.is_default else {TARGET_TAG: project.target_name}
        if event.fingerprint and event.fingerprint != version:
            tags[FINGERPRINT_TAG] = digest(event.fingerprint)
        return dg.MaterializeResult(
            asset_key=key,
            metadata=metadata,
            data_version=dg.DataVersion(version) if version else None,
            tags=tags,
        )

    def _log_use_of_store(self, finished: RunFinished) -> None:
        """In one line, since each costs as much as a small pipeline."""
        for warning in finished.warnings:
            self.context.log.warning(warning.render("warning"))
        if self.graph.project.settings.store is None:
            return
        by_verb: dict[str, list[str]] = {verb: [] for verb in (*_VERBS.values(), "Reused")}
        for node in finished.nodes:
            if node.status == "success" and node.kind != "Check":
                label = self._label(node.name)
                if node.reused and node.notices:
                    by_verb["Reused"].insert(0, f"{label} ({'; '.join(node.notices)})")
                else:
                    by_verb["Reused" if node.reused else _VERBS[node.kind]].append(label)
        sentences = [f"{verb} {_listed(names) or 'nothing'}." for verb, names in by_verb.items()]
        self.context.log.info(" ".join(sentences))

    def _check_result(self, event: NodeFinished) -> dg.AssetCheckResult:
        node = self.graph.get(CheckNode, event.name)
        problem = event.error or next(iter(event.warnings), None)
        metadata: dict[str, Any] = {} if event.rows is None else {"violations": event.rows}
        if event.notices:
            metadata["notes"] = "; ".join(event.notices)
        if event.reused:
            metadata[REUSED] = True
        if stand_ins := self._stand_ins_above(event.name):
            metadata["stored inputs"] = _with_notes(stand_ins)
        if event.sample:
            metadata["samples"] = dg.MetadataValue.md(
                markdown.table(event.sample.columns, event.sample.rows)
            )
        description = None
        if problem:
            description = markdown.escaped(f"{problem.message} ({problem.file}:{problem.line})")
        is_warning = node.severity == "warn" and event.error is None
        return dg.AssetCheckResult(
            asset_key=self.mapping.keys[node.subject],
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
            if stand_ins := self._stand_ins_above(result.name):
                paragraph += f"\nIts stored inputs: {_with_notes(stand_ins)}."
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
            return f"check {self._label(node.subject)}:{node.short_name}"
        return self.mapping.keys[name].to_user_string()


def _with_notes(stand_ins: dict[str, str]) -> str:
    return _listed([f"{label}: {note}" for label, note in stand_ins.items()], "; ")


def _listed(names: list[str], separator: str = ", ") -> str:
    listed = separator.join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{listed} and {len(names) - _MOST_NAMED} more"
    return listed
