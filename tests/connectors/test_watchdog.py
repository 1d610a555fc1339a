"""On plain sockets, since a real server is only rarely caught in this state."""

import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from pz_core.connectors.databases.watchdog import Watchdog


def fill(server):
    """Sends until the client's buffer is full, and the server only probes it now and then."""
    server.settimeout(1)
    with suppress(TimeoutError):
        while True:
            server.sendall(b"x" * 8192)


def test_a_server_that_is_stuck_in_sending_learns_that_the_client_has_gone():
    stopping, cancelled = threading.Event(), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listening:
        client = socket.create_connection(listening.getsockname())
        server, _ = listening.accept()
    with server:
        with (
            client,
            Watchdog(client.fileno(), stopping, timedelta(hours=1), cancelled.set) as watchdog,
            watchdog.waiting(),
        ):
            fill(server)
            stopping.set()
            assert cancelled.wait(60)
            time.sleep(0.05)
            with suppress(ConnectionError):
                while client.recv(65536):  # As a driver reads what had arrived.
                    pass
        server.settimeout(10)
        with pytest.raises(ConnectionError):
            server.sendall(b"x" * 2**23)
