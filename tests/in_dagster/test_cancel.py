"""Results arrive while a step runs, and a cancel reaches DuckDB."""

import json
import signal
import sys

import pytest

from support.processes import started, wait_until
from support.projects import ENDLESS, into

SCRIPT = """
import pathlib, sys, time
import dagster as dg
from pz_dagster import PzProject, PzResource, pz_assets

project = PzProject(".")

@pz_assets(project)
def assets(context, pz: PzResource):
    results = pz.run(project, context)
    # Keep the generator alive, as Dagster's own frames do.
    sys.held = results
    yield next(results)
    pathlib.Path("yielded").touch()
    while sys.argv[1] == "suspended":
        time.sleep(0.05)
    yield from results

try:
    dg.materialize([assets], resources={"pz": PzResource()}, raise_on_error=False)
finally:
    print("results:", *pathlib.Path(".pz").rglob("run_results.json"))
"""


@pytest.mark.parametrize("moment", ["waiting", "suspended"])
def test_a_cancel_interrupts_the_query(make, tmp_path, moment):
    project = make({"job.py": SCRIPT}, quick="select 1", slow=into("t", ENDLESS))
    log = tmp_path / "log"
    with started([sys.executable, "job.py", moment], cwd=project.root, log=log) as process:
        wait_until((project.root / "yielded").exists)
        process.send_signal(signal.SIGINT)
        process.wait(timeout=60)
    [line] = [line for line in log.read_text().splitlines() if line.startswith("results: ")]
    results = json.loads(project.text(line.removeprefix("results: ")))
    statuses = {node["name"]: node["status"] for node in results["nodes"]}
    assert statuses == {"quick": "success", "slow": "skipped", "lake.t": "skipped"}
    assert (results["status"], project.files()) == ("cancelled", [])
