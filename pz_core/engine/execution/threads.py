"""A pool of daemon threads. Those of ThreadPoolExecutor would keep a cancelled process alive."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

R = TypeVar("R")


class Threads(Generic[R]):
    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self._jobs: queue.SimpleQueue[Callable[[], R] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[R | BaseException] = queue.SimpleQueue()

    def start(self, job: Callable[[], R]) -> None:
        self._jobs.put(job)
        if self._count < self._most:
            self._count += 1
            threading.Thread(target=self._work, name="pz-node", daemon=True).start()

    def next_result(self, timeout: float) -> R | None:
        """None if no job ends in time. What a job raised is raised here."""
        try:
            outcome = self._outcomes.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                self._outcomes.put(job())
            except BaseException as error:
                self._outcomes.put(error)
