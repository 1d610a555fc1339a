"""Ends the wait for a store that hangs. It is a cache, so a run is better off without it."""

import math
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from pz_core.store.shelf import StoreUnusable

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 30
_GRACE_SECONDS = 2
"""For a run that is cancelled, which should still record what it has done."""
_POLL_SECONDS = 0.05


class Patience:
    """That of one run with one shelf. Once it has run out, every wait ends at once."""

    def __init__(self, stopping: threading.Event) -> None:
        self.stopping = stopping
        self._outage: str | None = None

    def give_up(self, reason: str) -> StoreUnusable:
        self._outage = self._outage or reason
        return StoreUnusable(self._outage)

    def wait(
        self, succeeds_within: Callable[[float], bool], cause: str, *, is_long: bool = False
    ) -> None:
        """Call it with a time-out until it succeeds, or give up with the `cause`.

        Long work is given up only when the run is cancelled, or when another wait is.
        """
        self._raise_if_given_up()
        deadline = math.inf if is_long else time.monotonic() + _LONGEST_WAIT_SECONDS
        while not succeeds_within(_POLL_SECONDS):
            self._raise_if_given_up()
            if self.stopping.is_set():
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > deadline:
                raise self.give_up(cause)

    def wait_for_call(self, call: Callable[[], T], *, is_long: bool) -> T:
        """It runs in a thread that can be left behind, since a socket cannot be interrupted."""
        outcome: futures.Future[T] = futures.Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        def ends_within(timeout: float) -> bool:
            return bool(futures.wait([outcome], timeout).done)

        self._raise_if_given_up()
        threading.Thread(target=work, name="pz-store-call", daemon=True).start()
        self.wait(ends_within, "it did not answer in time", is_long=is_long)
        return outcome.result()

    def _raise_if_given_up(self) -> None:
        if self._outage:
            raise StoreUnusable(self._outage)
