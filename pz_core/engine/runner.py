"""A run: its start, its stream of events, and its end."""

import queue
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import duckdb

from pz_core.compiler.compile import recompile
from pz_core.compiler.graph import EntityNode, Graph
from pz_core.compiler.selection import require_nodes, select_nodes
from pz_core.engine.connections import Connections
from pz_core.engine.events import Event, NodeFinished, NodeStarted, RunFinished, RunStarted
from pz_core.engine.executor import Executor
from pz_core.engine.failures import fatal
from pz_core.engine.plan import Plan, make_plan
from pz_core.engine.results import timestamp, write_results
from pz_core.engine.scheduler import Scheduler
from pz_core.engine.staging import Staging
from pz_core.engine.workdir import live_run_folder, new_run_id, sweep


def run(
    graph: Graph,
    select: str | Iterable[str] | None = None,
    *,
    fail_fast: bool = False,
    preview_rows: int = 0,
    run_id: str | None = None,
    started_at: datetime | None = None,
    step: str | None = None,
) -> "Run":
    """Prepare a run. It starts when it is iterated, and yields its events as they happen.

    `select` is a selector such as `"tag:daily+"`, or exact node names; by default, every node.
    What the selection needs is staged too, and no other sink is written. An orchestrator passes
    its own `run_id` and `started_at`, and a `step` name if one of its runs calls this often.

    Raises `ProjectError`, with nothing run, for a bad selection or connection.
    """
    options = RunOptions(
        fail_fast=fail_fast,
        preview_rows=preview_rows,
        run_id=run_id,
        started_at=started_at,
        step=step,
    )
    return prepare_run(graph, select, options)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fail_fast: bool = False
    preview_rows: int = 0
    run_id: str | None = None
    started_at: datetime | None = None
    step: str | None = None
    leaves_no_trace: bool = False


def prepare_run(graph: Graph, select: str | Iterable[str] | None, options: RunOptions) -> "Run":
    started_at = (options.started_at or datetime.now(UTC)).astimezone(UTC)
    run_id = options.run_id or new_run_id(started_at)
    if select is None or isinstance(select, str):
        selected = select_nodes(graph, select)
    else:
        selected = require_nodes(graph, select)
    if graph.uses_run_values:
        values = {"run_id": run_id, "run_started_at": timestamp(started_at)}
        graph = recompile(graph, run_values=values)
    plan = make_plan(graph, selected)
    return Run(plan, RunStarted(run_id=run_id, started_at=started_at, nodes=plan.nodes), options)


class Run:
    """Nodes keep running while the consumer handles an event. Leaving the loop cancels them."""

    def __init__(self, plan: Plan, started: RunStarted, options: RunOptions) -> None:
        self._plan = plan
        self._graph = plan.graph
        self._started = started
        self._options = options
        self._connections = Connections(plan.graph, plan.connections)
        self._staging = Staging(plan.graph.project)
        self._stopping = threading.Event()
        self._cancelled = False
        self._events: queue.SimpleQueue[Event | BaseException] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._coordinate, name="pz-run", daemon=True)

    def __iter__(self) -> Iterator[Event]:
        self._thread.start()
        with self:
            while True:
                event = self._events.get()
                if isinstance(event, BaseException):
                    raise event
                yield event
                if isinstance(event, RunFinished):
                    return

    def cancel(self) -> None:
        """Ask the run to stop, from any thread or a signal handler. Its events still arrive."""
        self._cancelled = True
        self._stopping.set()

    def close(self) -> None:
        """Cancel what still runs, and wait until it has cleaned up."""
        self.cancel()
        if self._thread.is_alive():
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _coordinate(self) -> None:
        project = self._graph.project
        try:
            with (
                live_run_folder(project, self._started.run_id, self._options.step) as folder,
                closing(self._staging),
            ):
                self._staging.open(folder)
                self._events.put(self._started)
                finished = self._finish(tuple(self._run_nodes(folder)))
                write_results(folder, self._started, finished)
            if self._options.leaves_no_trace:
                shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # The next run sweeps again.
                sweep(project)
            self._events.put(finished)
        except (OSError, duckdb.Error) as error:
            self._events.put(fatal(project, error))
        except BaseException as error:
            self._events.put(error)

    def _run_nodes(self, folder: Path) -> Iterator[NodeFinished]:
        executor = Executor(
            graph=self._graph,
            staging=self._staging,
            connections=self._connections,
            folder=folder,
            stopping=self._stopping,
            preview_rows=self._options.preview_rows,
        )

        def execute(name: str) -> NodeFinished:
            self._events.put(NodeStarted(name=name, kind=self._graph.nodes[name].kind))
            return executor.execute(name)

        scheduler = Scheduler[str, NodeFinished](
            waits=self._plan.waits(),
            threads=self._graph.project.settings.engine.threads,
            execute=execute,
            skip=self._skipped,
            holds_back=lambda result: result.status == "failed",
            lanes=self._lanes(),
            stopping=self._stopping,
            interrupt=self._staging.interrupt,
        )
        for _, result in scheduler.results():
            if self._options.fail_fast and result.status == "failed":
                self._stopping.set()
            self._events.put(result)
            yield result

    def _lanes(self) -> dict[str, tuple[str, int]]:
        return {
            node.name: (node.connection, limit)
            for node in self._graph.all(EntityNode, self._plan.nodes)
            if (limit := self._connections[node.connection].options.max_concurrency)
        }

    def _skipped(self, name: str, culprit: str | None) -> NodeFinished:
        kind = self._graph.nodes[name].kind
        return NodeFinished(name=name, kind=kind, status="skipped", held_by=culprit)

    def _finish(self, results: tuple[NodeFinished, ...]) -> RunFinished:
        complete = all(result.status == "success" for result in results)
        return RunFinished(
            run_id=self._started.run_id,
            status="success" if complete else "cancelled" if self._cancelled else "failed",
            finished_at=datetime.now(UTC),
            nodes=results,
        )
