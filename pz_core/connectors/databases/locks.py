"""Locks among the threads of this process."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pz_core.connectors.api import Context

# The operating system's lock on the file does not keep out threads of the same process.
FILE_LOCKS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_POLL_SECONDS = 0.05


@contextmanager
def holding(lock: threading.Lock, context: Context) -> Iterator[None]:
    """As `with lock`, but the wait ends if the run is cancelled."""
    while not lock.acquire(timeout=_POLL_SECONDS):
        context.raise_if_cancelled()
    try:
        yield
    finally:
        lock.release()
