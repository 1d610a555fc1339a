"""One project, built by dbt-duckdb and by pz on two days, gives the same tables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import BIN, Project

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("dbt")]

HERE = Path(__file__).parent
OFFLINE = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
OFFLINE |= {"DBT_VERSION_CHECK": "false"}
# This snapshot dates its versions by the clock, so only their order and their gaps can agree.
BY_THE_CLOCK = {
    "analytics_history.booking_history": """
        * exclude (dbt_scd_id, dbt_updated_at, dbt_valid_from, dbt_valid_to),
        dense_rank() over (order by dbt_valid_from),
        dbt_valid_to is null,
        dbt_valid_to = lead(dbt_valid_from) over (partition by booking_id order by dbt_valid_from),
        dbt_updated_at = dbt_valid_from,
        dbt_scd_id = md5(concat_ws('|', booking_id, passenger_id, dbt_valid_from))
    """
}


class Both:
    def __init__(self, folder):
        self.folder = folder
        self.dbt_root = shutil.copytree(HERE / "ferries", folder / "ferries")
        self.venv = folder / "venv"
        self.call(BIN / "uv", "venv", "--python", sys.executable, self.venv)
        packages = ["dbt-core==1.11.*", "dbt-duckdb", f"duckdb=={duckdb.__version__}"]
        self.call(BIN / "uv", "pip", "install", "--python", self.venv, *packages)

    def call(self, *command):
        own = {key: value for key, value in os.environ.items() if not key.startswith("DBT_")}
        own.pop("PYTHONDONTWRITEBYTECODE", None)
        environment = own | OFFLINE | {"TZ": "UTC"}
        done = subprocess.run(
            command, cwd=self.dbt_root, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def change_sources(self, script, wind):
        weather = self.dbt_root / "files/weather"
        weather.mkdir(exist_ok=True)
        with duckdb.connect(self.dbt_root / "harbour.duckdb") as db:
            db.execute((HERE / script).read_text())
            db.execute(
                f"copy (select 'ARD' as port, {wind}::float as wind) to '{weather}/a.parquet'"
            )

    def build_with_dbt(self):
        self.call(self.venv / "bin/dbt", "build", "--log-level-file", "none", "--no-write-json")

    def imported(self, name):
        arguments = ["import", "dbt", str(self.dbt_root), str(self.folder / name)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Project(self.folder / name)

    def dbt_files(self):
        return {file: file.read_bytes() for file in self.dbt_root.rglob("*") if file.is_file()}

    def dbt_tables(self):
        return tables(self.dbt_root, "harbour.duckdb")


def tables(root, file):
    """Each table's or view's columns, with their types, and its rows as text."""
    found = {}
    with duckdb.connect(root / file, read_only=True) as db:
        db.execute(f"set file_search_path = '{root}'")
        listed = "select table_schema || '.' || table_name from information_schema.tables "
        listed += "where table_schema <> 'raw' and table_name not similar to '_pz.*|.*__history'"
        for (name,) in db.execute(listed).fetchall():
            columns = [row[:2] for row in db.execute(f"describe {name}").fetchall()]
            rows = f"select t::varchar from (select {BY_THE_CLOCK.get(name, '*')} from {name}) t"
            found[name] = columns, sorted(db.execute(rows).fetchall())
    return found


def run(project):
    result = project.pz("run", "--all")
    assert result.exit_code == 0, result.output
    return tables(project.root, "out/warehouse.duckdb")


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert ours[name] == theirs[name], name


def test_pz_builds_the_tables_that_dbt_does(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRIES_FLEET_SIZE", "3")
    both = Both(tmp_path)
    both.change_sources("first_day.sql", wind=4.5)
    both.build_with_dbt()
    first_day, before = both.dbt_tables(), both.dbt_files()
    assert len(first_day) == 22
    assert all(rows for _, rows in first_day.values())

    project = both.imported("new")
    assert project.files("left_out") == ["left_out/pipelines/marts/retired/old_takings.sql"]
    validated = project.pz("validate")
    assert validated.exit_code == 0, validated.output
    assert_same(run(project), first_day)
    assert "unit tests: 2 passed, 0 failed" in project.pz("test", "--unit").output
    assert both.dbt_files() == before

    # This copy has not seen the first day, and takes over the histories that dbt has kept.
    heir = both.imported("heir")
    monkeypatch.chdir(heir.root)
    for script in heir.files("histories"):
        with duckdb.connect() as db:
            db.execute(heir.text(script))

    both.change_sources("second_day.sql", wind=9)
    both.build_with_dbt()
    second_day = both.dbt_tables()
    assert_same(run(project), second_day)
    histories = [name for name in second_day if name.endswith("_history")]
    increments = ["sailing_log", "booking_ledger", "all_passengers", "head_counts"]
    for name in (*histories, *(f"analytics.{each}" for each in increments)):
        assert len(second_day[name][1]) > len(first_day[name][1]), name

    assert heir.pz("run", "--select", "+*_history").exit_code == 0
    inherited = tables(heir.root, "out/warehouse.duckdb")
    assert len(histories) == 3
    for name in histories:
        assert inherited[name] == second_day[name], name
