"""Ends a wait for a server when the run is cancelled, or the server stays silent."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Self

_LOOK_EVERY_SECONDS = 0.1


class Watchdog:
    def __init__(
        self,
        fileno: int,
        stopping: threading.Event,
        patience: timedelta,
        cancel: Callable[[], None],
    ) -> None:
        """`cancel` tells the server to stop its work, which a closed socket alone may not."""
        self._socket = socket.socket(fileno=socket.dup(fileno))
        self._stopping, self.patience, self._cancel = stopping, patience, cancel
        self._since: float | None = None
        self._done = threading.Event()
        self.timed_out = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="pz-watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._socket.close()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.heard()
        try:
            yield
        finally:
            self._since = None

    def heard(self) -> None:
        self._since = time.monotonic()

    def _watch(self) -> None:
        while not self._done.wait(_LOOK_EVERY_SECONDS):
            if (since := self._since) is None:
                continue
            self.timed_out = time.monotonic() - since > self.patience.total_seconds()
            if self.timed_out or self._stopping.is_set():
                with suppress(Exception):  # The server may be gone, which is what is wanted.
                    self._cancel()
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                return
