from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from click.testing import CliRunner

import pz_core
from pz_core.cli import main
from pz_dagster import load_definitions
from support.dagster_runs import Daemon, materialize, materialized, specs
from support.increments import EVENTS, NEW_EVENTS, appending
from support.projects import Project, into, ref, settings, sidecar

WINDOWED = "from {{ source('raw', 'events', window_column: 'ts') }}"
ROWS = [
    "1,a,2026-01-01 00:00",
    "2,b,2026-01-01 12:00",
    "3,c,2026-01-01 23:59",
    "4,a,2026-01-02 00:00",
]


def daily(project, query=WINDOWED, connection="lake", every="day", zone="UTC", **options):
    options = {"strategy": "replace", "window_column": "ts"} | options
    partitions = {"every": every, "start": "2026-01-01", "timezone": zone}
    return project.write(
        sidecar("a", partitions=partitions), a=into("t", query, connection, **options)
    )


@pytest.mark.parametrize("sink", ["lake.t", "duck.t", "lite.t"])
def test_a_window_replaces_itself_alone(timed, sink):
    options = {"partition_by": "note"} if sink == "lake.t" else {}
    daily(timed, connection=sink[:4], **options).add(*ROWS).run(partition="2026-01-01..2026-01-03")
    assert timed.delivered(sink) == [1, 2, 3, 4]
    timed.write({"data/events.csv": "id,note,ts\n9,z,2026-01-01 06:00\n"}).run(
        partition="2026-01-01"
    )
    assert timed.delivered(sink) == [4, 9]
    timed.write({"data/events.csv": "id,note,ts\n"}).run(partition="2026-01-02")
    assert timed.delivered(sink) == [9]


def test_a_range_gives_what_each_window_would_alone(timed):
    total = "select {{ partition_start.date }} as day, count(*) as n " + WINDOWED
    daily(timed, total, window_column="day").write(b="from {{ source('lake', 't') }}").add(*ROWS)
    outcome = timed.run(partition="2026-01-01..2026-01-03")
    assert [n for _, n in timed.output("t/*.csv")] == [3, 1, 0]
    assert timed.files() == [f"out/t/t-2026-01-0{day}.csv" for day in (1, 2, 3)]
    assert (outcome["lake.t"].rows, outcome["b"].rows) == (3, 3)


@pytest.mark.parametrize(
    ("every", "partition", "hours"),
    [
        ("day", "2026-03-08", 23),
        ("day", "2026-11-01", 25),
        ("hour", "2026-11-01", 25),
        ("week", "2026-03-08", 167),
        ("month", "2026-02", 672),
    ],
)
def test_windows_follow_their_zone(timed, every, partition, hours):
    clock = "range(timestamp '2026-01-01', timestamp '2026-12-01', interval 1 hour) t(ts)"
    query = f"from {clock} where ts >= {{{{ partition_start }}}} and ts < {{{{ partition_end }}}}"
    assert daily(timed, query, every=every, zone="America/New_York").pz("validate").exit_code == 0
    now = datetime(2027, 1, 1, tzinfo=UTC)
    timed.run(partition=partition, started_at=now)
    assert len(timed.output("t/*.csv")) == hours


def test_a_row_outside_the_window_fails_the_write(timed):
    error = daily(timed, f"from {EVENTS}").add(*ROWS).attempt(partition="2026-01-01").error
    assert (error.code, timed.files()) == ("PZ0523", [])


def test_the_default_is_the_latest_complete_window(timed):
    daily(timed).run(started_at=datetime(2026, 1, 5, 0, 0, tzinfo=UTC))
    assert timed.files() == ["out/t/t-2026-01-04.csv"]


@pytest.mark.parametrize(
    "partition", ["2025-12-31", "2999-01-01", "soon", "2026-01-03..2026-01-01"]
)
def test_a_window_that_does_not_exist_is_refused(timed, partition):
    with pytest.raises(pz_core.ProjectError, match="PZ0107"):
        daily(timed).run(partition=partition)


@pytest.mark.parametrize("sink", ["lake.t", "duck.t"])
def test_two_windows_run_at_once(timed, sink):
    daily(timed, connection=sink[:4]).add(*ROWS)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda day: timed.run(partition=day), ["2026-01-01", "2026-01-02"] * 2))
    assert timed.delivered(sink) == [1, 2, 3, 4]


