"""Schedules, sensors and conditions that reach the user's own assets, and freshness."""

import shutil
from datetime import UTC, datetime, timedelta

import dagster as dg
import pyarrow as pa
import pytest

from pz_dagster import PzProject, load_definitions
from support.dagster_runs import (
    Daemon,
    key,
    logged,
    materialize,
    materialized,
    specs,
    with_assets,
)
from support.projects import CONNECTIONS, READ_ORDERS, into, place, ref, settings, sidecar
from support.python_assets import DAILY, WithPython, returning, scores

EVERYTHING = {"raw/orders", "features", "scores", "mart", "lake/mart"}


@pytest.fixture
def project(tmp_path):
    return WithPython(tmp_path / "project")


def names(keys):
    return {each.to_user_string() for each in keys}


def scheduled(defs, instance):
    """Evaluate the one schedule, and run what it asks for."""
    [schedule] = defs.schedules
    at = datetime(2026, 1, 3, tzinfo=UTC)
    context = dg.build_schedule_context(instance, at, repository_def=defs.get_repository_def())
    [request] = schedule.evaluate_tick(context).run_requests
    job = defs.resolve_job_def(schedule.job_name)
    return job.execute_in_process(instance=instance, tags=request.tags)


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        (None, EVERYTHING),
        ("+mart", EVERYTHING),
        ("source:raw.orders+", EVERYTHING),
        ("features mart", EVERYTHING - {"raw/orders"}),
        ("mart", {"mart", "lake/mart"}),
    ],
)
def test_a_schedule_includes_what_lies_between(project, select, expected):
    @dg.asset(deps=["mart"])
    def below(): ...

    schedule = {"name": "s", "cron": "@daily", "select": select}
    defs = project.configure(schedules=[schedule]).definitions(scores, below)
    assert names(defs.resolve_job_def("s_job").asset_layer.executable_asset_keys) == expected


@pytest.fixture
def by_file(make):
    """Python that reads a sink and writes a file, which a source reads."""
    entity = "made: {connector: localfiles, root: made, entities: {copy: {deps: copier}}}"
    project = make(
        {"connections.yml": CONNECTIONS + entity, "made/copy.csv": "amount\n0\n"},
        a=into("a", READ_ORDERS),
        b=into("b", "select sum(amount) from {{ source('made', 'copy') }}", strategy="append"),
    )

    @dg.asset(deps=[key("lake/a")])
    def copier():
        shutil.copy(PzProject(project.root).address("lake.a"), project.root / "made/copy.csv")

    return project, copier


def test_a_schedule_runs_the_step_between_a_sink_and_a_source(by_file, instance):
    project, copier = by_file
    project.write(settings(schedules=[{"name": "s", "cron": "@daily"}]))
    assert scheduled(with_assets(load_definitions(project.root), copier), instance).success
    assert project.output("b/*.csv") == [(60,)]


def test_a_sensor_runs_it_too_and_is_not_set_off_by_what_it_writes(by_file):
    project, copier = by_file
    with Daemon(project.write(settings(sensors=[{"name": "s"}])), copier) as daemon:
        assert daemon.launch(daemon.settle()).success
        assert [daemon.tick() for _ in range(3)] == [None] * 3
    assert project.output("b/*.csv") == [(60,)]


def test_a_sensor_tries_a_failed_python_asset_again_with_its_checks(project):
    outcomes = [ValueError("down"), None]

    @dg.asset(io_manager_key="pz_io")
    def scores(features: pa.Table) -> pa.Table:
        if error := outcomes.pop(0):
            raise error
        return features.rename_columns({"amount": "score"})

    @dg.asset_check(asset=scores)
    def has_rows(scores: pa.Table):
        return dg.AssetCheckResult(passed=scores.num_rows > 0)

    with Daemon(project.configure(sensors=[{"name": "s"}]), scores, has_rows) as daemon:
        request = daemon.settle()
        assert names(request.asset_selection) == EVERYTHING
        assert not daemon.launch(request).success
        [check] = daemon.launch(daemon.tick()).get_asset_check_evaluations()
        assert (check.passed, project.total(), daemon.tick()) == (True, 60, None)
        [sensor] = daemon.definitions().sensors
        shown = sensor.asset_selection.to_serializable_asset_selection(
            daemon.definitions().resolve_asset_graph()
        )
        assert 'key:"scores"' in str(shown).split(" or ")


def test_an_asset_with_other_partitions_is_left_out_with_a_warning(project, instance):
    by_country = {"partitions_def": dg.StaticPartitionsDefinition(["nl"]), "deps": ["features"]}
    asset = returning(pa.table({"score": [2]}), **by_country)
    project.configure(schedules=[{"name": "s", "cron": "@daily"}])
    project.materialize(asset, selection=["scores"], partition_key="nl")
    result = scheduled(project.definitions(asset), instance)
    assert set(materialized(result)) == EVERYTHING - {"scores"}
    assert "this run lacks scores" in logged(instance, result)


