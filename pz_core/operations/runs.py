"""Prepares a run of a selection."""

from collections.abc import Iterable
from datetime import UTC, datetime

from pz_core.engine.events import RunStarted
from pz_core.engine.planning.plan import make_plan
from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.engine.workspace.folders import new_run_id
from pz_core.graph import Graph, require_nodes
from pz_core.operations.run_values import with_run_values
from pz_core.operations.selection import select_with_git
from pz_core.operations.targets import refuse_shared_sinks


def run(
    graph: Graph,
    select: str | Iterable[str] | None = None,
    *,
    fail_fast: bool = False,
    full_refresh: bool = False,
    fresh: bool = False,
    partition: str | tuple[datetime, datetime] | None = None,
    preview_rows: int = 0,
    run_id: str | None = None,
    retry_of: str | None = None,
    started_at: datetime | None = None,
    step: str | None = None,
) -> Run:
    """Prepare a run. It starts when it is iterated, and yields its events as they happen.

    `select` is a selector such as `"tag:daily+"`, or exact node names; by default, every node.
    What the selection needs is staged too, and no other sink is written. `partition` is as on the
    command line, or a half-open span of time. `fresh` uses nothing that is in the store.

    An orchestrator passes its own `run_id` and `started_at`, and a `step` name if one of its runs
    calls this often. With `retry_of`, the id of a first attempt, no append of that one is repeated.

    Raises `ProjectError`, with nothing run, for a bad selection or connection.
    """
    request = RunRequest(
        fail_fast=fail_fast,
        full_refresh=full_refresh,
        fresh=fresh,
        partition=partition,
        preview_rows=preview_rows,
        retry_of=retry_of,
        run_id=run_id,
        started_at=started_at,
        step=step,
    )
    return prepare_run(graph, select, request)


def prepare_run(graph: Graph, select: str | Iterable[str] | None, request: RunRequest) -> Run:
    """As `run`, with all that a request can hold."""
    started_at = (request.started_at or datetime.now(UTC)).astimezone(UTC)
    run_id = request.run_id or new_run_id(started_at)
    if select is None or isinstance(select, str):
        selected = select_with_git(graph, select)
    else:
        selected = require_nodes(graph, select)
    refuse_shared_sinks(graph, selected | request.other_steps)
    plan = make_plan(with_run_values(graph, run_id, started_at), selected)
    started = RunStarted(run_id=run_id, started_at=started_at, nodes=tuple(plan.nodes))
    return Run(plan, request, started)
