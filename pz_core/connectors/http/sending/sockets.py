"""Ends a wait for a silent server when the work is to stop."""

import socket
import threading
from contextlib import suppress
from weakref import WeakSet

_LOOK_EVERY_SECONDS = 0.1


class Sockets:
    """Shuts each socket that it has been given once `stopping` is set, until it is closed."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._sockets = WeakSet[socket.socket]()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="pz-watchdog", daemon=True).start()

    def add(self, opened: socket.socket) -> None:
        with self._lock:
            self._sockets.add(opened)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_EVERY_SECONDS):
            if not self._stopping.is_set():
                continue
            with self._lock:
                for each in self._sockets:
                    with suppress(OSError):  # It is closed already.
                        each.shutdown(socket.SHUT_RDWR)
