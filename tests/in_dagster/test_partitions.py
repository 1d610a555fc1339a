"""Each partition's own status, and projects that have several partitionings."""

import dagster as dg
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import (
    Daemon,
    by_partition,
    days,
    failure,
    key,
    logged,
    materialize,
    materialized,
    specs,
)
from support.projects import READ_ORDERS, into, place, ref, settings, sidecar

DAILY = {"every": "day", "start": "2026-01-01"}
MONTHLY = {"every": "month", "start": "2026-01-01"}
VISITS = "from {{ source('raw', 'visits', window_column: 'day') }}"
DAILY_SINK = "{{ source('lake', 'daily', window_column: 'day') }}"
FOUR_DAYS = days("2026-01-01", "2026-01-04")
POSITIVE = {"expression": {"name": "positive", "sql": "n > 0", "blocking": True}}


def visits(*rows):
    return {"data/visits.csv": "day,n\n" + "".join(f"2026-01-0{day},{n}\n" for day, n in rows)}


@pytest.fixture(params=["on", "off"])
def project(make, request):
    return make(
        settings(store=request.param)
        | sidecar("daily", partitions=DAILY, checks=[POSITIVE])
        | visits((1, 11), (1, 12), (2, 21), (3, 31)),
        daily=into("daily", VISITS, window_column="day"),
    )


def verdicts(result):
    found = result.get_asset_check_evaluations()
    return {each.partition: each.passed for each in found if each.check_name == "positive"}


def test_each_day_of_a_range_has_its_own_count_preview_and_check(project):
    result = materialize(load_definitions(project.root), tags=FOUR_DAYS)
    for asset in ("raw/visits", "daily", "lake/daily"):
        shown = by_partition(result, asset).values()
        assert [each["dagster/partition_row_count"] for each in shown] == [2, 1, 1, 0]
        assert ["21" in each.get("preview", "") for each in shown] == [False, True, False, False]
    assert list(verdicts(result).values()) == [True] * 4
    targets = {each.target_materialization_data for each in result.get_asset_check_evaluations()}
    assert len(targets) == 4


def test_a_bad_day_fails_alone_and_is_named(project, instance):
    project.write(visits((1, 11), (2, -1), (3, 31)))
    defs = load_definitions(project.root)
    result = materialize(defs, tags=days("2026-01-01", "2026-01-03"), instance=instance)
    assert verdicts(result) == {"2026-01-01": True, "2026-01-02": False, "2026-01-03": True}
    assert "check daily:positive failed in 2026-01-02." in failure(result)
    definition = specs(defs)["lake/daily"].partitions_def
    statuses = instance.get_status_by_partition(
        key("lake/daily"), list(verdicts(result)), definition
    )
    assert [each.name for each in statuses.values()] == ["MATERIALIZED", "FAILED", "MATERIALIZED"]
    printed = project.pz("run", "--partition", "2026-01-01..2026-01-03").output
    assert "failed in 1 of 3 windows: 2026-01-02" in printed


def test_a_check_with_no_partition_is_run_for_the_last_that_was_materialized(project, instance):
    defs = load_definitions(project.root)
    project.write(visits((2, -1)))
    materialize(defs, ["daily"], partition_key="2026-01-02", instance=instance)
    result = materialize(defs, dg.AssetSelection.all_asset_checks(), instance=instance)
    assert verdicts(result) == {"2026-01-02": False}


@pytest.fixture
def mixed(storing):
    """A daily and a monthly mart share a dimension, and the monthly one reads the daily sink."""
    orders = f"(select count(*) from ({ref('dimension')})) as orders"
    month = f"select {{{{ partition_start.date }}}} as day, sum(n) as n, {orders} from {DAILY_SINK}"
    return storing.write(
        sidecar("daily", partitions=DAILY | {"start": "2026-01-02"})
        | sidecar("monthly", partitions=MONTHLY)
        | visits((2, 21), (3, 31), (4, 41)),
        dimension=READ_ORDERS,
        daily=into("daily", f"select *, {orders} {VISITS}", window_column="day", format="parquet"),
        monthly=into("monthly", month, window_column="day"),
    )


def test_a_month_reads_the_days_that_it_spans(mixed, instance):
    defs = load_definitions(mixed.root)
    asked = defs.resolve_asset_graph().get_parents_partitions(
        key("lake/daily/loaded"), "2026-01-01"
    )
    assert len(asked.parent_partitions) == 30
    assert not asked.required_but_nonexistent_parents_partitions

    daily = dg.AssetSelection.assets(key("lake/daily")).upstream()
    assert materialize(
        defs, daily, tags=days("2026-01-02", "2026-01-03"), instance=instance
    ).success
    monthly = ["lake/daily/loaded", "monthly", "lake/monthly"]
    result = materialize(defs, monthly, partition_key="2026-01-01", instance=instance)
    assert mixed.output("monthly/*.csv", "n, orders") == [(52, 3)]
    assert "lake/daily has no materialization for 2026-01-04, 2026-01-05" in logged(
        instance, result
    )

    materialize(defs, daily, partition_key="2026-01-04", instance=instance)
    materialize(defs, ["lake/monthly"], partition_key="2026-01-01", instance=instance)
    assert mixed.output("monthly/*.csv", "n") == [(93,)]


def test_the_command_line_runs_both_in_one_go(mixed):
    mixed.write(
        sidecar("monthly", partitions=MONTHLY), ever=f"select count(*) from ({ref('dimension')})"
    )
    mixed.write(sidecar("daily", partitions=DAILY)).run(partition="2026-01-01..2026-01-03")
    assert mixed.output("monthly/*.csv", "n, orders") == [(52, 3)]


def test_a_pipeline_with_no_partitions_follows_a_daily_sink_in_one_run(project):
    project.write(ever=into("ever", "select sum(n) from {{ source('lake', 'daily') }}"))
    defs = load_definitions(project.root)
    for day in ("2026-01-01", "2026-01-02"):
        assert "lake/ever" in materialized(materialize(defs, partition_key=day))
    assert project.output("ever/*.csv") == [(44,)]


def test_a_sensor_gives_each_partitioning_a_run_in_turn(mixed):
    mixed.configure(sensors=[{"name": "files"}])
    with Daemon(mixed) as daemon:
        first = daemon.settle()
        assert key("lake/daily") in first.asset_selection
        assert daemon.launch(first).success
        second = daemon.tick()
        assert {each.path[-1] for each in second.asset_selection} == {"loaded", "monthly"}
        assert second.partition_key.endswith("-01")
        assert daemon.launch(second).success
        assert daemon.tick() is None


REFUSED = {
    "ref": (
        {"pipelines/monthly.sql": ref("daily")},
        "pipelines/configs/monthly.yml",
        "read the sink",
    ),
    "source": (
        {"pipelines/monthly.sql": VISITS},
        "pipelines/daily.sql",
        "leave out window_column",
    ),
    "zone": (
        sidecar("monthly", partitions=MONTHLY | {"timezone": "Asia/Tokyo"}),
        "pipelines/monthly.sql",
        "one timezone",
    ),
    "schedule": (settings(schedules=[{"name": "s", "cron": "@daily"}]), "project.yml", "`select`"),
}


@pytest.mark.parametrize(("files", "file", "hint"), REFUSED.values(), ids=list(REFUSED))
def test_what_cannot_be_mixed_is_refused(mixed, files, file, hint):
    problem = mixed.write(files).problem()
    assert (place(problem)[:2], hint in problem.hint) == (("PZ0260", file), True)
