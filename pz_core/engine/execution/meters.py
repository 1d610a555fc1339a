"""The meters of the tasks that are running."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pz_core.connectors.api import Meter, Reading


class TaskProgress(NamedTuple):
    name: str
    seconds: float
    reading: Reading


class Meters:
    def __init__(self) -> None:
        self.is_watched = False
        self._running: dict[Meter, tuple[str, float]] = {}
        """Each with its task's name and the time at which that began."""
        self._lock = threading.Lock()

    @contextmanager
    def metering(self, name: str) -> Iterator[Meter]:
        meter = Meter(is_watched=self.is_watched)
        with self._lock:
            self._running[meter] = (name, time.monotonic())
        try:
            yield meter
        finally:
            with self._lock:
                del self._running[meter]

    def progress(self) -> list[TaskProgress]:
        """Oldest first. It may be called from any thread."""
        with self._lock:
            running = dict(self._running)
        now = time.monotonic()
        return [
            TaskProgress(name, now - began, meter.reading())
            for meter, (name, began) in running.items()
        ]
