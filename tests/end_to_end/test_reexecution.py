"""Retries as the UI and the daemon start them, under the real `dagster dev`."""

import shutil

import pytest

from support.dagster_runs import impatient_dev_server
from support.increments import appending
from support.processes import wait_until
from support.projects import Project, sidecar

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("reexecution")]

DEFINITIONS = """
import dagster as dg
from pz_dagster import load_definitions

defs = dg.Definitions.merge(load_definitions("."), dg.Definitions(executor=dg.in_process_executor))
"""
LOCATION = {"repositoryLocationName": "definitions.py", "repositoryName": "__repository__"}
LAUNCH = """mutation($run: ExecutionParams!) {
    launched: launchRun(executionParams: $run) { ... on LaunchRunSuccess { run { runId } } } }"""
AGAIN = """mutation($id: String!, $how: ReexecutionStrategy!) {
    launched: launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: $how}) {
        ... on LaunchRunSuccess { run { runId } } } }"""
BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
    launched: launchPartitionBackfill(backfillParams: $backfill) {
        ... on LaunchBackfillSuccess { backfillId } } }"""
BACKFILL_AGAIN = """mutation($id: String!, $how: ReexecutionStrategy!) {
    launched: reexecutePartitionBackfill(reexecutionParams: {parentRunId: $id, strategy: $how}) {
        ... on LaunchBackfillSuccess { backfillId } } }"""
BACKFILL_STATUS = """query($id: String!) {
    found: partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"""
DAYS = ["2026-01-01", "2026-01-02", "2026-01-03"]
RANGE = {
    "dagster/asset_partition_range_start": DAYS[0],
    "dagster/asset_partition_range_end": DAYS[-1],
}
FLOWS = ("failure", "asset_failure", "all", "auto_steps", "auto_assets", "backfill", "afresh")


class Flow:
    """Appends a row for each of three days. Its third day fails until it is mended."""

    def __init__(self, name, project, server):
        self.name, self.project, self.server = name, project, server
        self.assets = [{"path": path} for path in (["raw", name], [name], ["lake", name])]
        self.fail_on(3)

    def fail_on(self, day):
        rows = "".join(f"{text},{'x' if n == day else n}\n" for n, text in enumerate(DAYS, 1))
        self.project.write({f"data/{self.name}.csv": "day,n\n" + rows})

    def written(self):
        return [n for (n,) in self.project.output(f"{self.name}/*.csv", "n")]

    def launch(self, **tags):
        selector = LOCATION | {"jobName": "__ASSET_JOB", "assetSelection": self.assets}
        tags = [{"key": key, "value": value} for key, value in (RANGE | tags).items()]
        run = {"selector": selector, "executionMetadata": {"tags": tags}}
        return self._finished(self.server.ask(LAUNCH, run=run))

    def again(self, run, how):
        return self._finished(self.server.ask(AGAIN, id=run["runId"], how=how))

    def backfill(self):
        backfill = {"partitionNames": DAYS, "assetSelection": self.assets}
        return self._ended(self.server.ask(BACKFILL, backfill=backfill))

    def backfill_again(self, backfill, how):
        return self._ended(self.server.ask(BACKFILL_AGAIN, id=backfill["backfillId"], how=how))

    def _finished(self, answer):
        wanted = answer["launched"]["run"]["runId"]
        runs = self.server.finished_runs
        return wait_until(lambda: [run for run in runs() if run["runId"] == wanted], every=0.5)[0]

    def _ended(self, answer):
        def status():
            found = self.server.ask(BACKFILL_STATUS, id=answer["launched"]["backfillId"])["found"]
            return found["status"] != "REQUESTED" and found

        return answer["launched"] | wait_until(status, seconds=240, every=0.5)


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reexecution")
    project = Project(folder / "project").write({"definitions.py": DEFINITIONS})
    for name in FLOWS:
        source = f"{{{{ source('raw', '{name}', window_column: 'day') }}}}"
        project.write(
            sidecar(name, partitions={"every": "day", "start": DAYS[0]}),
            **{name: appending(name, f"select day, n::int as n from {source}")},
        )

    with impatient_dev_server(project, folder) as server:
        yield lambda name: Flow(name, project, server)


@pytest.mark.parametrize("name", ["failure", "asset_failure"])
def test_a_retry_adds_only_the_day_that_failed_and_re_execute_all_adds_each(flow, name):
    days = flow(name)
    failed = days.launch()
    assert (failed["status"], days.written()) == ("FAILURE", [1, 2])
    days.fail_on(None)
    retried = days.again(failed, f"FROM_{name.upper()}")
    assert (retried["status"], days.written()) == ("SUCCESS", [1, 2, 3])
    days.again(retried, "ALL_STEPS")
    assert days.written() == [1, 1, 2, 2, 3, 3]


def test_a_retry_of_re_execute_all_goes_on_from_that_run_alone(flow):
    days = flow("all")
    days.fail_on(None)
    first = days.launch()
    days.fail_on(3)
    second = days.again(first, "ALL_STEPS")
    days.fail_on(None)
    assert days.again(second, "FROM_FAILURE")["status"] == "SUCCESS"
    assert days.written() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("name", "how"), [("auto_steps", "FROM_FAILURE"), ("auto_assets", "FROM_ASSET_FAILURE")]
)
def test_automatic_retries_repeat_no_day(flow, name, how):
    days = flow(name)
    first = days.launch(**{"dagster/max_retries": "2", "dagster/retry_strategy": how})
    mark = {"key": "dagster/root_run_id", "value": first["runId"]}
    runs = days.server.finished_runs
    wait_until(lambda: sum(mark in run["tags"] for run in runs()) == 2, every=0.5)
    assert days.written() == [1, 2]


def test_a_backfills_retry_adds_only_the_day_that_failed(flow):
    days = flow("backfill")
    failed = days.backfill()
    assert (failed["status"], days.written()) == ("COMPLETED_FAILED", [1, 2])
    days.fail_on(None)
    retried = days.backfill_again(failed, "FROM_FAILURE")
    assert (retried["status"], days.written()) == ("COMPLETED_SUCCESS", [1, 2, 3])
    mark = {"key": "dagster/backfill", "value": failed["backfillId"]}
    [red] = [run for run in days.server.runs() if mark in run["tags"]]
    assert (days.again(red, "FROM_FAILURE")["status"], days.written()) == ("SUCCESS", [1, 2, 3])
    days.backfill_again(failed, "FROM_FAILURE")
    assert days.written() == [1, 2, 3]
    days.backfill_again(failed, "ALL_STEPS")
    assert days.written() == [1, 1, 2, 2, 3, 3]


def test_a_retry_of_a_backfills_re_execute_all_goes_on_from_that_one_alone(flow):
    days = flow("afresh")
    first = days.backfill()
    shutil.rmtree(days.project.root / "out/afresh")
    days.project.write({"out/afresh": "in the way"})
    days.fail_on(None)
    afresh = days.backfill_again(first, "ALL_STEPS")
    (days.project.root / "out/afresh").unlink()
    days.backfill_again(afresh, "FROM_FAILURE")
    assert days.written() == [1, 2, 3]
