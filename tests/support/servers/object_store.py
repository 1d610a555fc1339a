"""An S3 server on loopback, and a bucket on it for each test."""

import sys
import uuid
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pytest

from support.places import Place
from support.processes import free_port, is_listening, started, wait_until
from support.proxy import Proxy, proxy_to

ACCESS_KEY = "test-access-key"
SECRET_KEY = "s3cr@t/'k$y"


@dataclass
class Bucket:
    name: str
    client: Any
    """A boto3 client that goes around the proxy."""
    proxy: Proxy

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return sorted(found["Key"] for page in pages for found in page.get("Contents", ()))

    def s3_connection(self):
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
        return {"connector": "s3", "root": f"{self.name}/lake"} | keys | self._server()

    def deltalake_connection(self):
        keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
        return {"connector": "deltalake", "root": f"s3://{self.name}/delta"} | keys | self._server()

    def _server(self):
        return {"endpoint": f"127.0.0.1:{self.proxy.port}", "url_style": "path", "use_ssl": False}


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    pytest.importorskip("moto")
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "server.log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with started(command, log=log) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        assert server.poll() is None
        yield port


@pytest.fixture
def bucket(s3_port):
    client = pytest.importorskip("boto3").client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{s3_port}",
        region_name="us-east-1",
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )
    name = f"test-{uuid.uuid4().hex[:12]}"
    with closing(client), proxy_to(s3_port) as proxy:
        proxy.socket.listen(128)  # The drivers open many connections at once.
        client.create_bucket(Bucket=name)
        yield Bucket(name, client, proxy)


@pytest.fixture
def s3_place(bucket):
    watched = {"path": "t*.parquet"}
    return Place(bucket.s3_connection(), watched=watched, proxy=bucket.proxy, secret=SECRET_KEY)


@pytest.fixture
def deltalake_place(bucket):
    return Place(bucket.deltalake_connection(), proxy=bucket.proxy, secret=SECRET_KEY)
