"""The real command, in a process of its own."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from support.git import commit
from support.processes import started, wait_until
from support.projects import BIN, ENDLESS, READ_ORDERS, into, ref, settings, sidecar

# Counting its rows is instant; writing them out never ends.
SLOW_TO_WRITE = "select repeat('x', 20000)[1 + i % 7:][:i % 3 + 1] as s from range(200000000) t(i)"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_write_and_leaves_the_old_output(make, tmp_path, stop):
    files = sidecar("a", materialization="view") | {"out/t/t.csv": "s\nold\n"}
    project = make(files, a=into("t", SLOW_TO_WRITE))
    with started([BIN / "pz", "run"], cwd=project.root, log=tmp_path / "log") as process:
        wait_until(lambda: any(".tmp/" in name for name in project.files()))
        process.send_signal(stop)
        assert process.wait(timeout=60) == 130
    assert (project.files(), project.text("out/t/t.csv")) == (["out/t/t.csv"], "s\nold\n")
    assert (tmp_path / "log").read_text().endswith("1 skipped (cancelled)\n")
    [results] = project.root.glob(".pz/runs/*/run_results.json")
    assert json.loads(results.read_text())["status"] == "cancelled"


# DuckDB gives the branches to its other threads, and waits for those even after a Ctrl-C.
ENDLESS_IN_THREADS = " union all ".join([ENDLESS] * 4)


QUERY, DIFF = ["query", ENDLESS_IN_THREADS], ["diff", "--against", "main"]


@contextmanager
def in_an_endless_query(make, tmp_path, command):
    files = settings(store="on", engine={"duckdb": {"threads": 4}})
    project = commit(make(files, a=ENDLESS_IN_THREADS, b=into("t", ref("a"))))
    project.write(b=into("t", f"{ref('a')} limit 1"))
    temporary, log = tmp_path / "temporary", tmp_path / "log"
    temporary.mkdir()
    environment = {"TMPDIR": str(temporary)}
    with started([BIN / "pz", *command], cwd=project.root, log=log, env=environment) as process:
        wait_until(lambda: [*temporary.iterdir(), *project.root.glob(".pz/runs/*/staging.duckdb")])
        time.sleep(0.3)
        yield process
    assert log.read_text() == ""


@pytest.mark.parametrize(
    ("command", "stop"),
    [
        (QUERY, signal.SIGINT),
        (QUERY, signal.SIGTERM),
        (["preview", "a"], signal.SIGINT),
        (DIFF, signal.SIGINT),
    ],
)
def test_a_signal_ends_a_query_outside_a_run(make, tmp_path, command, stop):
    with in_an_endless_query(make, tmp_path, command) as process:
        process.send_signal(stop)
        assert process.wait(timeout=60) == 130
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_second_ctrl_c_does_not_leave_a_query_running(make, tmp_path):
    with in_an_endless_query(make, tmp_path, QUERY) as process:
        process.send_signal(signal.SIGINT)
        time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) in (130, -signal.SIGINT)


def test_a_run_that_is_stopped_asks_a_slow_server_nothing_more(make, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        raw = {"connector": "s3", "root": "bucket", "access_key": "dummy", "secret_key": "dummy"}
        raw |= {"endpoint": f"127.0.0.1:{server.getsockname()[1]}", "use_ssl": False}
        connections = {"raw": raw, "lake": {"connector": "localfiles", "root": "out"}}
        files = settings(store="on") | {"connections.yml": yaml.safe_dump(connections)}
        project = make(files, a=into("t", READ_ORDERS))
        with started([BIN / "pz", "run"], cwd=project.root, log=tmp_path / "log") as process:
            with server.accept()[0] as request:
                request.recv(65536)
                process.send_signal(signal.SIGTERM)
                time.sleep(0.3)
                request.sendall(b"HTTP/1.1 410 Gone\r\nContent-Length: 0\r\n\r\n")
            assert process.wait(timeout=60) == 130
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "arguments", [["--version"], ["ls"], ["query", "select 1", "--format=csv"]]
)
def test_output_that_cannot_be_written_is_an_error_and_no_traceback(make, monkeypatch, arguments):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path(os.devnull).open() as read_only:
        result = subprocess.run(
            [BIN / "pz", *arguments],
            cwd=make(settings(store="on"), a=into("t", READ_ORDERS)).root,
            stdout=read_only,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    assert result.stderr.startswith("error PZ0590: [Errno 9] Bad file descriptor\n")
    assert (result.returncode, result.stderr.count("Errno")) == (3, 1)


class Terminal:
    """What a command has written to a terminal so far."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.written = b""

    def shows(self, pattern):
        with suppress(OSError):  # Nothing more has come, or the command has ended.
            while chunk := os.read(self.descriptor, 4096):
                self.written += chunk
        return re.search(pattern, self.written.decode(errors="replace"))


@contextmanager
def run_on_a_terminal(project):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [BIN / "pz", "run"], cwd=project.root, stdout=theirs, env=environment
    )
    os.close(theirs)
    try:
        yield Terminal(ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_progress_is_live_on_a_terminal_and_plain_in_a_pipe(make):
    project = make(a=into("t", READ_ORDERS))
    piped = subprocess.run([BIN / "pz", "run"], cwd=project.root, check=True, capture_output=True)
    assert b"\x1b" not in piped.stdout
    with run_on_a_terminal(project) as terminal:
        wait_until(lambda: terminal.shows("3 succeeded") and terminal.shows("3/3"))


def test_a_long_load_shows_its_rows_and_bytes(make, http_api):
    http_api.add("events", *({"id": number, "note": "x" * 1000} for number in range(1500)))
    may_go_on = threading.Event()
    http_api.on(
        "/events", http_api.serve, lambda call: may_go_on.wait(120) and http_api.serve(call)
    )
    entities = {"events": {"read": {"pagination": {"strategy": "link_header"}}}}
    connections = {"api": {"connector": "http", "base_url": http_api.url, "entities": entities}}
    files = {"connections.yml": yaml.safe_dump(connections)}
    with run_on_a_terminal(make(files, a="from {{ source('api', 'events') }}")) as terminal:
        wait_until(lambda: terminal.shows("src_api__events  1,000 rows  1.0 MB  0:00:"))
        may_go_on.set()
        wait_until(lambda: terminal.shows("src_api__events 1500 rows"))


def test_a_long_query_shows_how_far_duckdb_has_come(make):
    with run_on_a_terminal(make(endless=ENDLESS)) as terminal:
        wait_until(lambda: terminal.shows(r"endless  \d+%  0:00:"))
