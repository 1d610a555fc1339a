"""Reads the sources of both versions. One that they share is read once, for both."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pz_core.connectors.api import ABSENT
from pz_core.connectors.registry import build_connector
from pz_core.engine.events import NodeFinished, RunStarted
from pz_core.engine.nodes.source_copy import copy_of
from pz_core.engine.planning.plan import make_plan
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.engine.workspace.folders import new_run_id
from pz_core.errors import Problem, ProjectError, PzError
from pz_core.graph import Graph, Node, SinkNode, SourceNode, read_request
from pz_core.operations.review.changes import conditions_of
from pz_core.operations.review.commits import Commit
from pz_core.operations.review.data_files import reading_its_own_files, sources_with_other_files
from pz_core.operations.review.scope import Scope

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

    def read(self, commit: Commit, old: Graph, new: Graph, scope: Scope) -> None:
        """`old` is the commit's graph, with this run's values."""
        of_old = {source.name for source in old.all(SourceNode, scope.of_old)}
        of_new = {source.name for source in new.all(SourceNode, scope.of_new)}
        # Both are read now, or a stored result's age would pass for the effect of the change.
        twice = of_old & of_new & scope.changed
        shared = (of_old & of_new) - twice
        self.after |= self._copy(_for_both(new, old, shared), of_new - twice, is_present=True)
        self.after |= self._copy(new, twice, is_present=True, fresh=True)
        self.before |= {name: self.after[name] for name in shared}

        from_git = (of_old - shared) & sources_with_other_files(commit, old)
        for source in old.all(SourceNode, from_git):
            try:
                own = reading_its_own_files(commit, old, source, self.folder / "commit")
                self.before |= self._copy(own, [source.name], fresh=True)
            except ProjectError as error:
                self.before[source.name] = error.problems[0]
        self.before |= self._copy(old, twice - from_git, fresh=True)
        self.before |= self._copy(old, of_old - of_new - from_git)
        for source in new.all(SourceNode, sorted(twice)):
            self.notes.append(
                f"{source.full_name} has changed, so the versions do not share its rows"
            )

    def _copy(
        self,
        graph: Graph,
        sources: Collection[str],
        *,
        is_present: bool = False,
        fresh: bool = False,
    ) -> Copies:
        if not sources:
            return {}
        run_id = new_run_id(self.started_at)
        folder = self.folder / run_id
        folder.mkdir(parents=True)
        at_hand = [s.name for s in graph.all(SourceNode, sources) if _is_at_hand(graph, s)]
        plan = make_plan(_with_no_positions(graph), selected=at_hand, needed=sources)
        is_windowed = any(source.partitioning for source in plan.all(SourceNode))
        request = RunRequest(
            fresh=fresh or self.request.fresh,
            partition=self.request.partition if is_windowed else None,
            is_trial=True,
            leaves_no_trace=True,
            copies_sources_to=folder,
            may_sweep=is_present,
        )
        started = RunStarted(run_id=run_id, started_at=self.started_at, nodes=tuple(plan.nodes))
        copies: Copies = {}
        try:
            run = Run(plan, request, started)
        except ProjectError as error:  # One that lacks a credential must not keep out the others.
            if len(sources) == 1:
                return dict.fromkeys(sources, error.problems[0])
            for name in sorted(sources):
                copies |= self._copy(graph, [name], is_present=is_present, fresh=fresh)
            return copies
        for event in run:
            if isinstance(event, NodeFinished):
                copies[event.name] = event.error or copy_of(event.name, folder)
                source = graph.get(SourceNode, event.name)
                self.notes += [f"{source.full_name}: {text}" for text in _notes_on(source, event)]
        return copies


def _is_at_hand(graph: Graph, source: SourceNode) -> bool:
    """Whether it is in local files, which may be another branch's than when it was stored."""
    with suppress(PzError):
        connector = build_connector(graph.project, source.connection)
        if not connector.abilities.remote:
            return connector.fingerprint(read_request(graph.nodes, source)) not in (None, ABSENT)
    return False


def _notes_on(source: SourceNode, read: NodeFinished) -> Iterator[str]:
    if read.reused:
        yield from read.notices
    yield from (warning.message for warning in read.warnings)
    if source.cursor and read.ranges:
        is_cut_short = any(each.has_max_window for each in source.filters)
        rest = ", and its max_window leaves out any later rows" if is_cut_short else ""
        yield f"read as by a first load, which has {read.ranges[0]}{rest}"


def _with_no_positions(graph: Graph) -> Graph:
    """A source is otherwise read from where its sinks have got to, which is often its end."""
    nodes: dict[str, Node] = dict(graph.nodes)
    nodes |= {sink.name: replace(sink, filters=()) for sink in graph.all(SinkNode)}
    return replace(graph, nodes=nodes)


def _for_both(new: Graph, old: Graph, shared: set[str]) -> Graph:
    """`new`, with no source cut down by `watermark()` to rows that are too few for `old`."""
    nodes = dict(new.nodes)
    for source in new.all(SourceNode, shared):
        earlier = old.get(SourceNode, source.name)
        if not earlier.narrowed or conditions_of(source.filters) != conditions_of(earlier.filters):
            nodes[source.name] = replace(source, narrowed=False)
    return replace(new, nodes=nodes)
