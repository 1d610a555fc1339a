"""The real command, in a process of its own."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from support.processes import started, wait_until
from support.projects import BIN, READ_ORDERS, into, sidecar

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


def test_progress_is_live_on_a_terminal_and_plain_in_a_pipe(make):
    project = make(a=into("t", READ_ORDERS))
    command = {"args": [BIN / "pz", "run"], "cwd": project.root, "check": True}
    assert b"\x1b" not in subprocess.run(**command, capture_output=True).stdout

    ours, theirs = pty.openpty()
    subprocess.run(**command, stdout=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    assert b"3/3" in screen
    assert b"3 succeeded" in screen
