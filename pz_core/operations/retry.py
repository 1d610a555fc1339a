"""`pz retry`: run again what the last run left undone."""

import uuid
from pathlib import Path
from typing import NamedTuple

from pz_core.compiler.compile import compile_project
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.engine.workspace.folders import is_live, results_newest_first
from pz_core.engine.workspace.results import RunResults
from pz_core.errors import Code, Problem, bad_argument
from pz_core.operations.runs import prepare_run
from pz_core.project.loader import Project, load_project


class PreparedRetry(NamedTuple):
    last_run_id: str
    run: Run | None
    """Of what failed or was skipped in the last run. None if nothing was."""
    warnings: list[Problem]


def prepare_retry(
    project_dir: Path, target: str | None, *, fail_fast: bool, fresh: bool
) -> PreparedRetry:
    """The retry sees the sources as the last run did, unless it is `fresh`."""
    last = _last_run(load_project(project_dir.resolve(), problems=[], target=target))
    assert last.request is not None
    graph = compile_project(project_dir, last.request.variables(), target=target)
    first_selection = frozenset(last.request.selected or (node.name for node in last.nodes))
    unfinished = {node.name for node in last.nodes if node.status != "success"}
    # What was only needed must not become selected, or a source would no longer stand in.
    selected = unfinished & first_selection & graph.nodes.keys()
    warnings = [_catch_up_not_resumed()] if last.request.is_catching_up else []
    if not selected:
        return PreparedRetry(last.run_id, None, warnings)
    is_partitioned = any(graph.nodes[name].partitioning for name in selected)
    request = RunRequest(
        fail_fast=fail_fast,
        full_refresh=last.request.full_refresh,
        fresh=fresh or last.request.fresh,
        is_trial=last.request.is_trial,
        is_catching_up=last.request.is_catching_up,
        pinned_by=uuid.uuid4().hex if fresh else last.request.pinned_by,
        partition=last.request.partition if is_partitioned else None,
        retry_of=last.request.first_run_id,
        first_selection=first_selection,
        finished_before=first_selection - unfinished,
        windows_as_of=last.request.windows_as_of,
    )
    return PreparedRetry(last.run_id, prepare_run(graph, selected, request), warnings)


def _catch_up_not_resumed() -> Problem:
    return Problem(
        code=Code.BAD_WINDOW,
        message="the last run was part of a catch-up, and a retry makes none of the later runs",
        hint="unless it had ended, give `pz run --until-caught-up` again; "
        "--exclude any append that is not incremental and has its rows already",
    )


def _last_run(project: Project) -> RunResults:
    """The newest that can be retried. A preview, or a step of an orchestrator, cannot."""
    for file in results_newest_first(project):
        is_going = is_live(file.parent)  # Asked first, so that results are never older than this.
        results = RunResults.read_for_retry(file)
        if results is None:
            continue
        if is_going:
            raise bad_argument(f"run {results.run_id} is still going", "wait for it to end")
        return results
    raise bad_argument("there is no run to retry", "start one with `pz run`")
