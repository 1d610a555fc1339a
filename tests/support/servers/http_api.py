"""A small REST API on loopback, which misbehaves on demand."""

import json
import re
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode

import pytest

from pz_core import sql
from pz_core.connectors.api import Read, Stage, Write
from pz_core.connectors.http.connector import Http
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.options.write import HttpWriteOptions
from pz_core.errors import ConnectorError
from support.places import Place, Trial
from support.proxy import proxy_to

TOKEN = "p@ss/w'rd$-for-http"


@dataclass
class Call:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def key(self):
        """What a route's `*` stands for."""
        return unquote(self.path.split("/")[2])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Reply:
    body: object = None
    """Bytes go as they are, and anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    """Hang up halfway through the body."""


class Api(ThreadingHTTPServer):
    """Serves collections: GET /NAME lists one, POST /NAME adds to it, and PUT /NAME/KEY sets a row.

    A list comes in pages of `page_size`, joined by Link headers. With `?since=`, it has only the
    rows whose `since_key` is at least that.
    """

    request_queue_size = 64  # A read may open many connections at once.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.page_size, self.since_key, self.token = 1000, "updated_at", None
        self.collections, self.routes, self.calls = {}, {}, []

    def add(self, name, *rows):
        self._append(name, map(json.dumps, rows))

    def rows(self, name):
        return [json.loads(row) for row in self.collections[name].values()]

    def on(self, path, *replies):
        """Answer with these in turn, and with the last for ever.

        Each is a Reply, a body, a function from a Call to either, or `api.serve` for the usual.
        The second segment of the path may be `*`.
        """
        self.routes[path] = list(replies)

    def answer(self, call):
        self.calls.append(call)
        route = (
            call.path
            if call.path in self.routes
            else re.sub(r"(?<=\w/)[^/]+", "*", call.path, count=1)
        )
        replies = self.routes.get(route, [self.serve])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(call) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    def serve(self, call):
        if self.token and call.headers["Authorization"] != f"Bearer {self.token}":
            return Reply({"error": "who are you?"}, 401)
        name, _, key = call.path[1:].partition("/")
        if call.method == "POST":
            self._append(name, _rows_in(call.body.decode()))
        elif call.method == "PUT":
            self.collections.setdefault(name, {})[unquote(key)] = call.body.decode()
        elif name in self.collections:
            return self._list(name, call.query)
        else:
            return Reply({"error": "no such collection"}, 404)
        return Reply({})

    def _append(self, name, rows):
        collection = self.collections.setdefault(name, {})
        for row in rows:
            collection[len(collection)] = row

    def _list(self, name, query):
        rows = list(self.collections[name].values())
        if since := query.get("since"):
            values = [json.loads(row)[self.since_key] for row in rows]
            rows = [row for row, v in zip(rows, values, strict=True) if v >= type(v)(since)]
        start = int(query.get("from", 0))
        end = start + self.page_size
        link = {"Link": f'</{name}?{urlencode(query | {"from": end})}>; rel="next"'}
        body = f"[{','.join(rows[start:end])}]".encode()
        return Reply(body, headers=link if end < len(rows) else {})


def _rows_in(text):
    """Each row of an array or of lines as it was written, so that numbers keep their digits."""
    decoder, position = json.JSONDecoder(), 0
    while (start := text.find("{", position)) >= 0:
        _, position = decoder.raw_decode(text, start)
        yield text[start:position]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(Call(self.command, self.path, self.headers, sent))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, values in ({"Content-Length": len(body)} | reply.headers).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if reply.cut else body)
        self.close_connection = reply.cut

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = respond

    def log_message(self, *arguments):
        pass


@dataclass
class Direct:
    """Calls the connector with no project around it, and notes its waits in place of waiting."""

    api: Api
    stage: Stage
    waits: list

    def __post_init__(self):
        self.connect()

    def connect(self, **options):
        options = HttpOptions.model_validate({"base_url": self.api.url} | options)
        self.connector = Http(options, self.stage.scratch)
        return self

    def request(self, options, **asked):
        return Read(entity="t", options=HttpReadOptions.model_validate(options), **asked)

    def read(self, select="*", asked=None, **options):
        self.connector.read(self.request(options, **asked or {}), self.stage)
        return self.stage.db.execute(f"select {select} from t").fetchall()

    def ids(self, **options):
        return [id_ for (id_,) in self.read(columns={"id": "bigint"}, **options)]

    def write(self, query, **options):
        self.stage.db.execute(f"create or replace table t as {query}")
        options = HttpWriteOptions.model_validate(options)
        return self.connector.write(Write(entity="t", options=options, token="0" * 32), self.stage)

    def refused(self, query=None, /, **options):
        """The problem of a read, or of a write of `query`."""
        with pytest.raises(ConnectorError) as caught:
            self.write(query, **options) if query else self.read(**options)
        assert not caught.value.transient
        assert caught.value.problems[0].hint
        return caught.value.problems[0]


@contextmanager
def serving(certificate_and_key=None):
    with Api() as api:
        if certificate_and_key:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate_and_key)
            api.socket = tls.wrap_socket(api.socket, server_side=True)
            api.url = f"https://localhost:{api.port}"
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()


@pytest.fixture
def http_api():
    pytest.importorskip("httpx")
    with serving() as api:
        yield api


@pytest.fixture
def http(http_api, tmp_path):
    with sql.connect(threads=1) as db:
        stage, waits = Stage(db=db, relation="t", scratch=tmp_path), []
        stage.sleep = waits.append
        yield Direct(http_api, stage, waits)


@pytest.fixture
def http_trial(http_api, tmp_path):
    """A project whose connection `it` leads straight to `http_api`."""
    return Trial(tmp_path / "project", Place({"connector": "http", "base_url": http_api.url}))


@pytest.fixture
def http_place(http_api):
    http_api.token = TOKEN
    with proxy_to(http_api.port) as proxy:
        yield Place(
            {
                "connector": "http",
                "base_url": f"http://127.0.0.1:{proxy.port}",
                "auth": {"type": "bearer", "token": TOKEN},
            },
            read_options=lambda entity: {"pagination": {"strategy": "link_header"}},
            write_options=lambda entity, strategy: (
                {"path": f"/{entity}/{{key}}"} if strategy == "merge" else {}
            ),
            proxy=proxy,
            secret=TOKEN,
        )
