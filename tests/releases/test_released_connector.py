"""The connector in connector_1 keeps working as it did with the release it was written for."""

import os
import subprocess
from pathlib import Path

import pytest

import pz_core
from pz_dagster import PzProject, load_definitions
from support.dagster_runs import Daemon, specs
from support.projects import BIN, DB, Outcome, into, settings, sidecar

SITE = Path(__file__).with_name("connector_1")
SHELF = "{connector: shelf, folder: shelf, password: open sesame}"
EVENTS = "{{ source('shelf', 'events') }}"
NEW_EVENTS = f"from {EVENTS} where id > {{{{ watermark('shelf', 'events') }}}}"


@pytest.fixture
def project(make, monkeypatch):
    monkeypatch.syspath_prepend(SITE)
    project = make({"connections.yml": f"shelf: {SHELF}\nsame: {SHELF}\n"})
    add(project, 1)
    return project


def add(project, number):
    folder = project.root / "shelf/events"
    folder.mkdir(parents=True, exist_ok=True)
    row = f"select {number} as id, date '2026-01-0{number}' as day"
    with DB.cursor() as db:
        db.execute(f"copy ({row}) to '{folder}/{number}.parquet'")


def shelved(project, entity):
    with DB.cursor() as db:
        found = db.execute(f"select id from '{project.root}/shelf/{entity}/*.parquet' order by id")
        return [number for (number,) in found.fetchall()]


def appending(**options):
    return into("log", NEW_EVENTS, "shelf", duplicates="accept", **options)


def test_it_appends_increments_within_bounds_and_its_secret_is_masked(project):
    project.write(a=appending()).run()
    add(project, 2)
    outcome = project.run()
    assert shelved(project, "log") == [1, 2]
    assert outcome["src_shelf__events"].notices == ("a TABLE of *, bounded",)
    assert outcome["shelf.log"].warnings[0].message == "signed in with ***"


@pytest.mark.parametrize("dies", ["before", "after"])
@pytest.mark.parametrize("repairs_first", [False, True])
def test_it_settles_a_write_that_was_cut_short(project, dies, repairs_first):
    project.write(a=appending(dies=dies))
    environment = os.environ | {"PYTHONPATH": f"{SITE}:{os.environ.get('PYTHONPATH', '')}"}
    assert subprocess.run([BIN / "pz", "run"], cwd=project.root, env=environment).returncode == 9
    project.write(a=appending())
    if repairs_first:
        assert project.pz("state", "set", "shelf.events", str(int(dies == "after"))).exit_code == 0
    project.run()
    assert shelved(project, "log") == [1]


def test_it_replaces_one_window(project):
    add(project, 2)
    rows = "from {{ source('shelf', 'events', window_column: 'day') }}"
    project.write(
        sidecar("a", partitions={"every": "day", "start": "2026-01-01"}),
        a=into("days", rows, "shelf", strategy="replace", window_column="day"),
    )
    project.run(partition="2026-01-01..2026-01-02")
    project.run(partition="2026-01-02")
    assert shelved(project, "days") == [1, 2]


def test_it_is_asked_for_the_used_columns(project):
    project.write(a="select id from {{ source('shelf', 'events', shortcut: 'used_columns') }}")
    assert project.run()["src_shelf__events"].notices == ("a TABLE of id, whole",)


def test_a_change_to_what_it_reads_in_place_stops_the_commit(project, monkeypatch):
    rows = "from {{ source('shelf', 'events', shortcut: 'in_place') }}"
    graph = project.write(a=into("copy", rows, "shelf", strategy="replace")).compile()
    scratch_file = pz_core.Stage.scratch_file

    def after_a_change(stage):
        add(project, 2)
        return scratch_file(stage)

    monkeypatch.setattr(pz_core.Stage, "scratch_file", after_a_change)
    outcome = Outcome(pz_core.run(graph))
    assert outcome["shelf.copy"].error.message == "the shelf has changed"
    assert project.files("shelf/copy") == []


def test_it_signs_in_for_validate(project):
    assert project.write(a=f"from {EVENTS}").pz("validate", "--connect").exit_code == 0
    project.write({"connections.yml": f"shelf: {SHELF.replace('open', 'shut')}"})
    assert "shelf: *** is wrong" in project.pz("validate", "--connect").output


def test_dagster_shows_and_watches_it(project):
    project.write(settings(sensors=[{"name": "new", "select": "a"}]), a=appending())
    assert specs(load_definitions(project.root))["shelf/log"].kinds == {"parquet"}
    assert PzProject(project.root).address("shelf.log").endswith("shelf/log/*.parquet")
    with Daemon(project) as daemon:
        daemon.tick()
        assert daemon.tick().run_key.endswith("-1")


def test_a_sensor_does_not_watch_what_the_project_writes_under_another_name(project):
    project.write(
        settings(sensors=[{"name": "new", "select": "a"}]),
        a=f"from {EVENTS}",
        b=into("events", "select 1 as id", "same", strategy="replace"),
    )
    with Daemon(project) as daemon:
        daemon.tick()
        assert "the project writes it as same.events" in daemon.said
