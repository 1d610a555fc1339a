"""The lines of 200 orders, from an API on loopback that takes 50 ms over each request."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.environments import PZ
from benchmarks.projects import pz_files
from benchmarks.transfers import script_contender
from benchmarks.workload import Bench, Contender, Target, Workload, write_files

_ORDERS = 200
_PAGE_SIZE = 100
_LINES = 20
_DELAY_SECONDS = 0.05

# Paginators and selectors are named, so that dlt has nothing to detect.
_DLT = """\
from pathlib import Path

import dlt
from dlt.sources.rest_api import rest_api_source

orders = dict(path="orders", paginator="header_link", data_selector="$")
of_order = "orders/{{resources.orders.id}}/lines"
lines = dict(path=of_order, paginator="single_page", data_selector="$")
source = rest_api_source(
    dict(
        client=dict(base_url={url!r}),
        resources=[
            dict(name="orders", endpoint=orders, selected=False),
            dict(name="lines", endpoint=lines, include_from_parent=["id"], parallelized=True),
        ],
    )
)
lake = dlt.destinations.filesystem(str(Path("out").resolve()))
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=lake, dataset_name="lake")
pipeline.run(source, loader_file_format="parquet", write_disposition="replace")
"""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(_DELAY_SECONDS)
        self.send_response(200)
        if self.path.endswith("/lines"):
            order = int(self.path.split("/")[2])
            rows = [{"line": n, "sku": f"sku-{order * n}"} for n in range(_LINES)]
        else:
            start = int(self.path.partition("?from=")[2] or 0)
            rows = [{"id": n} for n in range(start, start + _PAGE_SIZE)]
            if start + _PAGE_SIZE < _ORDERS:
                link = f"http://{self.headers['Host']}/orders?from={start + _PAGE_SIZE}"
                self.send_header("Link", f'<{link}>; rel="next"')
        body = json.dumps(rows).encode()
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def api_server() -> Iterator[str]:
    """Yields its URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def children(bench: Bench, url: str) -> Workload:
    return Workload(
        f"{_ORDERS} parents and their children, at {_DELAY_SECONDS * 1000:.0f} ms a request",
        [
            *(_pz(bench, url, concurrency) for concurrency in (1, 8, 16)),
            *(_dlt(bench, url, workers) for workers in (8, 50)),
        ],
        [
            Target("pz 8", ["pz 1"], 1 / 5, "read"),
            Target("pz 8", ["pz 1"], 1 / 5),
            Target("pz 8", ["dlt 8"], 1),
            Target("pz 16", ["dlt 8", "dlt 50"], 1),
        ],
    )


def _pz(bench: Bench, url: str, concurrency: int) -> Contender:
    orders = {
        "path": "/orders",
        "pagination": {"strategy": "link_header"},
        "fields": {"order_id": "/id"},
        "concurrency": concurrency,
    }
    # dlt infers its columns too.
    read = {"for_each": orders, "path": "/orders/{{ item.order_id }}/lines", "infer_columns": True}
    connections = {
        "api": {"connector": "http", "base_url": url, "entities": {"lines": {"read": read}}},
        "lake": {"connector": "localfiles", "root": "out"},
    }
    sink = "{{ sink('lake', 'lines', strategy: 'replace') }}"
    sql = f"INSERT INTO {sink}\nSELECT * FROM " + "{{ source('api', 'lines') }}"
    folder = bench.folder / f"pz-{concurrency}"
    write_files(folder, pz_files(connections) | {"pipelines/moved.sql": sql})
    return Contender(
        tool="pz",
        case=str(concurrency),
        folder=folder,
        commands=[[PZ, "run"]],
        scratch=[".pz"],
        outputs={"lines": f"SELECT order_id, line, sku FROM '{folder}/out/lines/*.parquet'"},
        read_time=partial(_seconds_on_source, folder),
    )


def _seconds_on_source(project: Path) -> float:
    """From before the HTTP client is imported until the rows are typed and staged."""
    [results] = project.glob(".pz/runs/*/run_results.json")
    nodes = json.loads(results.read_bytes())["nodes"]
    [source] = [node for node in nodes if node["kind"] == "SourceLoad"]
    return source["durationMs"] / 1000


def _dlt(bench: Bench, url: str, workers: int) -> Contender:
    contender = script_contender(bench, "dlt", _DLT.format(url=url), case=str(workers))
    files = f"'{contender.folder}/out/lake/lines/*.parquet'"
    at_once = {"EXTRACT__WORKERS": str(workers), "EXTRACT__MAX_PARALLEL_ITEMS": str(_ORDERS)}
    return replace(
        contender,
        env={**contender.env, **at_once},
        outputs={"lines": f"SELECT _orders_id AS order_id, line, sku FROM {files}"},
    )
