"""Does the work for several items at once, and holds only a few of its results."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from pz_core.connectors.api import Context

T = TypeVar("T")
R = TypeVar("R")

_LOOK_UP_EVERY_SECONDS = 0.05


class _Finished:
    """Follows the last result for an item."""


class Workers(Generic[T, R]):
    """`work` must end soon after `stopping` is set. The threads are daemons, like a run's own."""

    def __init__(
        self, work: Callable[[T], Iterable[R]], count: int, stopping: threading.Event
    ) -> None:
        self._work = work
        self._stopping = stopping
        self._items: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        self._results: queue.Queue[R | _Finished | BaseException] = queue.Queue(count)
        self._threads = [
            threading.Thread(target=self._serve, name="pz-http", daemon=True) for _ in range(count)
        ]

    def results(self, items: Iterable[T], context: Context) -> Generator[R, None, None]:
        """Those for one item come in order. The first error is raised here, and stops the rest."""
        for thread in self._threads:
            thread.start()
        try:
            unfinished = 0
            for item in items:
                self._items.put(item)
                unfinished += 1
                # One more for each thread, so that none waits while a result is being used.
                if unfinished == 2 * len(self._threads):
                    yield from self._until_one_finishes(context)
                    unfinished -= 1
            for _ in range(unfinished):
                yield from self._until_one_finishes(context)
        finally:
            self._stop()

    def _until_one_finishes(self, context: Context) -> Iterator[R]:
        while True:
            context.raise_if_cancelled()
            try:
                result = self._results.get(timeout=_LOOK_UP_EVERY_SECONDS)
            except queue.Empty:
                continue
            if isinstance(result, _Finished):
                return
            if isinstance(result, BaseException):
                raise result
            yield result

    def _serve(self) -> None:
        try:
            while (item := self._items.get()) is not None and not self._stopping.is_set():
                for result in self._work(item):
                    self._hand_over(result)
                self._hand_over(_Finished())
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, result: R | _Finished | BaseException) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Full):
                self._results.put(result, timeout=_LOOK_UP_EVERY_SECONDS)
                return

    def _stop(self) -> None:
        self._stopping.set()
        for _ in self._threads:
            self._items.put(None)
        for thread in self._threads:
            thread.join()
