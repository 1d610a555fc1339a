"""Repeats a run while a `max_window` leaves rows for another."""

from collections.abc import Callable, Collection

from pz_core.engine.events import RunFinished
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.errors import Code, Problem, counted
from pz_core.graph import CheckNode, Graph, SourceNode
from pz_core.operations.runs import prepare_run


def run_until_caught_up(
    graph: Graph,
    selected: Collection[str],
    request: RunRequest,
    *,
    max_runs: int,
    follow: Callable[[Run], RunFinished],
) -> list[Problem]:
    """Run the selection, and then the sinks that are behind, until none is or a run fails.

    `follow` iterates each run. Returns a warning if `max_runs` were not enough.
    """
    remaining = set(selected)
    renewed = set(selected)
    for _ in range(max_runs):
        finished = follow(prepare_run(graph, remaining, request))
        remaining = _still_behind(graph, finished, selected)
        if not remaining or finished.status != "success":
            return []
        # Left out, a source would stand in, and be older than the rows that it is joined with.
        renewed |= {node.name for node in finished.nodes if not node.reused}
        sources = graph.all(SourceNode, renewed & graph.needed_by(remaining))
        remaining |= {source.name for source in sources if not source.cursor}
        # A full refresh must not start again.
        request = RunRequest(fail_fast=request.fail_fast, fresh=request.fresh)
    message = f"not caught up after {counted(max_runs, 'run', grouped=False)}"
    return [Problem(code=Code.BAD_WINDOW, message=message, hint="run it again")]


def _still_behind(graph: Graph, finished: RunFinished, selected: Collection[str]) -> set[str]:
    """The sinks that have rows left, with the selected checks on their way."""
    sinks = {node.name for node in finished.nodes if node.behind}
    feeding = graph.ancestors(sinks)
    checks = {check.name for check in graph.all(CheckNode, selected) if check.pipeline in feeding}
    return sinks | checks
