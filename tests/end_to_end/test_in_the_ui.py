"""What a user sees and clicks, and what the daemon does by itself, under one `dagster dev`."""

import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support.browser import browser_page
from support.dagster_runs import impatient_dev_server
from support.processes import wait_until
from support.projects import CONNECTIONS, READ_ORDERS, Project, into, settings, sidecar

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("ui")]

DEFINITIONS = """
import dagster as dg
import duckdb
from pz_dagster import load_definitions

@dg.asset(io_manager_key="pz_io", group_name="test")
def doubled(ticking: duckdb.DuckDBPyRelation):
    return ticking.project("2 * n as n")

defs = dg.Definitions.merge(
    load_definitions("."), dg.Definitions(assets=[doubled], executor=dg.in_process_executor)
)
"""
LAST_OF_A_MONTH = (datetime.now(UTC) - timedelta(days=1)).date().replace(day=1) - timedelta(days=1)
THREE_DAYS = [str(LAST_OF_A_MONTH - timedelta(days=before)) for before in (2, 1, 0)]
DAILY = {"every": "day", "start": THREE_DAYS[0]}
POSITIVE = {"expression": {"name": "positive", "sql": "n > 0", "blocking": True}}
SMALL = {"expression": {"name": "small", "sql": "amount < 100", "blocking": True}}
DAYS = "{{ source('lake', 'days', window_column: 'day') }}"
BELOW_VISITS = quote('key:"raw/visits"+', safe="")
LAUNCH = """mutation($assets: [AssetKeyInput!]) { launchRun(executionParams: {selector: {
    repositoryLocationName: "definitions.py", repositoryName: "__repository__",
    jobName: "__ASSET_JOB", assetSelection: $assets
}}) { ... on LaunchRunSuccess { run { runId } } } }"""
TICKS = """{ sensorOrError(sensorSelector: {
    repositoryLocationName: "definitions.py", repositoryName: "__repository__",
    sensorName: "pz_test_automation"
}) { ... on Sensor { sensorState { ticks { status timestamp } } } } }"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    schedule = {"name": "each_minute", "cron": "* * * * *", "select": "+ticked"}
    project = Project(folder / "project").write(
        settings(store="on", schedules=[schedule])
        | {"definitions.py": DEFINITIONS, "data/rates.csv": "rate\n2\n"}
        | {"connections.yml": CONNECTIONS + "py: {connector: dagster}"}
        | sidecar("orders", checks=[SMALL])
        | sidecar("daily", partitions=DAILY, checks=[POSITIVE])
        | sidecar(
            "monthly", partitions={"every": "month", "start": str(LAST_OF_A_MONTH.replace(day=1))}
        )
        | sidecar("rates", automation="eager")
        | sidecar("again", automation="eager"),
        orders=into("report", READ_ORDERS),
        daily=into(
            "days", "from {{ source('raw', 'visits', window_column: 'day') }}", window_column="day"
        ),
        monthly=into(
            "months", f"select min(day) as day, sum(n) as n from {DAYS}", window_column="day"
        ),
        rates=into("rates", "from {{ source('raw', 'rates') }}"),
        again=into("again", "select rate + 1 from {{ source('lake', 'rates') }}"),
        ticking="select 21 as n",
        ticked=into("ticked", "from {{ source('py', 'doubled') }}"),
    )
    with impatient_dev_server(project, folder) as server, browser_page(1500, 1000) as page:
        yield project, server, page


@pytest.fixture(autouse=True)
def leave_the_page(shop):
    """An open page keeps the browser and the server busy."""
    yield
    _, _, page = shop
    page.goto("about:blank")


def tagged(server, tag):
    return [run for run in server.finished_runs() if any(t["key"] == tag for t in run["tags"])]


def click_to_run(server, page, *buttons):
    """Returns the first run that the clicks start, once it has ended."""
    known = {run["runId"] for run in server.runs()}
    for name in buttons:
        page.get_by_role("button", name=name).first.click()
    runs = wait_until(
        lambda: [r for r in tagged(server, "dagster/from_ui") if r["runId"] not in known], every=0.5
    )
    return runs[-1]


def test_a_subset_leaves_its_sink_unwritten_and_then_unsynced(shop):
    project, server, page = shop
    page.goto(f"{server.url}/assets/orders")
    assert click_to_run(server, page, "Materialize", "Confirm")["status"] == "SUCCESS"
    page.reload()
    expect(page.get_by_text("lake/report, since not selected")).to_be_visible()
    assert project.output("report/*.csv") == []

    page.goto(f"{server.url}/assets/lake/report")
    click_to_run(server, page, "Materialize")
    project.write({"data/orders.csv": "id,amount\n1,5\n"}).run(["src_raw__orders"])
    page.goto(f"{server.url}/assets/orders")
    click_to_run(server, page, "Materialize", "Confirm")
    page.goto(f"{server.url}/assets/lake/report")
    expect(page.get_by_text("Unsynced").first).to_be_visible()


def test_a_check_that_holds_a_sink_back_turns_red_with_its_rows(shop):
    project, server, page = shop
    project.write({"data/orders.csv": "id,amount\n1,4321\n"}).run(["src_raw__orders"])
    launched = server.ask(LAUNCH, assets=[{"path": ["lake", "report"]}])["launchRun"]["run"]
    wait_until(lambda: launched["runId"] in str(server.finished_runs()), every=0.5)
    page.goto(f"{server.url}/assets/orders?view=checks")
    expect(page.get_by_text("small on orders has 1 violation")).to_be_visible()
    page.get_by_text("Show Markdown").click()
    expect(page.get_by_role("cell", name="4321")).to_be_visible()


def test_a_backfill_shows_each_day_and_then_runs_their_month(shop):
    project, server, page = shop
    first, second, third = THREE_DAYS

    def backfill(n):
        project.write(
            {"data/visits.csv": f"day,n\n{first},1\n{first},2\n{second},{n}\n{third},4\n"}
        )
        page.goto(f"{server.url}/asset-groups~{BELOW_VISITS}/")
        page.get_by_role("button", name="Materialize all").click()
        expect(page.get_by_text("Launch runs to materialize 6 assets")).to_be_visible()
        page.get_by_role("dialog").get_by_role("textbox").first.fill(f"[{first}...{third}]")
        page.keyboard.press("Enter")
        return click_to_run(server, page, "Launch backfill")["status"]

    assert backfill(-1) == "FAILURE"
    page.goto(f"{server.url}/assets/lake/days?view=partitions&partition={first}")
    for text in ("Materialized (2)", "Failed (1)"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.get_by_role("row", name="dagster/partition_row_count 2")).to_be_visible()
    page.goto(f"{server.url}/assets/daily?view=checks")
    expect(page.get_by_role("tab", name="Partitions")).to_have_count(2)
    page.get_by_role("tab", name="Partitions").last.click()
    for text in ("Passed (2)", "Failed (1)"):
        expect(page.get_by_text(text)).to_be_visible()
    assert project.output("months/*.csv") == []

    assert backfill(3) == "SUCCESS"
    assert wait_until(lambda: project.output("months/*.csv", "n"), every=0.5) == [(10,)]


def test_the_daemon_takes_eager_assets_through_a_read_back_once(shop):
    project, server, _ = shop

    def evaluations(since=0):
        ticks = server.ask(TICKS)["sensorOrError"]["sensorState"]["ticks"]
        return [t for t in ticks if t["status"] != "STARTED" and t["timestamp"] > since]

    wait_until(evaluations, every=0.5)
    server.ask(LAUNCH, assets=[{"path": ["raw", "rates"]}])
    [run] = wait_until(lambda: tagged(server, "dagster/sensor_name"), every=0.5)
    assert (run["status"], project.output("again/*.csv")) == ("SUCCESS", [(3,)])
    ended = time.time()
    assert {t["status"] for t in wait_until(lambda: evaluations(ended), every=0.5)} == {"SKIPPED"}


def test_a_schedule_fires_by_the_clock_and_runs_the_python_between_its_pipelines(shop):
    project, server, _ = shop
    runs = wait_until(lambda: tagged(server, "dagster/schedule_name"), every=0.5)
    assert ({run["status"] for run in runs}, project.output("ticked/*.csv")) == (
        {"SUCCESS"},
        [(42,)],
    )
