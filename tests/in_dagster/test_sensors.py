import os

import dagster as dg
import pytest

from pz_dagster import load_definitions
from pz_dagster.triggers import sensor_runs
from support.dagster_runs import Daemon, materialize
from support.increments import Feed, appending, synced
from support.projects import READ_ORDERS, into, place, ref, settings, sidecar

MONTHS = "from {{ source('raw', 'months', path: 'months/*.csv') }}"
SENSOR = settings(sensors=[{"name": "watch", "every": "5s"}])

IN_THE_WAY = {"out/bad": "a file where a sink's folder belongs"}


@pytest.fixture
def project(make):
    return make(
        SENSOR | sidecar("months", checks=[{"unique": ["n"]}]) | {"data/months/jan.csv": "n\n1\n"},
        months=into("months", MONTHS),
        orders=into("orders", READ_ORDERS),
    )


@pytest.fixture
def daemon(project):
    """A sensor that has seen the project's first, manual, run."""
    with Daemon(project) as daemon:
        materialize(load_definitions(project.root), instance=daemon.instance)
        assert daemon.tick() is None
        yield daemon


def keys(request):
    return {key.to_user_string() for key in request.asset_selection}


def test_a_new_file_with_an_old_date_runs_its_descendants_once(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"})
    os.utime(project.root / "data/months/feb.csv", (1, 1))
    assert daemon.tick() is None
    assert "settle" in daemon.said
    request = daemon.tick()
    assert keys(request) == {"raw/months", "months", "lake/months"}
    assert [key.name for key in request.asset_check_keys] == ["unique_n"]
    assert daemon.launch(request).success
    assert project.output("months/*.csv") == [(1,), (2,)]
    assert [daemon.tick(), daemon.tick()] == [None, None]


def test_a_deletion_is_a_change_even_back_to_an_earlier_state(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"})
    first = daemon.settle()
    daemon.launch(first)
    (project.root / "data/months/feb.csv").unlink()
    second = daemon.settle()
    assert second.run_key != first.run_key
    daemon.launch(second)
    assert project.output("months/*.csv") == [(1,)]


def test_a_file_that_keeps_growing_is_left_alone(project, daemon):
    for size in range(1, 4):
        project.write({"data/months/feb.csv": "n\n" + "2\n" * size})
        assert daemon.tick() is None
    assert daemon.tick()


def test_a_source_that_never_settles_gets_a_run_every_ten_ticks(tmp_path):
    feed = Feed(tmp_path).write(SENSOR, a=into("t", "from {{ source('lite', 'events') }}"))
    feed.sql("lite", "create table events (id integer)")
    fired = []
    with Daemon(feed) as daemon:
        for tick in range(1, 21):
            feed.sql("lite", f"insert into events values ({tick})")
            if request := daemon.tick():
                assert daemon.launch(request).success
                fired.append(tick)
    assert (fired, len(feed.delivered("lake.t"))) == ([10, 20], 20)


@pytest.mark.parametrize("first_run_is_manual", [False, True])
def test_a_sink_that_a_window_left_behind_catches_up(tmp_path, first_run_is_manual):
    feed = Feed(tmp_path).add(*range(1, 11))
    feed.write(
        SENSOR,
        a=appending("t", synced(max_window=3, initial=0)),
        b=appending("orders", READ_ORDERS),
    )
    with Daemon(feed) as daemon:
        if first_run_is_manual:
            materialize(load_definitions(feed.root), instance=daemon.instance)
        for _ in range(9):
            if request := daemon.tick():
                assert daemon.launch(request).success
        assert (daemon.tick(), daemon.said) == (None, "No source has changed.")
    assert feed.delivered("lake.t") == list(range(1, 11))
    assert feed.delivered("lake.orders") == [1, 2, 3]


def test_data_that_dagster_never_loaded_is_a_change(project):
    with Daemon(project) as daemon:
        assert keys(daemon.settle()) >= {"lake/months", "lake/orders"}


def test_a_restart_before_the_launch_repeats_the_same_run_key(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"})
    daemon.tick()
    unsaved = daemon.cursor
    request = daemon.tick()
    assert daemon.tick().run_key == request.run_key
    daemon.cursor = unsaved
    assert daemon.tick().run_key == request.run_key


def test_no_second_run_starts_while_the_last_is_going(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"})
    run = daemon.queue(daemon.settle())
    project.write({"data/orders.csv": "id\n9\n"})
    assert [daemon.tick(), daemon.tick(), daemon.tick()] == [None] * 3
    assert run.run_id[:8] in daemon.said
    daemon.instance.report_run_canceled(run)
    assert keys(daemon.tick()) == {"raw/orders", "orders", "lake/orders"}


def test_a_failed_run_is_tried_again_without_committed_sinks_and_then_given_up(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"} | IN_THE_WAY, bad=into("bad", ref("months")))
    request = daemon.settle()
    assert keys(request) >= {"lake/months", "lake/bad"}
    for attempt in (2, 3):
        assert not daemon.launch(request).success
        request = daemon.tick()
        assert request.tags["pz/attempt"] == f"{attempt} of 3"
        assert {key for key in keys(request) if key.startswith("lake/")} == {"lake/bad"}
    daemon.launch(request)
    assert [daemon.tick(), daemon.tick()] == [None, None]
    assert "Gave up on raw/months after 3 failed runs" in daemon.said
    project.write({"data/months/mar.csv": "n\n3\n"})
    assert keys(daemon.settle()) >= {"lake/months", "lake/bad"}


def test_a_retry_goes_on_from_the_first_run_though_someone_has_repeated_it(project, daemon):
    project.write({"data/months/feb.csv": "n\n2\n"} | IN_THE_WAY, bad=into("bad", ref("months")))
    request = daemon.settle()
    runs = [daemon.launch(request).run_id for _ in range(2)]
    assert daemon.tick().tags["pz/retry_of"].split() == runs


def test_a_failed_window_is_tried_again_before_a_change_in_the_next(make, monkeypatch):
    days = "from {{ source('raw', 'days', window_column: 'day') }}"
    project = make(
        SENSOR
        | sidecar("a", partitions={"every": "day", "start": "2026-01-01"})
        | {"data/days.csv": "day\n2026-01-01\n"},
        a=days,
    )
    monkeypatch.setattr(sensor_runs, "latest_complete_key", lambda *_: "2026-01-01")
    with Daemon(project) as daemon:
        first = daemon.settle()
        with daemon.kept_waiting(first):
            project.write({"data/days.csv": "day\n2026-01-01\n2026-01-02\n"})
        daemon.instance.report_run_failed(daemon.queue(first))
        monkeypatch.setattr(sensor_runs, "latest_complete_key", lambda *_: "2026-01-02")
        retry = daemon.tick()
        assert materialize(
            load_definitions(project.root),
            instance=daemon.instance,
            tags=retry.tags,
            partition_key=retry.partition_key,
        ).success
        assert (retry.partition_key, daemon.tick().partition_key) == ("2026-01-01", "2026-01-02")


def test_the_cursor_does_not_grow_with_the_files(project, daemon):
    before = len(daemon.cursor)
    project.write({f"data/months/{n}.csv": "n\n" for n in range(500)})
    daemon.tick()
    assert len(daemon.cursor) == before


def test_one_unreachable_source_hides_no_other(project):
    connections = project.text("connections.yml") + "far: {connector: localfiles, root: '${NO}'}"
    project.write({"connections.yml": connections}, far="from {{ source('far', 'x') }}")
    with Daemon(project) as daemon:
        assert daemon.tick() is None
        assert "far/x: the environment variable NO is not set" in daemon.said
        assert "far/x" not in keys(daemon.tick())


def test_it_follows_what_the_project_writes_and_is_never_set_off_by_it(make):
    project = make(
        SENSOR,
        a=into("t", READ_ORDERS),
        b=into("u", "from {{ source('lake', 't') }}"),
        c=into("v", "from {{ source('lake', 'alias', path: 'u/*.csv') }}"),
    )
    with Daemon(project) as daemon:
        request = daemon.settle()
        assert keys(request) == {"raw/orders", "a", "lake/t", "lake/t/loaded", "b", "lake/u"}
        assert daemon.launch(request).success
        assert [daemon.tick() for _ in range(3)] == [None] * 3
        assert "writes it as lake.u" in daemon.said


BROKEN = {
    "own output": ({"sensors": [{"name": "s", "select": "source:lake.t"}]}, "PZ0250", 5),
    "no match": ({"sensors": [{"name": "s", "select": "source:x.*"}]}, "PZ0210", 5),
    "name": ({"sensors": [{"name": "a b"}]}, "PZ0101", 4),
    "twice": ({"sensors": [{"name": "s"}, {"name": "s"}]}, "PZ0110", 5),
    "cron": ({"schedules": [{"name": "s", "cron": "0 25 * * *"}]}, "PZ0101", 5),
    "zone": ({"schedules": [{"name": "s", "cron": "@daily", "timezone": "Berlin"}]}, "PZ0101", 6),
}


@pytest.mark.parametrize(("keys", "code", "line"), BROKEN.values(), ids=list(BROKEN))
def test_a_wrong_trigger_is_refused_at_its_line(make, keys, code, line):
    project = make(settings(**keys), a=into("t", READ_ORDERS), b="from {{ source('lake', 't') }}")
    assert place(project.problem()) == (code, "project.yml", line)


@pytest.mark.parametrize("files", [SENSOR, settings(schedules=[{"name": "s", "cron": "@daily"}])])
def test_a_full_read_into_append_gets_a_warning(make, files):
    project = make(files, a=into("t", READ_ORDERS, strategy="append"))
    assert [warning.code for warning in project.compile().warnings] == ["PZ0251"]
    project.write(a=into("t", READ_ORDERS, strategy="append", duplicates="accept"))
    assert project.compile().warnings == ()


def test_a_schedule_runs_its_selection_in_its_time_zone(project):
    schedule = {
        "name": "early",
        "cron": "30 6 * * 1-5",
        "timezone": "Asia/Tokyo",
        "select": "months",
    }
    project.write(settings(schedules=[schedule, {"name": "off", "cron": "@daily", "paused": True}]))
    defs = load_definitions(project.root)
    early = defs.resolve_schedule_def("early")
    assert (early.cron_schedule, early.execution_timezone) == ("30 6 * * 1-5", "Asia/Tokyo")
    assert early.default_status == dg.DefaultScheduleStatus.RUNNING
    assert defs.resolve_schedule_def("off").default_status == dg.DefaultScheduleStatus.STOPPED
    result = defs.resolve_job_def(early.job_name).execute_in_process()
    assert len(result.get_asset_check_evaluations()) == 1
    assert project.files() == ["out/months/months.csv"]
