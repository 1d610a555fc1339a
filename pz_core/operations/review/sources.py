"""Reads the sources of both versions. One that they share is read once, for both."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pz_core.engine.events import NodeFinished, RunStarted
from pz_core.engine.nodes.source_copy import copy_of
from pz_core.engine.planning.plan import make_plan
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.engine.workspace.folders import new_run_id
from pz_core.errors import Problem, ProjectError
from pz_core.graph import Graph, Node, SinkNode, SourceNode
from pz_core.operations.review.changes import conditions_of

Copies = dict[str, Path | Problem]
"""By source: the file with its rows, or why it has none."""


@dataclass
class SourceReads:
    folder: Path
    request: RunRequest
    started_at: datetime
    before: Copies = field(default_factory=dict)
    after: Copies = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(
        self, old: Graph, of_old: set[str], new: Graph, of_new: set[str], changed: set[str]
    ) -> None:
        """`of_old` and `of_new` name the sources that each version needs."""
        # Both are read now, or a stored result's age would pass for the effect of the change.
        twice = of_old & of_new & changed
        self.after |= self._copy(_for_both(new, old, of_old - twice), of_new - twice, fresh=False)
        self.after |= self._copy(new, twice, fresh=True)
        self.before |= {name: self.after[name] for name in (of_old & of_new) - twice}
        for names, fresh in ((of_old - of_new, False), (twice, True)):
            try:
                self.before |= self._copy(old, names, fresh=fresh)
            except ProjectError as error:  # As for a variable that is no longer set.
                self.before |= dict.fromkeys(names, error.problems[0])
        for source in new.all(SourceNode, sorted(of_new)):
            if source.name in twice:
                self.notes.append(f"{source.full_name} has changed, so each version read it anew")
            if source.cursor:
                self.notes.append(f"{source.full_name} is incremental, and read as by a first load")

    def _copy(self, graph: Graph, sources: Collection[str], *, fresh: bool) -> Copies:
        if not sources:
            return {}
        run_id = new_run_id(self.started_at)
        folder = self.folder / run_id
        folder.mkdir(parents=True)
        plan = make_plan(_with_no_positions(graph), selected=(), needed=sources)
        is_windowed = any(source.partitioning for source in plan.all(SourceNode))
        request = RunRequest(
            fresh=fresh or self.request.fresh,
            partition=self.request.partition if is_windowed else None,
            is_trial=True,
            leaves_no_trace=True,
            copies_sources_to=folder,
        )
        started = RunStarted(run_id=run_id, started_at=self.started_at, nodes=tuple(plan.nodes))
        copies: Copies = {}
        for event in Run(plan, request, started):
            if isinstance(event, NodeFinished):
                copies[event.name] = event.error or copy_of(event.name, folder)
                name = graph.get(SourceNode, event.name).full_name
                told = [*event.notices] if event.reused else []
                told += [warning.message for warning in event.warnings]
                self.notes += [f"{name}: {text}" for text in told]
        return copies


def _with_no_positions(graph: Graph) -> Graph:
    """A source is otherwise read from where its sinks have got to, which is often its end."""
    nodes: dict[str, Node] = dict(graph.nodes)
    nodes |= {sink.name: replace(sink, filters=()) for sink in graph.all(SinkNode)}
    return replace(graph, nodes=nodes)


def _for_both(new: Graph, old: Graph, shared: set[str]) -> Graph:
    """`new`, with no source cut down by `watermark()` to rows that are too few for `old`."""
    nodes = dict(new.nodes)
    for source in new.all(SourceNode, shared & nodes.keys()):
        earlier = old.get(SourceNode, source.name)
        if not earlier.narrowed or conditions_of(source.filters) != conditions_of(earlier.filters):
            nodes[source.name] = replace(source, narrowed=False)
    return replace(new, nodes=nodes)
