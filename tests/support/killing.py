"""Runs a project in a process that kills itself at a chosen step of a delivery."""

import multiprocessing
import os
import signal
import threading

import pz_core
from pz_core.state.backend import TABLES

# Each of these returns from a change to a file, a database or the state.
STEPS = {
    "execute",
    "insert",
    "publish",
    "make_folder",
    "before_commit",
    "write",
    "resolve",
    "settle",
}
CHANGES_NOTHING = ("SELECT", "PRAGMA", "BEGIN", "SET", *(f"CREATE TABLE {t} " for t in TABLES))
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pz_core", "pz_core.connectors.files.reading.delimited"])


def _run(root, step):
    graph, left = pz_core.compile_project(root), [step]

    def watch(frame, event, _):
        code = frame.f_code
        if event == "return" and code.co_name in STEPS and "pz_core" in code.co_filename:
            if code.co_name == "execute" and frame.f_locals.get("statement", "").startswith(
                CHANGES_NOTHING
            ):
                return
            left[0] -= 1
            if left[0] == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)
    assert list(pz_core.run(graph))[-1].status == "success"


def run_killed(project, step):
    """False if the run had fewer steps, and so finished."""
    process = CONTEXT.Process(target=_run, args=(project.root, step))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0
