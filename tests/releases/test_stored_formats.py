"""A project, and what an earlier release stored for it. Never regenerate one: add another.

format_1 loaded row 1, and was killed after it had committed row 2 to both sinks, with the intent
of mart.log still open. Its work folder is `stored`.

format_2 has state of format 2 and a store of format 1. It loaded row 1 under the target dev, and
then rows 1 and 2 under default, in a run that failed to write lake.total.

format_3 has a mirror and a history. Row 1 came in a file that has since been collected.

format_4 has two Python assets: ml/rates, with the rate 1.50, and the daily visits, with 10 on
2026-01-01 and 20 on the day after.

format_5 has a table of Postgres that was read in pieces, a mirror of SQLite that has kept row 1
after its deletion, a mirror of files, a merge, and an append that has loaded rows 1 and 2.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import Daemon, materialize, specs, with_assets
from support.projects import Project


def copy_of(name, folder):
    root = shutil.copytree(Path(__file__).with_name(name), folder / "project")
    (root / "stored").rename(root / ".pz")
    return Project(root)


@pytest.fixture
def project(tmp_path):
    return copy_of("format_1", tmp_path)


def delivered(project, database="mart.db", folder="log"):
    with closing(sqlite3.connect(project.root / "written" / database)) as db:
        in_table = [number for (number,) in db.execute("select id from log order by 1")]
    files = (project.root / "written" / folder).glob("*.csv")
    return in_table, sorted(int(line[0]) for f in files for line in f.read_text().split()[1:])


def test_its_run_is_retried_and_its_positions_and_intent_hold(project):
    assert delivered(project) == ([1, 2], [1, 2])
    assert "mart.log: run" in project.pz("state", "show").output
    assert project.pz("retry").exit_code == 0
    project.write({"data/events.csv": project.text("data/events.csv") + "3,c\n"}).run()
    assert delivered(project) == ([1, 2, 3], [1, 2, 3])
    assert project.pz("state", "show", "--history").output.count("lake.log") == 3


def test_a_retry_passes_over_newer_results_that_have_no_request(project):
    project.write({".pz/runs/other/run_results.json": '{"version": 1, "nodes": []}'})
    assert project.pz("retry").exit_code == 0


def test_its_accepted_shape_holds(project):
    assert project.write({"data/events.csv": "id\n3\n"}).attempt().error.code == "PZ0331"


def test_its_asset_keys_and_sensor_cursor_hold(project):
    assert set(specs(load_definitions(project.root))) == {
        "raw/events",
        "events",
        "lake/log",
        "mart/log",
    }
    with Daemon(project) as daemon:
        daemon.cursor = project.text(".pz/sensor_cursor.json")
        # The cursor holds a request that Dagster had yet to launch.
        assert daemon.tick().run_key.endswith("-1")


class TestFormat2:
    @pytest.fixture
    def project(self, tmp_path):
        project = copy_of("format_2", tmp_path)
        (project.root / "data/orders.csv").unlink()
        return project

    def test_its_results_can_be_queried(self, project):
        answer = project.pz("query", "from lists, total", "--format", "json").stdout
        assert json.loads(answer) == {"amounts": [10, 20], "total": 30}

    @pytest.mark.parametrize("command", [["retry"], ["run", "--select", "lake.total"]])
    def test_its_source_is_not_read_again(self, project, command):
        result = project.pz(*command)
        assert (result.exit_code, "warning" in result.output) == (0, False)
        assert project.text("written/total/total.csv").split() == ["total", "30"]

    def test_each_target_goes_on_from_its_own_positions(self, project):
        project.write({"data/events.csv": project.text("data/events.csv") + "3,c\n"})
        for target in ("default", "dev"):
            assert project.pz("run", "events", "--target", target).exit_code == 0
        assert delivered(project) == ([1, 2, 3], [1, 2, 3])
        assert delivered(project, "dev.db", "dev/log") == ([1, 2, 3], [1, 2, 3])

    def test_its_sensor_cursor_holds(self, project):
        with Daemon(project) as daemon:
            daemon.cursor = project.text(".pz/sensor_cursor.json")
            assert daemon.tick().run_key.endswith("-1")


def test_a_stored_mirror_keeps_its_rows_and_its_history_goes_on(tmp_path):
    project = copy_of("format_3", tmp_path)
    outcome = project.write({"data/landing/c.csv": "id,price\n2,30\n"}).run()
    assert not any(node.warnings for node in outcome.values())
    with closing(sqlite3.connect(project.root / "written/mart.db")) as db:
        versions = db.execute("select id, price, valid_to is null from history order by 1, 2")
        assert versions.fetchall() == [(1, 10, 1), (2, 20, 0), (2, 25, 0), (2, 30, 1)]


def test_stored_python_assets_are_read_and_take_further_partitions(tmp_path):
    project = copy_of("format_4", tmp_path)
    assert not any(node.warnings for node in project.run().values())
    assert project.text("written/total/total.csv").split() == ["total", "45.00"]

    @dg.asset(io_manager_key="pz_io", partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
    def visits():
        return pa.table({"visits": [70]})

    defs = with_assets(load_definitions(project.root), visits)
    assert materialize(defs, partition_key="2026-01-03").success
    assert project.text("written/total/total.csv").split() == ["total", "150.00"]


class TestFormat5:
    @pytest.fixture
    def project(self, tmp_path):
        return copy_of("format_5", tmp_path)

    def run(self, project, selector):
        result = project.pz("run", "--select", selector)
        assert result.exit_code == 0, result.output
        return result.stdout

    def answer(self, project, query):
        return json.loads(project.pz("query", query, "--format", "json").stdout)

    def table(self, project, name):
        with closing(sqlite3.connect(project.root / "written/mart.db")) as db:
            return db.execute(f"select * from {name} order by 1").fetchall()

    def test_its_large_source_is_whole(self, project):
        sums = "select sum(id)::int as ids, sum(strlen(note))::int as letters from src_erp__notes"
        assert self.answer(project, sums) == {"ids": sum(range(4001)), "letters": 40_000_000}

    def test_its_nested_result_is_whole(self, project):
        last = "select shelf.price::varchar as price, age::varchar as age from shelves offset 1"
        assert self.answer(project, last) == {"price": "0.25", "age": "2 days"}

    def test_its_database_mirror_and_merge_go_on(self, project):
        with closing(sqlite3.connect(project.root / "data/app.db")) as db, db:
            db.execute("insert into readings values (3, 4.5, 4)")
        assert "1 inserted, 0 updated, 0 deleted, 3 in all" in self.run(project, "+readings+")
        assert self.table(project, "readings") == [(1, 0.1 + 0.2), (2, 3.5), (3, 4.5)]

    def test_its_mirror_of_files_goes_on(self, project):
        (project.root / "data/landing/a.csv").unlink()
        project.write({"data/landing/c.csv": "id,item,price\n3,gear,1.50\n"})
        self.run(project, "+shelves")
        items = "select string_agg(shelf.item) as items from shelves"
        assert self.answer(project, items) == {"items": "bolt,gear"}

    def test_its_position_holds(self, project):
        project.write({"data/events.csv": project.text("data/events.csv") + "3,c\n"})
        self.run(project, "+events+")
        assert self.table(project, "log") == [(1, "a"), (2, "b"), (3, "c")]
