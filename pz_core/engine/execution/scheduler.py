"""Starts each task as soon as its parents have finished, and hands it their outputs."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from graphlib import TopologicalSorter
from typing import NamedTuple

from pz_core.engine.execution.threads import Threads
from pz_core.engine.execution.worker import TaskResult, Worker, skipped
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.staging.database import INTERRUPT_EVERY_SECONDS
from pz_core.errors import ProjectError


class _Running(NamedTuple):
    stopping: threading.Event
    deadline: float


class Scheduler:
    def __init__(
        self, tasks: Sequence[AnyTask], worker: Worker, on_start: Callable[[AnyTask], None]
    ) -> None:
        self._worker = worker
        self._staging = worker.run.staging
        self._on_start = on_start
        settings = worker.run.plan.graph.project.settings.engine
        self._most_running = settings.threads
        self._time_limit = settings.node_timeout
        self._limits: dict[str | None, int | None] = {}
        for name in worker.run.plan.connections:
            with suppress(ProjectError):  # A stored result may do without its credentials.
                self._limits[name] = worker.run.connections[name].options.max_concurrency
        self._threads: Threads[TaskResult] = Threads(self._most_running)
        self._order = TopologicalSorter({task: task.waits_for for task in tasks})
        self._ready: deque[AnyTask] = deque()
        self._running: dict[AnyTask, _Running] = {}
        self._outputs: dict[AnyTask, TaskOutput] = {}
        self._culprits: dict[AnyTask, AnyTask] = {}
        """For each task that failed or was held back, the one that failed."""

    def results(self) -> Iterator[TaskResult]:
        """Each task's result, parents first. Ends only when no task is running."""
        self._order.prepare()
        with closing(self._threads):
            while self._order.is_active():
                not_run = self._queue_or_skip()
                self._start_ready()
                for result in not_run or [self._next_finished()]:
                    self._order.done(result.task)
                    yield result

    def _queue_or_skip(self) -> list[TaskResult]:
        """Queue the tasks whose parents have finished. Returns the results of those that may not
        run, since a parent failed or the run is stopping."""
        not_run = []
        for task in reversed(self._order.get_ready()):
            culprits = [self._culprits[each] for each in task.waits_for if each in self._culprits]
            if culprits:
                self._culprits[task] = culprits[0]
                not_run.append(skipped(task, held_by=culprits[0]))
            else:
                # Depth first, so that one window is done with before many are begun.
                self._ready.appendleft(task)
        if self._staging.stopping.is_set():
            not_run += map(skipped, self._ready)
            self._ready.clear()
        return not_run

    def _start_ready(self) -> None:
        while len(self._running) < self._most_running:
            task = next(filter(self._has_room, self._ready), None)
            if task is None:
                return
            self._ready.remove(task)
            running = self._running[task] = self._starting_now()
            inputs = Inputs(
                parents={parent.node.name: self._outputs[parent] for parent in task.inputs},
                gates=[self._outputs[gate] for gate in task.gates],
            )
            self._on_start(task)
            self._threads.start(partial(self._worker.run_task, task, inputs, running.stopping))

    def _starting_now(self) -> _Running:
        if self._time_limit is None:
            return _Running(self._staging.stopping, deadline=math.inf)
        return _Running(threading.Event(), time.monotonic() + self._time_limit.total_seconds())

    def _has_room(self, task: AnyTask) -> bool:
        """Whether the task's connection is below its `max_concurrency`."""
        limit = self._limits.get(task.connection)
        if limit is None:
            return True
        return [each.connection for each in self._running].count(task.connection) < limit

    def _next_finished(self) -> TaskResult:
        result = None
        while result is None:
            for stopping, deadline in self._running.values():
                if self._staging.stopping.is_set() or time.monotonic() > deadline:
                    stopping.set()
            self._staging.interrupt()
            result = self._threads.next_result(INTERRUPT_EVERY_SECONDS)
        del self._running[result.task]
        if result.report.status == "failed":
            self._culprits[result.task] = result.task
        elif result.output:
            self._outputs[result.task] = result.output
        return result
