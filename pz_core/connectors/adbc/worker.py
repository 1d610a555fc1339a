"""A thread that makes all the calls to one driver."""

import queue
import threading
from collections.abc import Callable
from concurrent import futures
from datetime import timedelta
from typing import Any, TypeVar

from pz_core.connectors.api import Context
from pz_core.connectors.waiting import ends_within

T = TypeVar("T")


class OutOfPatience(Exception):
    """The call has not returned, and may never."""


class Worker:
    """ADBC has no time limits, and not every driver can cancel. A thread can be left behind."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="pz-adbc", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], T], patience: timedelta, context: Context) -> T:
        """Wait for its result, unless that takes too long or the run is cancelled."""
        outcome: futures.Future[T] = futures.Future()
        self._calls.put((function, outcome))
        if not ends_within(patience.total_seconds(), outcome, context):
            raise OutOfPatience
        return outcome.result()

    def finish(self, last: Callable[[], object], patience: timedelta) -> None:
        """`last` runs once every earlier call has returned, even if nobody waits by then."""
        self._calls.put((last, futures.Future()))
        self._calls.put(None)
        self._thread.join(patience.total_seconds())

    def _work(self) -> None:
        while call := self._calls.get():
            function, outcome = call
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)