class TestAFailureOfTheData:
    @pytest.fixture
    def daemon(self, make):
        small = {"expression": {"sql": "amount < 30", "blocking": True}}
        files = settings(sensors=[{"name": "s"}]) | sidecar("a", checks=[small])
        with Daemon(make(files, a=into("a", READ_ORDERS), b=into("b", READ_ORDERS))) as daemon:
            yield daemon

    def test_is_not_tried_again_and_its_mend_gets_one_run(self, daemon):
        request = daemon.settle()
        assert not daemon.launch(request).success
        assert daemon.tick() is None
        assert "Gave up on raw/orders after 1 failed run, since it would fail" in daemon.said
        daemon.project.write({"data/orders.csv": "id,amount\n1,1\n"})
        assert daemon.launch(request).success  # Someone re-executes it.
        assert [daemon.tick(), daemon.tick(), daemon.said] == [None, None, "No source has changed."]

    def test_is_left_out_of_the_retry_of_another_failure(self, daemon):
        daemon.project.write({"out/b": "in the way"})
        assert not daemon.launch(daemon.settle()).success
        (daemon.project.root / "out/b").unlink()
        retry = daemon.tick()
        assert "lake/a" not in names(retry.asset_selection)
        assert daemon.launch(retry).success
        assert daemon.project.files() == ["out/b/b.csv"]


class Evaluator:
    """Evaluates the conditions as the daemon does, and runs what they ask for."""

    def __init__(self, defs, instance):
        self.defs, self.instance, self.cursor = defs, instance, None
        assert self.tick() == set()

    def tick(self, **options):
        found = dg.evaluate_automation_conditions(
            self.defs, self.instance, cursor=self.cursor, **options
        )
        self.cursor = found.cursor
        return {name for name in specs(self.defs) if found.get_num_requested(key(name))}

    def run(self, selection, **options):
        assert materialize(self.defs, list(selection), instance=self.instance, **options).success


def test_eager_passes_through_a_read_back_and_comes_to_rest(make, instance):
    old = "{{ source('lake', 'log', columns: {'id': 'bigint'}) }}"
    project = make(
        settings(automation="eager")
        | {"data/rates.csv": "rate\n2\n"}
        | sidecar("c", automation="manual"),
        a=into("t", READ_ORDERS + ", {{ source('raw', 'rates') }}"),
        b=into("log", f"select id from {{{{ source('lake', 't') }}}} union from {old}"),
        c=ref("b"),
    )
    evaluator = Evaluator(load_definitions(project.root), instance)
    evaluator.run(["raw/orders"])
    requested = evaluator.tick()
    assert requested == {"a", "lake/t", "lake/t/loaded", "b", "lake/log"}
    evaluator.run(requested)
    assert [evaluator.tick(), evaluator.tick()] == [set(), set()]
    assert project.output("log/*.csv") == [(1,), (2,), (3,)]


def test_an_eager_month_waits_for_its_days_and_an_eager_total_does_not(make, instance):
    days = "from {{ source('lake', 'days', window_column: 'day') }}"
    project = make(
        sidecar("a", partitions=DAILY | {"start": "2026-01-30"})
        | sidecar("month", partitions=DAILY | {"every": "month"}, automation="eager")
        | sidecar("total", automation="eager"),
        a=into("days", "select {{ partition_start.date }} as day", window_column="day"),
        b=into("all", ref("a"), window_column="day"),
        month=days,
        total="from {{ source('lake', 'all') }}",
    )
    evaluator = Evaluator(load_definitions(project.root), instance)
    evaluator.cursor, february = None, {"evaluation_time": datetime(2026, 2, 2, tzinfo=UTC)}
    evaluator.tick(**february)
    evaluator.run(["lake/days", "lake/all"], partition_key="2026-01-30")
    assert evaluator.tick(**february) == {"lake/all/loaded", "total"}
    evaluator.run(["lake/days"], partition_key="2026-01-31")
    assert evaluator.tick(**february) == {"lake/days/loaded", "month"}


def test_the_projects_own_sensor_evaluates_it_from_the_start(project):
    defs = project.configure(automation="eager").definitions(scores)
    [sensor] = defs.get_repository_def().sensor_defs
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING
    targets = sensor.asset_selection.resolve(defs.resolve_asset_graph())
    assert names(targets) == EVERYTHING - {"raw/orders"}


DAY, HOUR = timedelta(days=1), timedelta(hours=1)
POLICIES = {
    "age": (
        {"freshness": {"max_age": "1d", "warn_after": "1h"}},
        dg.FreshnessPolicy.time_window(DAY, HOUR),
    ),
    "deadline": (
        {"freshness": {"cron": "0 9 * * *", "max_age": "1h", "timezone": "Asia/Tokyo"}},
        dg.FreshnessPolicy.cron("0 9 * * *", HOUR, "Asia/Tokyo"),
    ),
    "check": (
        {"checks": [{"freshness": {"column": "at", "max_age": "1d"}}]},
        dg.FreshnessPolicy.time_window(DAY),
    ),
    "none": ({}, None),
}


@pytest.mark.parametrize(("keys", "policy"), POLICIES.values(), ids=list(POLICIES))
def test_freshness_is_the_policy_of_a_pipeline_and_its_sink(make, keys, policy):
    found = specs(load_definitions(make(sidecar("a", **keys), a=into("t", READ_ORDERS)).root))
    assert [found[name].freshness_policy for name in ("raw/orders", "a", "lake/t")] == [
        None,
        policy,
        policy,
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {"automation": "lazy"},
        {"freshness": {"max_age": "30s"}},
        {"freshness": {"max_age": "1h", "warn_after": "1h"}},
        {"freshness": {"max_age": "1h", "cron": "0 25 * * *"}},
        {"freshness": {"max_age": "1h", "timezone": "UTC"}},
    ],
)
def test_a_wrong_setting_is_refused_at_its_line(make, keys):
    project = make(sidecar("a", **keys), a=into("t", READ_ORDERS))
    last_line = project.text("pipelines/configs/a.yml").count("\n")
    assert place(project.problem()) == ("PZ0101", "pipelines/configs/a.yml", last_line)
