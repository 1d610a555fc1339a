"""MinIO on loopback, and a bucket on it for each test."""

import json
import signal
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import boto3
import pytest

from support.places import Place
from support.processes import free_port, require_conda_program, started, wait_until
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

    def key_that_may(self, *actions):
        """Connection options with no right but these, on the bucket's objects."""
        allowed = {"Effect": "Allow", "Action": actions, "Resource": f"arn:aws:s3:::{self.name}/*"}
        with closing(s3_client(self.client.meta.endpoint_url, "sts")) as tokens:
            key = tokens.assume_role(
                RoleArn="arn:aws:iam::000000000000:role/limited",
                RoleSessionName="limited",
                Policy=json.dumps({"Version": "2012-10-17", "Statement": [allowed]}),
            )["Credentials"]
        return {
            "access_key": key["AccessKeyId"],
            "secret_key": key["SecretAccessKey"],
            "session_token": key["SessionToken"],
        }

    def deltalake_connection(self):
        keys = {"access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}
        return {"connector": "deltalake", "root": f"s3://{self.name}/delta"} | keys | self._server()

    def hmac_connection(self):
        """For Google Cloud Storage, which also speaks this protocol."""
        keys = {"auth": "hmac", "key_id": ACCESS_KEY, "secret": SECRET_KEY}
        endpoint = f"http://127.0.0.1:{self.proxy.port}"
        return {"connector": "gcs", "root": f"{self.name}/lake", "endpoint": endpoint} | keys

    def _server(self):
        return {"endpoint": f"127.0.0.1:{self.proxy.port}", "url_style": "path", "use_ssl": False}


@contextmanager
def minio_server(folder):
    """Yields its port. It speaks TLS if `folder` has the files of `write_certificate`."""
    port, log = free_port(), folder / "log"
    command = [require_conda_program("minio"), "server", folder / "data"]
    command += ["--address", f"127.0.0.1:{port}", "--certs-dir", folder]
    env = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "HOME": str(folder),
    }
    with started(command, log=log, env=env, stop_with=signal.SIGKILL) as server:
        # It listens before it can serve, and prints its address once it can.
        wait_until(lambda: b"API: " in log.read_bytes() or server.poll() is not None)
        assert server.poll() is None
        yield port


def s3_client(url, service="s3", **options):
    return boto3.client(
        service,
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        **options,
    )


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with minio_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def bucket(s3_port):
    client = s3_client(f"http://127.0.0.1:{s3_port}")
    name = f"test-{uuid.uuid4().hex[:12]}"
    with closing(client), proxy_to(s3_port) as proxy:
        proxy.socket.listen(128)  # The drivers open many connections at once.
        client.create_bucket(Bucket=name)
        yield Bucket(name, client, proxy)


@pytest.fixture
def s3_place(bucket):
    return Place(
        bucket.s3_connection(),
        watched={"path": "t*.parquet"},
        proxy=bucket.proxy,
        secret=SECRET_KEY,
        kill_points=24,
    )


@pytest.fixture
def hmac_place(bucket):
    return Place(bucket.hmac_connection(), proxy=bucket.proxy, secret=SECRET_KEY)


@pytest.fixture
def deltalake_place(bucket):
    return Place(
        bucket.deltalake_connection(), proxy=bucket.proxy, secret=SECRET_KEY, kill_points=24
    )
