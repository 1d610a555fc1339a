"""Azurite on loopback, and a container on it for each test."""

import base64
import signal
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from support.conda_programs import AZURITE
from support.places import Place
from support.processes import free_port, require_conda_program, started, wait_until
from support.proxy import Proxy, proxy_to

ACCOUNT = "pztest"
KEY = base64.b64encode(b"the key of the test account?>").decode()


@contextmanager
def azurite_server(folder, *options):
    """Yields its port."""
    program = AZURITE / "node_modules/.bin/azurite-blob"
    if not program.exists():
        pytest.skip("needs Azurite from npm: make servers")
    port, log = free_port(), folder / "log"
    command = [require_conda_program("node"), program, "--blobHost", "127.0.0.1"]
    command += ["--blobPort", port, "--inMemoryPersistence", "--silent", "--disableTelemetry"]
    command += ["--skipApiVersionCheck", "--disableProductStyleUrl", *options]
    env = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with started(command, log=log, env=env, cwd=folder, stop_with=signal.SIGKILL) as server:
        wait_until(lambda: b"successfully listens" in log.read_bytes() or server.poll() is not None)
        assert server.poll() is None
        yield port


def new_container(url, **options):
    from azure.storage.blob import ContainerClient  # Most tests do without it.

    key = {"account_name": ACCOUNT, "account_key": KEY}
    client = ContainerClient(url, f"test-{uuid.uuid4().hex[:12]}", key, **options)
    client.create_container()
    return client


@dataclass
class Container:
    name: str
    client: Any
    """It goes around the proxy."""
    proxy: Proxy

    def put(self, key, content, **options):
        self.client.upload_blob(key, content, overwrite=True, **options)

    def get(self, key):
        return self.client.download_blob(key).readall()

    def keys(self):
        return sorted(self.client.list_blob_names())

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.proxy.port}/{ACCOUNT}"

    def connection(self):
        keys = {"auth": "account_key", "account_name": ACCOUNT, "account_key": KEY}
        return {
            "connector": "azureblob",
            "root": f"{self.name}/lake",
            "endpoint": self.endpoint,
        } | keys

    def deltalake_connection(self):
        return self.connection() | {"connector": "deltalake", "root": f"az://{self.name}/delta"}


@pytest.fixture(scope="session")
def azurite_port(tmp_path_factory):
    with azurite_server(tmp_path_factory.mktemp("azurite")) as port:
        yield port


@pytest.fixture
def container(azurite_port):
    client = new_container(f"http://127.0.0.1:{azurite_port}/{ACCOUNT}")
    with client, proxy_to(azurite_port) as proxy:
        yield Container(client.container_name, client, proxy)


@pytest.fixture
def azureblob_place(container):
    return Place(
        container.connection(),
        watched={"path": "t*.parquet"},
        proxy=container.proxy,
        secret=KEY,
        kill_points=24,
    )
