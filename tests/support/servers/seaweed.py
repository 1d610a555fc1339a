"""SeaweedFS on loopback, with its Iceberg REST catalog, and a warehouse on it for each test.

That catalog lets anyone in, and does not pick a warehouse by name. So a `Gate` stands before it,
which does only that, and fails on demand. Every table and commit is the real catalog's. The
tables' files are in MinIO, since SeaweedFS takes none for its first 15 seconds.
"""

import http.client
import json
import signal
import threading
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.loaders import create_loader

from support import killing
from support.places import Place
from support.processes import free_port, is_listening, require_conda_program, started, wait_until
from support.proxy import proxy_to
from support.servers.object_store import ACCESS_KEY, SECRET_KEY, s3_client

TOKEN = "t0ken-for/the+catalog"
CLIENT = {"client_id": "pz", "client_secret": "cl:ent s&cret"}
COMMIT = b'"requirements"'
"""Is in the body of each commit, and of no other request."""
_one_loader = cache(create_loader)
"""Otherwise each run would spend a third of its time on parsing the description of S3."""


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
        self.redirects_commits = False
        self.has_lost_catalog = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, answer = self._answer(self.server, urlsplit(self.path), body)
        content = b"" if self.command == "HEAD" else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.send_header("location", self.path)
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
        if gate.has_lost_catalog:
            return 404, "page not found"
        if gate.redirects_commits and COMMIT in body:
            return 301, {}
        if gate.repeats_commits and COMMIT in body:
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
    """Yields the port of its catalog, and that of its S3 API."""
    key = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "admin", "credentials": [key], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {"dir": ".", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.peers": "none"}
    flags |= {"master.telemetry": "false", "filer": "true", "filer.localSocket": "filer.sock"}
    flags |= {"s3": "true", "s3.config": "s3.json", "s3.localSocket": "s3.sock"}
    flags["s3.port.iceberg"] = free_port()
    parts = ("master", "volume", "filer", "s3")
    for part in parts:
        flags |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
    command = [require_conda_program("weed"), "server", *(f"-{k}={v}" for k, v in flags.items())]
    ports = flags["s3.port.iceberg"], flags["s3.port"]
    how = {"log": folder / "log", "env": {"HOME": str(folder)}, "cwd": folder}
    try:
        with started(command, stop_with=signal.SIGKILL, **how) as server:
            wait_until(lambda: all(map(is_listening, ports)) or server.poll() is not None)
            assert server.poll() is None
            yield ports
    finally:
        for part in parts:  # No flag moves these.
            port = flags[f"{part}.port.grpc"]
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """The port of its catalog, and a client that makes warehouses."""
    with (
        seaweed_server(tmp_path_factory.mktemp("seaweed")) as (catalog_port, s3_port),
        closing(s3_client(f"http://127.0.0.1:{s3_port}", "s3tables")) as client,
    ):
        yield catalog_port, client


def pytest_collection_finish(session):
    """Each killed run would spend most of its time on these imports.

    They start threads for Arrow's allocator and for NumPy, both of which allow for a fork.
    """
    if any("kill" in item.name and "[iceberg]" in item.name for item in session.items):
        ours = [f"pz_core.connectors.iceberg.{name}" for name in ("catalogs.rest", "write")]
        killing.CONTEXT.set_forkserver_preload([*killing.PRELOADED, "boto3", *ours])


def storage_keys(bucket):
    """The options by which an Iceberg connection reaches the bucket."""
    return {
        "storage_key_id": ACCESS_KEY,
        "storage_secret_key": SECRET_KEY,
        "storage_endpoint": f"127.0.0.1:{bucket.proxy.port}",
        "storage_url_style": "path",
        "storage_use_ssl": False,
    }


@pytest.fixture
def iceberg_place(seaweed, bucket, monkeypatch):
    monkeypatch.setattr("botocore.session.create_loader", _one_loader)
    port, client = seaweed
    client.create_table_bucket(name=bucket.name)
    with Gate(port, bucket.name) as gate, proxy_to(gate.server_port) as proxy:
        threading.Thread(target=gate.serve_forever, args=[0.02], daemon=True).start()
        connection = {"connector": "iceberg", "endpoint": f"http://127.0.0.1:{proxy.port}"}
        connection |= {"warehouse": bucket.name, "token": TOKEN} | storage_keys(bucket)
        proxies = BothProxies(proxy, bucket.proxy)
        yield Warehouse(connection, proxy=proxies, secret=TOKEN, kill_points=27, gate=gate)
        gate.shutdown()
