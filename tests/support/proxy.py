"""A TCP proxy on loopback that cuts a connection on demand."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port, self.port = target_port, self.server_address[1]
        self.cuts = 0
        self.carried = 0
        """The bytes that have passed, either way."""
        self.hang_on = None
        """From a request that holds these bytes on, it passes nothing, on any connection."""
        self.hangs = False
        self.cut(times=0)

    def cut(self, *, after_bytes=None, on=None, times=1):
        """Cut once that many bytes have passed, or once the server has answered a request that
        holds the bytes `on`, which the client then never hears of."""
        self.after_bytes, self.on, self.times = after_bytes, on, times


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        passed, doomed = 0, False
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", proxy.target_port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select([client, server], [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    if proxy.hang_on and proxy.hang_on in data:
                        proxy.hangs = True
                    if proxy.hangs:
                        while client.recv(65536):  # Only the client can end it.
                            pass
                        return
                    passed += len(data)
                    proxy.carried += len(data)
                    over = proxy.after_bytes is not None and passed > proxy.after_bytes
                    if proxy.times and (over or (doomed and end is server)):
                        proxy.times, proxy.cuts = proxy.times - 1, proxy.cuts + 1
                        return
                    doomed = doomed or (end is client and bool(proxy.on) and proxy.on in data)
                    (server if end is client else client).sendall(data)


@contextmanager
def serving(server):
    """Runs any server of `socketserver`'s in a thread."""
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def proxy_to(port):
    return serving(Proxy(port))
