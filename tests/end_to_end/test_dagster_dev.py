"""A copy of the example under the real `dagster dev`, with its daemon."""

import pytest

from support.dagster_runs import dagster_home, dev_server
from support.processes import wait_until
from support.projects import BIN, copy_example

pytestmark = pytest.mark.server

LAUNCH = """mutation($assets: [AssetKeyInput!]) { launchRun(executionParams: {selector: {
    repositoryLocationName: "definitions.py", repositoryName: "__repository__",
    jobName: "__ASSET_JOB", assetSelection: $assets
}}) { ... on LaunchRunSuccess { run { runId } } } }"""
RETRY = """mutation($id: String!) {
    launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_ASSET_FAILURE}) {
        ... on LaunchRunSuccess { run { runId assetSelection { path } } }
} }"""
RELOAD = """mutation { reloadRepositoryLocation(repositoryLocationName: "definitions.py") {
    ... on WorkspaceLocationEntry { locationOrLoadError { ... on PythonError {
        errorChain { error { message } }
    } } }
} }"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    project = copy_example(folder / "shop")
    project.write({"project.yml": project.text("project.yml").replace("every: 30s", "every: 1s")})
    # A process for each of its three steps would only take longer.
    own, text = "[churn_score]", project.text("definitions.py")
    in_process = f"{own}, executor=dg.in_process_executor"
    project.write({"definitions.py": text.replace(own, in_process)})

    def command(port):
        return [
            BIN / "dagster",
            "dev",
            "-f",
            "definitions.py",
            "--host",
            "127.0.0.1",
            "--port",
            port,
        ]

    with dev_server(command, project.root, folder / "log", dagster_home(folder / "home")) as server:
        wait_until(server.finished_runs, every=1)  # The sensor loads the files that it first sees.
        yield project, server


def outcome(server, launched):
    wanted = launched["run"]["runId"]
    [run] = wait_until(lambda: [r for r in server.finished_runs() if r["runId"] == wanted], every=1)
    return run["status"]


@pytest.mark.xdist_group("dagster_dev")
class TestDagsterDev:
    def test_a_dropped_file_reaches_the_output(self, shop):
        project, server = shop
        known = {run["runId"] for run in server.runs()}
        header = "order_id,customer_id,sku,quantity,status,ordered_at\n"
        project.write(
            {"data/orders/new.csv": header + "9001,101,T10,2,shipped,2026-04-02 09:00:00\n"}
        )
        [run] = wait_until(
            lambda: [r for r in server.finished_runs() if r["runId"] not in known], every=1
        )
        assert run["status"] == "SUCCESS"
        assert {"key": "dagster/sensor_name", "value": "new_orders"} in run["tags"]
        assert "2026-04-02,teaware,1,56.00" in project.text(
            "out/reports/finance_report/finance_report.csv"
        )

    def test_re_executing_from_asset_failure_runs_only_what_is_missing(self, shop):
        project, server = shop
        sql = project.text("pipelines/marts/customer_value.sql")
        project.write({"pipelines/marts/customer_value.sql": sql.replace("c.email,", "c.mail,", 1)})
        assets = [{"path": name.split("/")} for name in server.assets()]
        failed = server.ask(LAUNCH, assets=assets)["launchRun"]
        assert outcome(server, failed) == "FAILURE"
        project.write({"pipelines/marts/customer_value.sql": sql})
        again = server.ask(RETRY, id=failed["run"]["runId"])["launchRunReexecution"]
        selected = {"/".join(key["path"]) for key in again["run"]["assetSelection"]}
        later_steps = {"churn_score", "win_back", "reports/win_back_list"}
        assert selected == {"customer_value", "reports/newsletter"} | later_steps
        assert outcome(server, again) == "SUCCESS"

    def test_reload_shows_diagnostics_and_then_the_mended_project(self, shop):
        project, server = shop
        project.write(extra="select *\nfrom {{ ref('sale') }}")
        answer = str(server.ask(RELOAD))
        assert (
            "error PZ0201: there is no pipeline 'sale' (pipelines/extra.sql:2)"
            in answer.replace("\\", "")
        )
        project.write(extra="from {{ ref('sales') }}")
        server.ask(RELOAD)
        assert "extra" in server.assets()
