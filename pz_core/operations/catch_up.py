"""`pz run --until-caught-up`: repeat the sinks that a `max_window` holds back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from pz_core.engine.events import RunFinished
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.errors import Code, Problem, counted
from pz_core.graph import CheckNode, Graph, SinkNode, SourceNode, downstream_of
from pz_core.operations.runs import prepare_run


def run_until_caught_up(
    graph: Graph,
    selected: Collection[str],
    request: RunRequest,
    *,
    max_runs: int,
    follow: Callable[[Run], RunFinished],
) -> list[Problem]:
    """Run the selection, then the sinks that are behind, and at last what those have outdated.

    `follow` iterates each run, and one that fails is the last. Returns warnings.
    """
    passes = _Passes(graph, set(selected))
    remaining, asked = set(selected), request
    for _ in range(max_runs):
        finished = follow(prepare_run(graph, remaining, replace(asked, is_catching_up=True)))
        if finished.status != "success":
            return passes.warnings
        remaining = passes.selection_after(finished)
        if not remaining:
            return passes.warnings
        asked = _for_a_later_pass(request, graph, remaining)
    message = f"not caught up after {counted(max_runs, 'run', grouped=False)}"
    return [*passes.warnings, Problem(code=Code.BAD_WINDOW, message=message, hint="run it again")]


@dataclass
class _Passes:
    graph: Graph
    selected: set[str]
    warnings: list[Problem] = field(default_factory=list)
    _renewed: set[str] = field(default_factory=set)
    _versions: dict[str, str | None] = field(default_factory=dict)
    _outdated: set[str] = field(default_factory=set)
    """What has to run once more when no sink is behind."""

    def selection_after(self, finished: RunFinished) -> set[str]:
        behind = {node.name for node in finished.nodes if node.behind}
        for sink in behind:
            self._outdated |= self._selected_below({sink}) - {sink}
        self._outdated |= self._left_at_older_versions(finished)
        self._renewed |= {node.name for node in finished.nodes if not node.reused}
        nodes = behind or self._take_outdated()
        nodes |= self._checks_on_the_way(nodes)
        return nodes | self._joined_sources(nodes)

    def _selected_below(self, nodes: set[str]) -> set[str]:
        return downstream_of(self.graph, nodes, with_aliases=True) & self.selected

    def _left_at_older_versions(self, finished: RunFinished) -> set[str]:
        """What else reads a source that was renewed for the new rows, and had changed."""
        versions = {node.name: node.data_version for node in finished.nodes}
        joined = self.graph.beside_increments(versions) & self._versions.keys()
        changed = {
            source.name
            for source in self.graph.all(SourceNode, joined & versions.keys())
            if not source.cursor and versions[source.name] != self._versions[source.name]
        }
        self._versions |= versions
        return self._selected_below(changed) - changed - self.graph.below_increments

    def _take_outdated(self) -> set[str]:
        nodes, self._outdated = self._outdated, set()
        for sink in self.graph.all(SinkNode, self.graph.ordered(nodes)):
            if sink.appends_all:
                self.warnings.append(_not_repeated(sink))
                self.selected.remove(sink.name)
        return nodes & self.selected

    def _checks_on_the_way(self, nodes: set[str]) -> set[str]:
        feeding = self.graph.ancestors(nodes)
        checks = self.graph.all(CheckNode, self.selected)
        return {check.name for check in checks if check.subject in feeding}

    def _joined_sources(self, nodes: set[str]) -> set[str]:
        """Left out, they would stand in, and be older than the new rows that they meet."""
        joined = self.graph.beside_increments(self.graph.needed_by(nodes))
        sources = self.graph.all(SourceNode, joined & (self._renewed | self.selected))
        return {source.name for source in sources if not source.cursor}


def _for_a_later_pass(first: RunRequest, graph: Graph, selected: set[str]) -> RunRequest:
    """A full refresh must not start again."""
    is_partitioned = any(graph.nodes[name].partitioning for name in selected)
    partition = first.partition if is_partitioned else None
    return RunRequest(fail_fast=first.fail_fast, fresh=first.fresh, partition=partition)


def _not_repeated(sink: SinkNode) -> Problem:
    return sink.location.problem(
        Code.BAD_WINDOW,
        f"{sink.name} got its rows before what it reads had caught up, and is not appended twice",
        "next time, leave it out with --exclude, and run it afterwards",
    )
