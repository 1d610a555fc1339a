"""A pytest plugin that keeps each worker, and all that it starts, on one core.

A small run hands its work from thread to thread all the time, which is quicker within one core.
`make test-fast` saves that time. `make test` does not, so there threads run at once.
"""

import os
import sys


def pytest_configure(config):
    if sys.platform == "linux" and hasattr(config, "workerinput"):
        number = int(config.workerinput["workerid"].removeprefix("gw"))
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[number % len(cores)]})
        # Otherwise a thread that wakes takes the core, only to wait for the GIL.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
