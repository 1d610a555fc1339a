"""Work that can wait a moment, and is several times as quick in one go as between queries."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_QUIET_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 2


class Backlog:
    """Its jobs are done in order, once no more are coming in, or the oldest has waited long."""

    def __init__(self, batch: Callable[[], AbstractContextManager[None]]) -> None:
        """Each lot of jobs is done within a `batch`."""
        self._batch = batch
        self._jobs: deque[tuple[float, Callable[[], None]]] = deque()
        self._has_ended = threading.Event()

    def add(self, job: Callable[[], None]) -> None:
        self._jobs.append((time.monotonic(), job))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Every job is done by the end of the block."""
        thread = threading.Thread(target=self._watch, name="pz-backlog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._has_ended.set()
            thread.join()
            self._work_off()

    def _watch(self) -> None:
        while not self._has_ended.wait(_QUIET_SECONDS):
            if self._jobs:
                (oldest, _), (newest, _), now = self._jobs[0], self._jobs[-1], time.monotonic()
                if now - newest > _QUIET_SECONDS or now - oldest > _LONGEST_WAIT_SECONDS:
                    self._work_off()

    def _work_off(self) -> None:
        if not self._jobs:
            return
        with self._batch():
            for _ in range(len(self._jobs)):
                _, job = self._jobs.popleft()
                job()
