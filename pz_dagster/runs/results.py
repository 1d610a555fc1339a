"""Turns the engine's events into Dagster's."""

from collections.abc import Iterator

import dagster as dg

from pz_core import Event, Graph, NodeFinished, NodeWaiting, RunFinished
from pz_core.errors import listed
from pz_core.operations import RunRequest
from pz_dagster.runs.checks import CheckEvent, CheckReport
from pz_dagster.runs.failure import step_failure
from pz_dagster.runs.materializations import AssetEvent, AssetReport
from pz_dagster.runs.stand_ins import StandIns
from pz_dagster.specs.mapping import AssetMapping

Result = AssetEvent | CheckEvent | dg.AssetObservation

_VERBS = {"SourceLoad": "Read", "Pipeline": "Built", "SinkWrite": "Wrote"}


class StepReport:
    def __init__(
        self,
        mapping: AssetMapping,
        graph: Graph,
        selected: set[str],
        request: RunRequest,
        context: dg.AssetExecutionContext,
    ) -> None:
        """`graph` is the one that runs, which has this run's vars."""
        self._mapping = mapping
        self._has_store = graph.project.settings.store is not None
        self._selected = selected
        self._other_steps = request.other_steps
        self._log = context.log
        self._stand_ins = StandIns(mapping, request.other_steps | selected)
        wanted = request.other_steps | selected | request.finished_before
        self._assets = AssetReport(mapping, graph, wanted, self._stand_ins, context)
        self._checks = CheckReport(mapping, selected, self._stand_ins, context)

    def results_of(self, event: Event) -> Iterator[Result]:
        if isinstance(event, RunFinished):
            self._log_summary(event)
            if failure := step_failure(self._mapping, event, self._stand_ins):
                raise failure
        if isinstance(event, NodeWaiting):
            label = self._mapping.label(event.name)
            self._log.info(f"Waiting for another run that is writing {label}.")
        if isinstance(event, NodeFinished):
            for warning in event.warnings:
                self._log.warning(warning.render("warning"))
            if event.kind == "Check":
                yield from self._checks.results_of(event)
            else:
                yield from self._asset_results(event)

    def _asset_results(self, event: NodeFinished) -> Iterator[Result]:
        if event.error:
            # At once, since the step itself fails only when the other branches are done.
            self._log.error(f"{self._mapping.label(event.name)} failed\n{event.error.render()}")
        self._stand_ins.add(event)
        self._assets.remember(event)
        if event.name in self._selected:
            yield from self._assets.results_of(event)
        elif event.status == "success" and not event.reused:  # Else it is no news.
            # A materialization would make the asset's other readers stale, and eager ones loop.
            key, count = self._mapping.keys[event.name], {"dagster/row_count": event.rows}
            yield dg.AssetObservation(key, f"{_VERBS[event.kind]} for a selected asset.", count)

    def _log_summary(self, finished: RunFinished) -> None:
        """In few lines, since each costs as much as a small pipeline."""
        for warning in finished.warnings:
            self._log.warning(warning.render("warning"))
        if unwritten := self._assets.unwritten:
            self._log.warning(f"Not written, since not selected: {listed(unwritten)}.")
        if not self._has_store:
            return
        by_verb: dict[str, list[str]] = {verb: [] for verb in (*_VERBS.values(), "Reused")}
        for node in finished.nodes:
            if node.status == "success" and node.kind != "Check":
                label = self._mapping.label(node.name)
                if node.reused and node.notices and node.name not in self._other_steps:
                    by_verb["Reused"].insert(0, f"{label} ({'; '.join(node.notices)})")
                else:
                    by_verb["Reused" if node.reused else _VERBS[node.kind]].append(label)
        sentences = [f"{verb} {listed(names) or 'nothing'}." for verb, names in by_verb.items()]
        self._log.info(" ".join(sentences))
