"""Ctrl-C and SIGTERM, sent to the real command."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import yaml

from support.git import commit
from support.increments import appending, synced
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


# As a library does that catches every exception, just as pz opens the project.
LOSE_A_SIGNAL = """
def audit(event, arguments):
    if event == "open" and str(arguments[0]).endswith("project.yml"):
        with contextlib.suppress(KeyboardInterrupt):
            signal_once()
"""
# A run writes its results after the last node, when nothing is left to cancel.
SIGNAL_AS_A_RUN_ENDS = """
def audit(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("run_results.json"):
        if "success" in pathlib.Path(arguments[0]).read_text():
            signal_once()
            time.sleep(0.1)
"""
SIGNAL_IN_A_FINALIZER = """
class Garbage:
    def __del__(self):
        signal_once()

def audit(event, arguments):
    if event == "open" and str(arguments[0]).endswith("project.yml"):
        Garbage()
"""
TWO_SIGNALS_AT_ONCE = """
def audit(event, arguments):
    if event == "open" and str(arguments[0]).endswith("project.yml"):
        both = [signal.SIGINT, signal.SIGTERM]
        signal.pthread_sigmask(signal.SIG_BLOCK, both)
        for number in both:
            signal.pthread_kill(threading.get_ident(), number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, both)
"""
AUDITED_PZ = """
import contextlib, os, pathlib, signal, sys, threading, time
from pz_core.__main__ import program

has_signalled = threading.Event()

def signal_once():
    if not has_signalled.is_set():
        has_signalled.set()
        os.kill(os.getpid(), signal.SIGTERM)

sys.addaudithook(audit)
program()
"""


def exit_code_with(audit, project, *arguments):
    """Runs pz with a hook that sends the signal at an exact point."""
    command = [sys.executable, "-c", audit + AUDITED_PZ, *arguments]
    with started(command, cwd=project.root, log=project.root / "log") as process:
        return process.wait(timeout=60)


def test_a_signal_that_a_library_has_caught_still_keeps_the_run_from_starting(make):
    project = make(a=into("t", READ_ORDERS))
    assert exit_code_with(LOSE_A_SIGNAL, project, "run") == 130
    assert (project.files(), project.files(".pz/runs")) == ([], [])


def test_a_signal_as_one_run_of_a_catch_up_ends_keeps_the_next_from_starting(feed):
    feed.write(a=appending("t", synced(max_window=2, initial=0))).add(1, 2, 3, 4, 5)
    assert exit_code_with(SIGNAL_AS_A_RUN_ENDS, feed, "run", "--until-caught-up") == 130
    assert feed.delivered("lake.t") == [1, 2]
    assert "part of a catch-up" in feed.pz("retry").output
    assert feed.pz("run", "--until-caught-up").exit_code == 0
    assert feed.delivered("lake.t") == [1, 2, 3, 4, 5]


def test_a_run_that_had_nothing_left_to_cancel_is_a_success(make):
    """A scheduler would repeat a run that reported a failure, and so append its rows again."""
    project = make(a=appending("t", READ_ORDERS))
    assert exit_code_with(SIGNAL_AS_A_RUN_ENDS, project, "run") == 0
    assert len(project.output("t/*.csv")) == 3


@pytest.mark.parametrize("audit", [SIGNAL_IN_A_FINALIZER, TWO_SIGNALS_AT_ONCE])
def test_a_signal_that_python_cannot_raise_prints_no_traceback(make, audit):
    project = make(a=into("t", READ_ORDERS))
    assert (exit_code_with(audit, project, "run"), project.text("log")) == (130, "")


def test_a_ctrl_c_that_also_ends_the_reader_of_a_pipe_is_no_failure(make):
    command = [BIN / "pz", "run", "--log-format=json"]
    with subprocess.Popen(command, cwd=make(a=ENDLESS).root, stdout=subprocess.PIPE) as process:
        try:
            while b"node_started" not in process.stdout.readline():
                assert process.poll() is None
            process.stdout.close()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