def test_a_retry_does_not_append_the_windows_that_committed(timed):
    query = WINDOWED + " where if(id = 4 and (select n from 'switch.csv') = 0, error('no'), true)"
    daily(timed, query, strategy="append", duplicates="accept").add(*ROWS).write(
        {"switch.csv": "n\n0\n"}
    )
    assert timed.pz("run", "--partition", "2026-01-01..2026-01-02").exit_code == 1
    assert timed.write({"switch.csv": "n\n1\n"}).pz("retry").exit_code == 0
    assert timed.delivered("lake.t") == [1, 2, 3, 4]


def test_the_daily_template_runs(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path / "d"), "--template", "daily"])
    project = Project(tmp_path / "d")
    assert project.pz("run").exit_code == 0
    project.run(partition="2026-01")
    assert project.output("daily_visits/*.parquet", "sum(visits)") == [(5,)]


class TestInDagster:
    def test_a_key_and_a_range_each_run_once(self, timed):
        defs = load_definitions(daily(timed).write(b=ref("a"), other="select 1").add(*ROWS).root)
        partitioned = {name for name, spec in specs(defs).items() if spec.partitions_def}
        assert partitioned == {"raw/events", "a", "b", "lake/t"}
        assert materialize(defs, partition_key="2026-01-02").success
        assert timed.delivered("lake.t") == [4]
        ends = {"start": "2026-01-01", "end": "2026-01-03"}
        tags = {f"dagster/asset_partition_range_{end}": key for end, key in ends.items()}
        assert materialize(defs, tags=tags).success
        assert (timed.delivered("lake.t"), len(timed.files())) == ([1, 2, 3, 4], 3)
        assert materialize(defs, ["other"]).success

    @pytest.mark.parametrize("every", ["hour", "day", "week", "month"])
    def test_a_schedule_runs_the_latest_complete_window(self, timed, every):
        daily(timed, every=every, zone="Europe/Berlin")
        defs = load_definitions(
            timed.write(settings(schedules=[{"name": "s", "cron": "@hourly"}])).root
        )
        moment = datetime(2026, 10, 25, 2, tzinfo=UTC)  # The hour before this one came twice.
        context = dg.build_schedule_context(
            scheduled_execution_time=moment, repository_def=defs.get_repository_def()
        )
        [request] = defs.resolve_schedule_def("s").evaluate_tick(context).run_requests
        assert materialize(defs, partition_key=request.partition_key).success
        expected = {"hour": "10-25T0100Z", "day": "10-24", "week": "10-15", "month": "09-01"}
        assert timed.files() == [f"out/t/t-2026-{expected[every]}.csv"]

    def test_a_sensor_runs_the_latest_complete_window(self, timed):
        with Daemon(daily(timed).write(settings(sensors=[{"name": "s"}]))) as daemon:
            yesterday = datetime.now(UTC).date() - timedelta(days=1)
            assert daemon.settle().partition_key == str(yesterday)

    def test_a_load_shows_its_range_and_takes_full_refresh(self, feed):
        defs = load_definitions(feed.write(a=appending("t", NEW_EVENTS)).add(1, 2).root)
        materialize(defs)
        feed.add(3, 4)
        shown = materialized(materialize(defs))
        assert shown["raw/events"]["range"] == "id from 3 to 4"
        assert shown["lake/t"]["range"] == "raw.events id moved from 2 to 4"
        materialize(defs, run_config={"ops": {"pz_test": {"config": {"full_refresh": True}}}})
        assert len(feed.delivered("lake.t")) == 8


def test_a_range_merges_its_windows_in_order(timed):
    size = "if(day({{ partition_start }}) = 1, 300000, 1)"
    query = f"select range as id, {{{{ partition_start }}}} as ts from range({size})"
    daily(timed, query, "duck", strategy="merge", keys="id").run(partition="2026-01-01..2026-01-02")
    assert timed.sql("duck", "select day(ts at time zone 'UTC') from t where id = 0") == [(2,)]


def test_a_window_of_sqlite_has_times_in_any_spelling(timed):
    timed.sql("lite", "create table e as select 1 as id, '2026/01/03 10:00' as ts")
    columns = {"id": "int", "ts": "timestamp"}
    daily(timed, f"from {{{{ source('lite', 'e', window_column: 'ts', columns: {columns}) }}}}")
    assert timed.run(partition="2026-01-03")["lake.t"].rows == 1


def test_windows_written_to_a_sink_that_has_a_position_are_warned_of(timed):
    timed.write(a=appending("t", NEW_EVENTS, "duck")).add(ROWS[0]).run()
    outcome = daily(timed, connection="duck").add(*ROWS[1:]).run(partition="2026-01-01..2026-01-02")
    [warning] = outcome["duck.t"].warnings
    assert "taken to be 1" in warning.message
