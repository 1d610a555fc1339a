"""Repeats a run while a `max_window` leaves rows for another."""

from collections.abc import Callable, Collection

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
    """Run the selection, then the sinks that are behind, and at last what reads those back.

    `follow` iterates each run, and one that fails is the last. Returns warnings.
    """
    remaining = set(selected)
    asked = request
    renewed = set(selected)
    outdated: set[str] = set()
    warnings: list[Problem] = []
    for _ in range(max_runs):
        finished = follow(prepare_run(graph, remaining, asked))
        if finished.status != "success":
            return warnings
        behind = {node.name for node in finished.nodes if node.behind}
        for sink in behind:
            below = downstream_of(graph, [sink], with_aliases=True) - {sink}
            outdated |= below.intersection(selected)
        if behind:
            remaining = behind | _checks_on_the_way(graph, behind, selected)
        else:
            sinks = graph.all(SinkNode, graph.ordered(outdated))
            appends = [each for each in sinks if each.appends_all]
            warnings += map(_not_repeated, appends)
            remaining, outdated = outdated - {each.name for each in appends}, set()
        if not remaining:
            return warnings
        # Left out, a source would stand in, and be older than the rows that it is joined with.
        renewed |= {node.name for node in finished.nodes if not node.reused}
        sources = graph.all(SourceNode, renewed & graph.needed_by(remaining))
        remaining |= {source.name for source in sources if not source.cursor}
        asked = _for_a_later_pass(request, graph, remaining)
    message = f"not caught up after {counted(max_runs, 'run', grouped=False)}"
    return [*warnings, Problem(code=Code.BAD_WINDOW, message=message, hint="run it again")]


def _for_a_later_pass(first: RunRequest, graph: Graph, selected: set[str]) -> RunRequest:
    """A full refresh must not start again."""
    is_partitioned = any(graph.nodes[name].partitioning for name in selected)
    partition = first.partition if is_partitioned else None
    return RunRequest(fail_fast=first.fail_fast, fresh=first.fresh, partition=partition)


def _checks_on_the_way(graph: Graph, sinks: set[str], selected: Collection[str]) -> set[str]:
    feeding = graph.ancestors(sinks)
    return {check.name for check in graph.all(CheckNode, selected) if check.pipeline in feeding}


def _not_repeated(sink: SinkNode) -> Problem:
    return sink.location.problem(
        Code.BAD_WINDOW,
        f"{sink.name} got its rows before what it reads had caught up, and is not appended twice",
        "next time, leave it out with --exclude, and run it afterwards",
    )
