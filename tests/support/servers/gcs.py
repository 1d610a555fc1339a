"""gcp-storage-emulator on loopback, and a bucket on it for each test.

The emulator keeps the objects. It asks for no token, ignores conditions, gives every listing in one
page and lacks most of the XML API, so a front adds those as Google documents them.
"""

import http.client
import json
import re
import threading
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import format_datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from xml.sax.saxutils import escape

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.places import Place
from support.processes import free_port
from support.proxy import Proxy, proxy_to, serving

TOKEN = "ya29.the-token-of-the-test-account"


@cache
def private_key(owner):
    key = rsa.generate_private_key(65537, 2048)
    how = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key, key.private_bytes(*how, serialization.NoEncryption()).decode()


def _is_signed_by_the_account(token):
    import jwt

    with suppress(jwt.PyJWTError):
        public = private_key("test")[0].public_key()
        return bool(jwt.decode(token, public, ["RS256"], options={"verify_aud": False}))
    return False


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}  # noqa: RUF012 - nothing changes it


def _as_json(status, value):
    return Answer(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def _xml_error(status, code):
    return Answer(status, f"<Error><Code>{code}</Code></Error>".encode())


class Front(ThreadingHTTPServer):
    def __init__(self, emulator_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.emulator_port = emulator_port
        self.lock = threading.Lock()
        """Makes a condition and its write one step."""
        self.page_size = 1000
        self.refuses = lambda method, target: None
        """Gives the status with which a request is to fail."""

    def handle_error(self, request, client_address):
        """Tests cut connections on purpose."""

    def emulator(self, method, target, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.emulator_port)) as connection:
            connection.request(method, target, body, headers or {})
            answer = connection.getresponse()
            return Answer(answer.status, answer.read(), dict(answer.getheaders()))

    def metadata(self, bucket, name):
        answer = self.emulator("GET", f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}")
        return json.loads(answer.body) if answer.status == 200 else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            self.close_connection = True
            return
        self.url = urlsplit(self.path)
        self.query = dict(parse_qsl(self.url.query))
        with self.server.lock:
            status, body, headers = self._route()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if name not in ("Server", "Date"):
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def _route(self):
        if self.url.path == "/token":
            if _is_signed_by_the_account(dict(parse_qsl(self.body.decode()))["assertion"]):
                return _as_json(200, {"access_token": TOKEN, "expires_in": 3600})
            return _as_json(400, {"error": "invalid_grant", "error_description": "Bad signature."})
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token != TOKEN and not _is_signed_by_the_account(token):
            return Answer(401)
        if status := self.server.refuses(self.command, self.path):
            return Answer(status)
        if found := re.fullmatch(r"(/\w+)?/storage/v1/b/([^/]+)(/o)?/?(.*)", self.url.path):
            api, bucket, of_objects, name = found.groups()
            if of_objects and not api and not name:
                return self._json_listing(bucket)
            return self._json_request(bucket, unquote(name))
        bucket, _, name = unquote(self.url.path).removeprefix("/").partition("/")
        return self._xml_request(bucket, name) if name else self._xml_listing(bucket)

    def _json_request(self, bucket, name):
        if self.query.get("uploadType") == "multipart":
            name = json.loads(re.search(rb"\{.*?\}", self.body)[0])["name"]
        generation = ((name and self.server.metadata(bucket, name)) or {}).get("generation", "0")
        if self.query.get("ifGenerationMatch", generation) != generation:
            return Answer(404 if generation == "0" and self.command == "GET" else 412)
        answer = self.server.emulator(self.command, self.path, self.body, dict(self.headers))
        return answer._replace(headers=answer.headers | {"x-goog-generation": generation})

    def _listing(self, bucket):
        """The objects and the folders, by name. None if there is no such bucket."""
        asked = {key: self.query[key] for key in ("prefix", "delimiter") if key in self.query}
        answer = self.server.emulator("GET", f"/storage/v1/b/{bucket}/o?{urlencode(asked)}")
        if answer.status != 200:
            return None
        found = json.loads(answer.body)
        entries = dict.fromkeys(found["prefixes"]) | {each["name"]: each for each in found["items"]}
        return sorted(entries.items())

    def _json_listing(self, bucket):
        entries = self._listing(bucket)
        if entries is None:
            return Answer(404)
        rest = [entry for entry in entries if entry[0] > self.query.get("pageToken", "")]
        page = rest[: int(self.query.get("maxResults", self.server.page_size))]
        listing = {
            "items": [item for _, item in page if item],
            "prefixes": [name for name, item in page if not item],
        }
        if len(page) < len(rest):
            listing["nextPageToken"] = page[-1][0]
        return _as_json(200, listing)

    def _xml_listing(self, bucket):
        entries = self._listing(bucket)
        if entries is None:
            return _xml_error(404, "NoSuchBucket")
        text = "".join(
            f"<Contents><Key>{escape(name)}</Key><Size>{item['size']}</Size>"
            f"<LastModified>{item['updated']}</LastModified></Contents>"
            if item
            else f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            for name, item in entries
            if name > self.query.get("start-after", "")
        )
        return Answer(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())

    def _xml_request(self, bucket, name):
        front, path = self.server, f"/{bucket}/{quote(name)}"
        found = front.metadata(bucket, name)
        if self.command == "PUT":
            generation = found["generation"] if found else "0"
            if self.headers.get("x-goog-if-generation-match", generation) != generation:
                return _xml_error(412, "PreconditionFailed")
            answer = front.emulator("PUT", path, self.body)
            found = front.metadata(bucket, name)
        elif found:
            ranges = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
            answer = front.emulator("GET", path, None, ranges)
        if not found:
            return _xml_error(404, "NoSuchKey")
        changed = format_datetime(datetime.fromisoformat(found["updated"]), usegmt=True)
        version = {"ETag": found["etag"], "x-goog-generation": found["generation"]}
        return answer._replace(headers=answer.headers | version | {"Last-Modified": changed})


@dataclass
class GcsBucket:
    name: str
    front: Front
    proxy: Proxy

    def put(self, key, content):
        content = content if isinstance(content, bytes) else content.encode()
        target = f"/upload/storage/v1/b/{self.name}/o?uploadType=media&name={quote(key, safe='')}"
        assert self.front.emulator("POST", target, content).status == 200

    def get(self, key):
        return self.front.emulator("GET", f"/{self.name}/{quote(key)}").body

    def keys(self):
        listing = self.front.emulator("GET", f"/storage/v1/b/{self.name}/o")
        return sorted(each["name"] for each in json.loads(listing.body)["items"])

    def key(self, owner="test"):
        """The text of a service account's key. Only that of "test" is accepted."""
        account = {
            "type": "service_account",
            "client_email": f"{owner}@example.com",
            "private_key_id": owner,
            "private_key": private_key(owner)[1],
            "token_uri": f"http://127.0.0.1:{self.front.server_port}/token",
        }
        return json.dumps(account)

    def connection(self):
        keys = {"auth": "service_account", "key_json": self.key()}
        endpoint = f"http://127.0.0.1:{self.proxy.port}"
        return {"connector": "gcs", "root": f"{self.name}/lake", "endpoint": endpoint} | keys

    def deltalake_connection(self):
        return self.connection() | {"connector": "deltalake", "root": f"gs://{self.name}/delta"}


@pytest.fixture(scope="session")
def gcs_emulator_port():
    from gcp_storage_emulator.server import create_server

    port = free_port()
    with create_server("127.0.0.1", port, in_memory=True):
        yield port


@pytest.fixture
def gcs_bucket(gcs_emulator_port):
    name = f"test-{uuid.uuid4().hex[:12]}"
    with serving(Front(gcs_emulator_port)) as front, proxy_to(front.server_port) as proxy:
        request = json.dumps({"name": name}), {"Content-Type": "application/json"}
        assert front.emulator("POST", "/storage/v1/b", *request).status == 200
        yield GcsBucket(name, front, proxy)


@pytest.fixture
def gcs_place(gcs_bucket):
    return Place(
        gcs_bucket.connection(),
        watched={"path": "t*.parquet"},
        proxy=gcs_bucket.proxy,
        secret=private_key("test")[1].splitlines()[5],
        kill_points=24,
    )
