"""Lets Ctrl-C end the queries of a command that is no run, and so has no scheduler to do it."""

from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from pz_core.engine.staging.database import INTERRUPT_EVERY_SECONDS, StagingDatabase

R = TypeVar("R")


def interruptibly(staging: StagingDatabase, work: Callable[[], R]) -> R:
    """Does the work in another thread, since a query's own hears of a signal only at its end."""
    with futures.ThreadPoolExecutor(1, "pz-query") as thread:
        outcome = thread.submit(work)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            staging.stopping.set()
            while not futures.wait([outcome], INTERRUPT_EVERY_SECONDS).done:
                staging.interrupt()
            raise
