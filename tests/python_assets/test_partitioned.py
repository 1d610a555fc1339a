"""Each reader of a partitioned asset is given the partitions of its own window."""

from datetime import date

import dagster as dg
import pyarrow as pa
import pytest

from support.dagster_runs import by_partition, days, failure
from support.projects import into, ref, sidecar
from support.python_assets import DAILY, SCORES, returning, taking

DAYS = dg.DailyPartitionsDefinition("2026-01-01")
JANUARY = days("2026-01-01", "2026-01-31")
IN_ONE_RUN = {"partitions_def": DAYS, "metadata": {"window_column": "day"}}
TOTAL = f"select {{{{ partition_start.date }}}} as day, sum(score) as total from {SCORES}"


def day_of_month(context):
    found = list(map(date.fromisoformat, context.partition_keys))
    return pa.table({"day": found, "score": [each.day for each in found]})


def by_window(project, name, every):
    partitions = DAILY | {"every": every}
    project.write(
        sidecar(name, partitions=partitions), **{name: into(name, TOTAL, window_column="day")}
    )


@pytest.fixture
def daily(project):
    project.write(
        {"data/visits.csv": "day,score\n2026-01-01,1\n2026-01-01,2\n2026-01-03,4\n"}
        | sidecar("features", partitions=DAILY),
        features="from {{ source('raw', 'visits', window_column: 'day') }}",
    )
    by_window(project, "mart", "day")
    return project


def test_a_range_passes_through_python_and_each_day_keeps_its_own_rows(daily):
    @dg.asset(io_manager_key="pz_io", **IN_ONE_RUN)
    def scores(features: pa.Table) -> pa.Table:
        return features

    result = daily.materialize(scores, tags=days("2026-01-01", "2026-01-03"))
    counts = [each["dagster/row_count"] for each in by_partition(result, "scores").values()]
    assert counts == [2, 0, 1]
    assert [total for _, total in daily.output("mart/*.csv", "day, total::int")] == [3, None, 4]
    daily.write({"data/visits.csv": "day,score\n2026-01-01,9\n"})
    assert daily.materialize(scores, partition_key="2026-01-01").success
    assert daily.query("select score from src_py__scores order by day") == [(9,), (4,)]


def test_a_day_a_month_and_the_whole_read_it_side_by_side(project):
    by_window(project, "by_day", "day")
    by_window(project, "by_month", "month")
    joined = f"select sum(score) as own, any_value(total) as of_all from {SCORES}, ({ref('mart')})"
    project.write(sidecar("joined", partitions=DAILY), joined=joined)
    asset = returning(day_of_month, **IN_ONE_RUN)
    assert project.materialize(
        asset, selection=["scores"], tags=days("2026-01-01", "2026-02-02")
    ).success
    project.run(partition="2026-01-01")
    assert project.output("by_day/*.csv", "total") == [(1,)]
    assert project.output("by_month/*.csv", "total") == [(496,)]
    assert (project.total(), project.query("from joined")) == (499, [(1, 499)])


def test_an_asset_with_no_partitions_is_the_same_in_every_window(daily):
    daily.materialize(returning(pa.table({"score": [1, 2]})), selection=["scores"])
    outcome = daily.run("mart", partition="2026-01-01..2026-01-02")
    assert (daily.output("mart/*.csv", "total"), outcome["src_py__scores"].rows) == (
        [(3,), (3,)],
        2,
    )


def test_missing_partitions_are_named_unless_they_are_allowed(project):
    asset = returning(day_of_month, partitions_def=DAYS)
    for day in ("2026-01-01", "2026-01-03"):
        project.materialize(asset, selection=["scores"], partition_key=day)
    assert (
        "no stored result for 2026-01-02 00:00 up to 2026-01-03" in project.attempt().error.message
    )
    project.write(
        mart=into(
            "mart",
            "select sum(score) from {{ source('py', 'scores', allow_missing_partitions: true) }}",
        )
    )
    project.run()
    assert project.total() == 4

    months = {"name": "scores", "partitions_def": dg.MonthlyPartitionsDefinition("2026-01-01")}
    how = {"selection": ["taker"], "partition_key": "2026-01-01"}
    taker, given = taking(**months)
    assert "no stored result for 2026-01-02, 2026-01-04" in failure(
        project.materialize(asset, taker, **how)
    )
    taker, given = taking(**months, metadata={"allow_missing_partitions": True})
    assert project.materialize(asset, taker, **how).success
    assert given[0]["score"].to_pylist() == [1, 3]


