"""Configuration models are built at their first use, which may come from several threads."""

import subprocess
import sys

from support.projects import REPO

COMPILE_AT_ONCE = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor

from pz_core import compile_project

THREADS = 8
start = threading.Barrier(THREADS)

def count_nodes(_):
    start.wait()
    return len(compile_project(sys.argv[1]).nodes)

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(THREADS) as pool:
    print(len(set(pool.map(count_nodes, range(THREADS)))))
"""


def test_a_new_process_compiles_in_many_threads_and_ends_quietly():
    command = [sys.executable, "-c", COMPILE_AT_ONCE, REPO / "example_project"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.stderr, ended.stdout) == ("", "1\n")
