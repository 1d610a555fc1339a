"""Ends a wait for a server when the run is cancelled, or the server stays silent."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Self

_LOOK_EVERY_SECONDS = 0.1
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
"""With no reset, a server that is stuck in sending rows keeps its locks until TCP gives up."""


class Watchdog:
    """A thread that shuts the driver's socket, which makes the waiting call fail."""

    def __init__(
        self,
        fileno: int,
        stopping: threading.Event,
        patience: timedelta,
        cancel: Callable[[], None],
    ) -> None:
        """`cancel` tells the server to stop its work, which a closed socket alone may not."""
        self.patience = patience
        self.timed_out = False
        self._socket = socket.socket(fileno=socket.dup(fileno))
        self._stopping = stopping
        self._cancel = cancel
        self._silent_since: float | None = None
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="pz-watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._socket.close()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks a block that waits for the server. Outside of one, nothing is cut short."""
        self.heard()
        try:
            yield
        finally:
            self._silent_since = None

    def heard(self) -> None:
        """Start counting the silence anew."""
        self._silent_since = time.monotonic()

    def _watch(self) -> None:
        while not self._done.wait(_LOOK_EVERY_SECONDS):
            since = self._silent_since
            if since is None:
                continue
            self.timed_out = time.monotonic() - since > self.patience.total_seconds()
            if self.timed_out or self._stopping.is_set():
                with suppress(Exception):  # The server may be gone, which is what is wanted.
                    self._cancel()
                with suppress(OSError):
                    self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                return
