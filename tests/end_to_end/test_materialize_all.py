"""The README's first command, and one click."""

import os
import shutil
import sys
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support.browser import browser_page
from support.dagster_runs import dev_server
from support.processes import wait_until
from support.projects import REPO, copy_example

pytestmark = pytest.mark.server

STATUS = """{ assetNodes {
    assetMaterializations(limit: 1) { runId }
    assetChecksOrError { ... on AssetChecks {
        checks { executionForLatestMaterialization { status } }
    } }
} }"""
SHOWN = '1+key:"sales" or key:"daily_sales"+ or key:"churn_score"'


def take_screenshot(page, server, path):
    """For the README, with few enough assets that their text can be read."""
    # The graph is fitted once, beside a panel of 300 pixels that is then closed.
    page.set_viewport_size({"width": 1740, "height": 620})
    page.goto(f"{server.url}/asset-groups~{quote(SHOWN)}/")
    expect(page.get_by_text("Materialized", exact=True)).to_have_count(7)
    page.get_by_label("panel_show_right").click()
    page.set_viewport_size({"width": 1440, "height": 620})
    page.mouse.move(0, 0)
    page.wait_for_timeout(1000)
    page.screenshot(path=path)


def test_materialize_all_turns_the_example_green(tmp_path):
    project = copy_example(tmp_path / "example_project")
    # The sensor would start a run of its own, and this test is about the click's.
    paused = project.text("project.yml").replace("every: 30s", "paused: true")
    project.write({"project.yml": paused})
    for name in ("Makefile", "workspace.yaml"):
        shutil.copy(REPO / name, tmp_path)

    def make_dev(port):
        # This environment is the one that `make test` installed, so that step is passed over.
        return [
            "make",
            "dev",
            f"PORT={port}",
            f"VENV={sys.prefix}",
            "-o",
            f"{sys.prefix}/.installed",
        ]

    with browser_page() as page, dev_server(make_dev, tmp_path, tmp_path / "log") as server:
        page.goto(f"{server.url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        wait_until(server.runs, every=0.5)
        page.goto("about:blank")  # To draw a run's progress takes as much time as the run.
        [run] = wait_until(server.finished_runs, every=1)
        assert run["status"] == "SUCCESS"

        assets = server.ask(STATUS)["assetNodes"]
        checks = [check for asset in assets for check in asset["assetChecksOrError"]["checks"]]
        assert len(assets) + len(checks) == len(project.compile().nodes)
        assert all(asset["assetMaterializations"] == [{"runId": run["runId"]}] for asset in assets)
        assert {c["executionForLatestMaterialization"]["status"] for c in checks} == {"SUCCEEDED"}

        page.goto(f"{server.url}/asset-groups")
        page.get_by_text("Hide navigation").click()
        page.reload()
        expect(page.get_by_text("Materialized", exact=True)).to_have_count(
            len(assets), timeout=60_000
        )
        if path := os.environ.get("PZ_TEST_SCREENSHOT"):
            take_screenshot(page, server, path)

    assert set(project.files()) >= {
        "out/lake/sales_by_day/sales_by_day.parquet",
        "out/reports/newsletter/newsletter.json",
        "out/reports/win_back_list/win_back_list.csv",
        "out/reports/finance_report/finance_report.csv",
    }
