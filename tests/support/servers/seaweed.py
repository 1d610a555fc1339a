"""SeaweedFS on loopback, with its Iceberg REST catalog, and a warehouse on it for each test.

That catalog lets anyone in, and does not pick a warehouse by name. So a `Gate` stands before it,
which does only that. Every table and commit is the real catalog's.
"""

import http.client
import json
import signal
import threading
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import pytest

from support.places import Place
from support.processes import free_port, is_listening, require_conda_program, started, wait_until
from support.proxy import proxy_to
from support.servers.object_store import ACCESS_KEY, SECRET_KEY, s3_client

TOKEN = "t0ken-for/the+catalog"
CLIENT = {"client_id": "pz", "client_secret": "cl:ent s&cret"}


class Ports(NamedTuple):
    catalog: int
    s3: int


class Gate(ThreadingHTTPServer):
    def __init__(self, catalog_port, warehouse):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.catalog_port, self.warehouse = catalog_port, warehouse
        self.tokens = [TOKEN]
        """Those that it accepts."""
        self.vended = {}
        """What it says of a table's storage, to a client that asks."""
        self.refusal = None
        """A status with which it refuses everything, quoting the request's token."""
        self.repeats_commits = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, answer = self._answer(self.server, urlsplit(self.path), body)
        content = b"" if self.command == "HEAD" else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def _answer(self, gate, url, body):
        if url.path.endswith("/tokens"):
            form = {key: value for key, [value] in parse_qs(body.decode()).items()}
            if not CLIENT.items() <= form.items():
                return 401, {"error": "invalid_client", "error_description": str(form)}
            gate.tokens.append(f"issued-{uuid.uuid4().hex}")
            return 200, {"access_token": gate.tokens[-1], "token_type": "bearer"}
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        if gate.refusal or token not in gate.tokens:
            return _error(gate.refusal or 401, f"not for {token}")
        if url.path == "/v1/config":
            if parse_qs(url.query).get("warehouse") != [gate.warehouse]:
                return _error(404, "no such warehouse")
            return 200, {"defaults": {}, "overrides": {"prefix": gate.warehouse}}
        if gate.repeats_commits and b'"requirements"' in body:
            self._forward(body)
        status, answer = self._forward(body)
        if "metadata" in answer and self.headers.get("x-iceberg-access-delegation"):
            answer["storage-credentials"] = [{"prefix": "s3://", "config": gate.vended}]
        return status, answer

    def _forward(self, body):
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.catalog_port)) as catalog:
            catalog.request(self.command, self.path, body)
            response = catalog.getresponse()
            return response.status, json.loads(response.read() or "{}")

    def log_message(self, *_):
        pass


def _error(status, message):
    return status, {"error": {"message": message, "type": "Refused", "code": status}}


class BothProxies:
    """Those before the catalog and before its storage, as one."""

    def __init__(self, catalog, storage):
        self.catalog, self.storage = catalog, storage

    def cut(self, **how):
        self.catalog.cut(**how)
        self.storage.cut(**how)

    @property
    def cuts(self):
        return self.catalog.cuts + self.storage.cuts


@dataclass
class Warehouse(Place):
    gate: Gate = None


@contextmanager
def seaweed_server(folder):
    ports = Ports(catalog=free_port(), s3=free_port())
    key = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "admin", "credentials": [key], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {"dir": ".", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": "s3.json"}
    flags |= {"master.telemetry": "false", "master.peers": "none"}
    flags |= {"volume.max": 1000, "volume.minFreeSpace": 0, "filer": "true", "s3": "true"}
    flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    for part in ("master", "volume", "filer", "s3"):
        flags |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
    flags |= {"s3.port": ports.s3, "s3.port.iceberg": ports.catalog}
    command = [require_conda_program("weed"), "server", *(f"-{k}={v}" for k, v in flags.items())]
    env = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    log = folder / "log"
    with started(command, log=log, env=env, cwd=folder, stop_with=signal.SIGKILL) as server:
        wait_until(lambda: all(map(is_listening, ports)) or server.poll() is not None)
        assert server.poll() is None
        yield ports


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """Its ports, and a client that makes warehouses."""
    with (
        seaweed_server(tmp_path_factory.mktemp("seaweed")) as ports,
        closing(s3_client(f"http://127.0.0.1:{ports.s3}", "s3tables")) as client,
    ):
        yield ports, client


@pytest.fixture
def iceberg_place(seaweed):
    ports, client = seaweed
    name = f"test-{uuid.uuid4().hex[:12]}"
    client.create_table_bucket(name=name)
    with (
        Gate(ports.catalog, name) as gate,
        proxy_to(gate.server_port) as catalog,
        proxy_to(ports.s3) as storage,
    ):
        threading.Thread(target=gate.serve_forever, args=[0.02], daemon=True).start()
        connection = {
            "connector": "iceberg",
            "endpoint": f"http://127.0.0.1:{catalog.port}",
            "warehouse": name,
            "token": TOKEN,
            "storage_key_id": ACCESS_KEY,
            "storage_secret_key": SECRET_KEY,
            "storage_endpoint": f"127.0.0.1:{storage.port}",
            "storage_url_style": "path",
            "storage_use_ssl": False,
        }
        proxy = BothProxies(catalog, storage)
        yield Warehouse(connection, proxy=proxy, secret=TOKEN, kill_points=0, gate=gate)
        gate.shutdown()
