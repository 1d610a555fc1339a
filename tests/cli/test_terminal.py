"""The real command, in a process of its own."""

import os
import pty
import re
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from support.processes import wait_until
from support.projects import BIN, ENDLESS, READ_ORDERS, into, settings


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


def test_a_command_works_with_its_output_closed(make):
    project = make(settings(store="on"), a=into("t", READ_ORDERS))
    script = '"$0" run >&- && "$0" query "from a" --format=csv >&-'
    command = ["sh", "-c", script, BIN / "pz"]
    result = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)
    assert (result.returncode, len(project.output("t/t.csv"))) == (0, 3), result.stderr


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
