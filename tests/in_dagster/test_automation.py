"""Schedules and conditions that reach the user's own assets, and freshness."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pyarrow as pa
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import (
    Daemon,
    key,
    logged,
    materialize,
    materialized,
    names,
    specs,
    with_assets,
)
from support.projects import CONNECTIONS, READ_ORDERS, Project, into, place, ref, settings, sidecar
from support.python_assets import DAILY, WithPython, by_way_of_a_file, returning, scores

EVERYTHING = {"raw/orders", "features", "scores", "mart", "lake/mart"}


@pytest.fixture
def project(tmp_path):
    return WithPython(tmp_path / "project")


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


def test_a_schedule_runs_the_step_between_a_sink_and_a_source(make, instance):
    project, copier = by_way_of_a_file(make)
    project.write(settings(schedules=[{"name": "s", "cron": "@daily"}]))
    assert scheduled(with_assets(load_definitions(project.root), copier), instance).success
    assert project.output("b/*.csv") == [(60,)]


def test_an_asset_with_other_partitions_is_left_out_with_a_warning(project, instance):
    by_country = {"partitions_def": dg.StaticPartitionsDefinition(["nl"]), "deps": ["features"]}
    asset = returning(pa.table({"score": [2]}), **by_country)
    project.configure(schedules=[{"name": "s", "cron": "@daily"}])
    project.materialize(asset, selection=["scores"], partition_key="nl")
    result = scheduled(project.definitions(asset), instance)
    assert set(materialized(result)) == EVERYTHING - {"scores"}
    assert "this run lacks scores" in logged(instance, result)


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


def test_a_sensors_retry_does_not_set_off_the_eager_assets_that_have_run(make):
    project = make(
        settings(automation="eager", sensors=[{"name": "s"}]) | {"out/b": "in the way"},
        a=into("a", READ_ORDERS, strategy="append", duplicates="accept"),
        b=into("b", READ_ORDERS),
    )
    with Daemon(project) as daemon:
        evaluator = Evaluator(daemon.definitions(), daemon.instance)
        assert not daemon.launch(daemon.settle()).success
        assert evaluator.tick() == {"lake/b"}
        (project.root / "out/b").unlink()
        assert (daemon.run_until_quiet(), evaluator.tick()) == ([True], set())
    assert len(project.output("a/*.csv")) == len(project.output("b/*.csv")) == 3


def test_another_project_between_two_assets_keeps_to_its_own_triggers(tmp_path):
    def load(name, after, **pipelines):
        entity = (
            f"ex: {{connector: localfiles, root: data, entities: {{orders: {{deps: {after}}}}}}}"
        )
        files = settings(automation="eager", schedules=[{"name": "s", "cron": "@daily"}])
        project = Project(tmp_path / name).write(
            files | {"connections.yml": CONNECTIONS + entity}, **pipelines
        )
        return load_definitions(project.root, key_prefix=name)

    read = "from {{ source('ex', 'orders') }}"
    defs = dg.Definitions.merge(
        load("a", "b/lake/y", first=into("x", READ_ORDERS), last=read),
        load("b", "a/lake/x", between=into("y", read)),
    )
    defs.get_repository_def().load_all_definitions()  # Refuses two sensors for one eager asset.
    keys = defs.resolve_job_def(defs.schedules[0].job_name).asset_layer.executable_asset_keys
    assert {each.path[0] for each in keys} == {"a"}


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
        {"freshness": {"cron": "0 * * * *", "max_age": "2h"}},
        {"freshness": {"max_age": "1h", "timezone": "UTC"}},
    ],
)
def test_a_wrong_setting_is_refused_at_its_line(make, keys):
    project = make(sidecar("a", **keys), a=into("t", READ_ORDERS))
    last_line = project.text("pipelines/configs/a.yml").count("\n")
    assert place(project.problem()) == ("PZ0101", "pipelines/configs/a.yml", last_line)


@pytest.mark.parametrize("keys", [{"automation": "eager"}, {"freshness": {"max_age": "1h"}}])
def test_an_ephemeral_pipeline_takes_neither(make, keys):
    project = make(sidecar("a", materialization="ephemeral", **keys), a=READ_ORDERS, b=ref("a"))
    assert place(project.problem()) == ("PZ0205", "pipelines/configs/a.yml", 3)
