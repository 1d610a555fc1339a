"""Runs tasks on a few threads, each as soon as its parents have finished."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
R = TypeVar("R")

_INTERRUPT_EVERY_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class Scheduler(Generic[T, R]):
    waits: Mapping[T, Sequence[T]]
    threads: int
    execute: Callable[[T], R]
    skip: Callable[[T, T | None], R]
    """The result of a task that does not run, given the failed task that held it back."""
    holds_back: Callable[[R], bool]
    lanes: Mapping[T, tuple[str, int]]
    """Tasks of one lane run no more than that many at a time."""
    stopping: threading.Event
    interrupt: Callable[[], None]

    def results(self) -> Iterator[tuple[T, R]]:
        """Each task's result, parents first. Ends only when no task is running."""
        sorter = TopologicalSorter(self.waits)
        sorter.prepare()
        culprits: dict[T, T] = {}
        ready: deque[T] = deque()
        running: set[T] = set()
        with _Workers(self.execute, self.threads) as workers:
            while sorter.is_active():
                skipped = False
                for task in reversed(sorter.get_ready()):
                    culprit = next((culprits[p] for p in self.waits[task] if p in culprits), None)
                    if culprit is None:
                        # Depth first, so that one window is done with before many are begun.
                        ready.appendleft(task)
                        continue
                    culprits[task], skipped = culprit, True
                    sorter.done(task)
                    yield task, self.skip(task, culprit)
                while ready and self.stopping.is_set():
                    task, skipped = ready.popleft(), True
                    sorter.done(task)
                    yield task, self.skip(task, None)
                while len(running) < self.threads and (taken := self._take(ready, running)):
                    running.update(taken)
                    workers.start(*taken)
                if skipped:
                    continue
                task, result = self._next_finished(workers)
                running.remove(task)
                if self.holds_back(result):
                    culprits[task] = task
                sorter.done(task)
                yield task, result

    def _take(self, ready: deque[T], running: set[T]) -> tuple[T] | None:
        busy = Counter(self.lanes[task] for task in running if task in self.lanes)
        for task in ready:
            lane = self.lanes.get(task)
            if lane is None or busy[lane] < lane[1]:
                ready.remove(task)
                return (task,)
        return None

    def _next_finished(self, workers: "_Workers[T, R]") -> tuple[T, R]:
        while True:
            if self.stopping.is_set():
                # Again and again: an interrupt that arrives between two queries is lost.
                self.interrupt()
            if finished := workers.finished(_INTERRUPT_EVERY_SECONDS):
                return finished


class _Workers(Generic[T, R]):
    """Daemon threads, since those of ThreadPoolExecutor would keep a cancelled process alive."""

    def __init__(self, execute: Callable[[T], R], count: int) -> None:
        self._execute = execute
        self._most = count
        self._count = 0
        self._inbox: queue.SimpleQueue[tuple[T] | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[tuple[T, R] | BaseException] = queue.SimpleQueue()

    def __enter__(self) -> "_Workers[T, R]":
        return self

    def __exit__(self, *_: object) -> None:
        for _worker in range(self._count):
            self._inbox.put(None)

    def start(self, task: T) -> None:
        self._inbox.put((task,))
        if self._count < self._most:
            self._count += 1
            threading.Thread(target=self._work, name="pz-node", daemon=True).start()

    def finished(self, timeout: float) -> tuple[T, R] | None:
        try:
            outcome = self._outbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _work(self) -> None:
        for (task,) in iter(self._inbox.get, None):
            try:
                self._outbox.put((task, self._execute(task)))
            except BaseException as error:
                self._outbox.put(error)
