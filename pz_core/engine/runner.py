"""A run: its start, its stream of events, and its end."""

import queue
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import duckdb

from pz_core.compiler.compile import recompile
from pz_core.connectors.api import Cancelled, Stage
from pz_core.engine.connections import Connections
from pz_core.engine.events import (
    Event,
    NodeFinished,
    NodeStarted,
    NodeWaiting,
    RunFinished,
    RunStarted,
)
from pz_core.engine.executor import Executor
from pz_core.engine.failures import fatal
from pz_core.engine.options import RunOptions
from pz_core.engine.passes import Passes, Task
from pz_core.engine.plan import Plan, make_plan
from pz_core.engine.results import timestamp, write_results
from pz_core.engine.scheduler import Scheduler
from pz_core.engine.sinks import Sinks
from pz_core.engine.staging import Staging
from pz_core.engine.tally import Tally
from pz_core.engine.windows import planned_windows
from pz_core.engine.workdir import live_run_folder, new_run_id, sweep
from pz_core.graph import EntityNode, Graph, SinkNode, require_nodes, select_nodes
from pz_core.state.opening import open_state
from pz_core.state.store import Positions


def run(
    graph: Graph,
    select: str | Iterable[str] | None = None,
    *,
    fail_fast: bool = False,
    full_refresh: bool = False,
    partition: str | tuple[datetime, datetime] | None = None,
    preview_rows: int = 0,
    run_id: str | None = None,
    retry_of: str | None = None,
    started_at: datetime | None = None,
    step: str | None = None,
) -> "Run":
    """Prepare a run. It starts when it is iterated, and yields its events as they happen.

    `select` is a selector such as `"tag:daily+"`, or exact node names; by default, every node.
    What the selection needs is staged too, and no other sink is written. `partition` is as on the
    command line, or a half-open span of time.

    An orchestrator passes its own `run_id` and `started_at`, and a `step` name if one of its runs
    calls this often. With `retry_of`, the id of a first attempt, no append of that one is repeated.

    Raises `ProjectError`, with nothing run, for a bad selection or connection.
    """
    options = RunOptions(
        fail_fast=fail_fast,
        full_refresh=full_refresh,
        partition=partition,
        preview_rows=preview_rows,
        retry_of=retry_of,
        run_id=run_id,
        started_at=started_at,
        step=step,
    )
    return prepare_run(graph, select, options)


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
        self._windows = planned_windows(
            plan, options.partition, options.windows_as_of or started.started_at
        )
        self._connections = Connections(plan.graph, plan.connections)
        self._state = open_state(plan.graph.project)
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
                closing(self._state),
            ):
                self._staging.open(folder)
                write_results(folder, self._plan, self._options, self._started, None)
                self._events.put(self._started)
                finished = self._finish(tuple(self._run_nodes(folder)))
                write_results(folder, self._plan, self._options, self._started, finished)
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
        sinks = Sinks(
            graph=self._graph,
            connections=self._connections,
            state=self._state,
            options=self._options,
            run_id=self._started.run_id,
            on_wait=lambda name: self._events.put(NodeWaiting(name=name)),
        )
        passes = Passes(self._plan, self._claim(sinks, folder), self._windows)
        executor = Executor(
            graph=self._graph,
            passes=passes,
            staging=self._staging,
            connections=self._connections,
            sinks=sinks,
            options=self._options,
            folder=folder,
            stopping=self._stopping,
        )
        tally = Tally({name: len(own) for name, own in passes.tasks.items()}, self._plan.waits())
        unfinished = passes.window_catalogs()
        for task, result in self._scheduler(passes, executor).results():
            if self._options.fail_fast and result.status == "failed":
                self._stopping.set()
            if isinstance(node := self._graph.nodes[task.node], SinkNode):
                sinks.release(node)
            if task.window_name:
                unfinished[catalog := passes.catalogs[task]] -= 1
                if not unfinished[catalog]:
                    self._staging.drop(catalog)
            for finished in tally.add(result):
                self._events.put(finished)
                yield finished

    def _claim(self, sinks: Sinks, folder: Path) -> Positions:
        with self._staging.cursor() as db, suppress(Cancelled):
            stage = Stage(db=db, relation="", scratch=folder / "scratch", stopping=self._stopping)
            return sinks.claim(self._plan.nodes, stage)
        return {}

    def _scheduler(self, passes: Passes, executor: Executor) -> Scheduler[Task, NodeFinished]:
        begun: dict[str, Task] = {}

        def execute(task: Task) -> NodeFinished:
            if begun.setdefault(task.node, task) is task:
                self._events.put(
                    NodeStarted(name=task.node, kind=self._graph.nodes[task.node].kind)
                )
            return executor.execute(task)

        return Scheduler(
            waits=passes.waits(),
            threads=self._graph.project.settings.engine.threads,
            execute=execute,
            skip=self._skipped,
            holds_back=lambda result: result.status == "failed",
            lanes={
                task: (node.connection, limit)
                for node in self._graph.all(EntityNode, self._plan.nodes)
                if (limit := self._connections[node.connection].options.max_concurrency)
                for task in passes.tasks[node.name]
            },
            stopping=self._stopping,
            interrupt=self._staging.interrupt,
        )

    def _skipped(self, task: Task, culprit: Task | None) -> NodeFinished:
        kind, held_by = self._graph.nodes[task.node].kind, culprit.node if culprit else None
        return NodeFinished(name=task.node, kind=kind, status="skipped", held_by=held_by)

    def _finish(self, results: tuple[NodeFinished, ...]) -> RunFinished:
        complete = all(result.status == "success" for result in results)
        return RunFinished(
            run_id=self._started.run_id,
            status="success" if complete else "cancelled" if self._cancelled else "failed",
            finished_at=datetime.now(UTC),
            nodes=results,
        )