def test_a_missing_window_of_a_pipeline_is_named(daily):
    daily.run("+features", partition="2026-01-01")
    taker, _ = taking(partitions_def=DAYS)
    result = daily.materialize(taker, selection=["taker"], tags=days("2026-01-01", "2026-01-02"))
    assert "features has no stored result for 2026-01-02" in failure(result)


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (day_of_month, {"partitions_def": DAYS}, '"window_column"'),
        (pa.table({"day": [date(2026, 2, 1)]}), IN_ONE_RUN, "PZ0523"),
    ],
)
def test_rows_that_cannot_be_given_to_a_partition_are_refused(project, value, options, words):
    assert words in failure(
        project.materialize(returning(value, **options), selection=["scores"], tags=JANUARY)
    )


def test_partitions_of_two_types_are_never_rounded_to_one(project):
    for day, score in {"2026-01-01": 2**53 + 1, "2026-01-02": 0.5, "2026-01-03": None}.items():
        asset = returning(pa.table({"score": [score]}), partitions_def=DAYS)
        project.materialize(asset, selection=["scores"], partition_key=day)
    assert (
        "'score' is BIGINT in one partition of scores, and DOUBLE"
        in project.attempt().error.message
    )
    declared = "{{ source('py', 'scores', columns: {'score': 'decimal(20,1)'}) }}"
    project.write(mart=f"select sum(score)::varchar from {declared}")
    project.run()
    assert project.query("from mart") == [("9007199254740993.5",)]


def test_other_partitions_replace_the_old_ones(project):
    project.materialize(returning(day_of_month, **IN_ONE_RUN), selection=["scores"], tags=JANUARY)
    for keys in (["nl", "b/e"], ["b/e"]):
        asset = returning(
            pa.table({"score": [1]}), partitions_def=dg.StaticPartitionsDefinition(keys)
        )
        for key in keys:
            project.materialize(asset, selection=["scores"], partition_key=key)
        project.run()
        assert project.total() == len(keys)
    assert len(project.stored("index")) < 10


def test_a_partition_that_another_machine_has_replaced_is_not_read(project, instance, monkeypatch):
    asset = returning(day_of_month, partitions_def=DAYS)
    how = {"selection": ["scores"], "instance": instance}
    project.materialize(asset, partition_key="2026-01-01", **how)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("PZ_WORK_DIR", str(project.root / "other"))
        mended = returning(pa.table({"score": [9]}), partitions_def=DAYS)
        project.materialize(mended, partition_key="2026-01-01", **how)
    project.materialize(asset, partition_key="2026-01-02", **how)
    result = project.materialize(asset, selection=["mart"], instance=instance)
    assert "scores has been materialized for 2026-01-01 since" in failure(result)


def test_an_asset_can_read_its_own_day_before(project):
    yesterday = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)

    @dg.asset(
        io_manager_key="pz_io",
        partitions_def=DAYS,
        ins={"before": dg.AssetIn("scores", partition_mapping=yesterday)},
    )
    def scores(before: pa.Table | None) -> pa.Table:
        return pa.table({"score": [before["score"][0].as_py() * 10 if before else 1]})

    for day in ("2026-01-01", "2026-01-02"):
        assert project.materialize(scores, selection=["scores"], partition_key=day).success
    project.run()
    assert project.total() == 11


def test_a_window_with_no_partition_has_no_rows_if_that_is_allowed(project):
    asset = returning(day_of_month, partitions_def=DAYS)
    project.materialize(asset, selection=["scores"], partition_key="2026-01-01")
    read = "{{ source('py', 'scores', allow_missing_partitions: true) }}"
    project.write(sidecar("mart", partitions=DAILY), mart=f"select count(score) from {read}")
    project.run("mart", partition="2026-01-02")
    assert project.query("from mart") == [(0,)]
