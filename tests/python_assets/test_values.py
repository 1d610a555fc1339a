"""A value passes between SQL and Python exactly, or is refused."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import dagster as dg
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import failure
from support.projects import into
from support.python_assets import SCORES, returning
from support.stores import LARGE

KINDS = [pa.Table, pa.RecordBatchReader, pd.DataFrame, pl.DataFrame, pl.LazyFrame]
EDGES = r"""
    select 9007199254740993 as whole, 12345678901234567890.123456789 as exact, 'nan'::double as nan,
        0.1::float as small, 'é😀' as "Te xt", '\xFF'::blob as bytes, date '0001-01-01' as day,
        timestamp_ns '2026-01-01 00:00:00.000000001' as nanos,
        timestamptz '2026-03-29 01:30:00.000001+02' as moment,
        [1, null] as list, {'a': 1.50, 'b': 'x'} as struct, map {'k': 1} as map,
        18446744073709551615::ubigint as unsigned, 10::hugeint * 9223372036854775807 as huge
    union all by name select '' as "Te xt", []::int[] as list
"""
ONLY_DUCKDB = """
    select 170141183460469231731687303715884105727 as huge, '12:00:00+05:30'::timetz as zoned,
        '0101'::bit as bits, 'infinity'::date as never, interval 3000000 hours as long,
        'a'::enum('b', 'a') as choice, '{"a": 1.10}'::json as document, null as untyped
"""


def echoing(kind):
    @dg.asset(io_manager_key="pz_io")
    def scores(features: kind):
        return features

    return scores


def as_text(project, relation):
    return project.query(f"select columns(*)::varchar from {relation}")


@pytest.mark.parametrize("kind", [*KINDS, duckdb.DuckDBPyRelation])
def test_every_value_comes_back_as_it_went(project, kind):
    project.write(features=EDGES, mart=f"from {SCORES}")
    assert project.materialize(echoing(kind)).success
    assert as_text(project, "mart") == as_text(project, "features")


def test_a_relation_keeps_duckdbs_own_types(project):
    project.write(features=ONLY_DUCKDB, mart=f"from {SCORES}")
    assert project.materialize(echoing(duckdb.DuckDBPyRelation)).success
    assert as_text(project, "mart") == as_text(project, "features")
    assert project.query("describe mart") == project.query("describe features")


@pytest.mark.parametrize("kind", [pa.RecordBatchReader, duckdb.DuckDBPyRelation])
def test_a_large_table_keeps_its_order(project, kind):
    project.configure(engine={"duckdb": {"threads": 1}})
    placed = f"select id, row_number() over () - 1 as place from {SCORES}"
    misplaced = f"select count(*), count(*) filter (id <> place) from ({placed})"
    project.write(features=LARGE, mart=into("mart", misplaced))
    assert project.materialize(echoing(kind)).success
    assert project.output("mart/*.csv") == [(150_000, 0)]


LACKING = {
    "timetz": ("'12:00:00+05:30'::timetz", pa.Table),
    "bits": ("{'a': ['01'::bit]}", pd.DataFrame),
    "huge": ("-170141183460469231731687303715884105727 - 1", pa.Table),
    "huge_list": ("[1::hugeint]", pa.Table),
    "never": ("'infinity'::timestamp", pd.DataFrame),
    "never_within": ("{'until': ['-infinity'::date]}", pa.RecordBatchReader),
    "midnight": ("time '24:00:00'", pl.DataFrame),
    "long": ("interval 3000000 hours", pa.Table),
    "months": ("interval 1 month", pl.DataFrame),
}


def test_what_a_library_would_change_is_not_loaded(project):
    project.write(
        mart="select 1", **{name: f"select {sql} as x" for name, (sql, _) in LACKING.items()}
    )
    project.write(words="select {'a': 'to infinity', 'b': date '2026-01-01'} as x").run()
    defs = load_definitions(project.root)
    for name, (_, kind) in LACKING.items():
        with pytest.raises(dg.Failure, match=f"PZ0332: 'x' of {name} "):
            defs.load_asset_value(name, python_type=kind)
    assert defs.load_asset_value("words").num_rows == 1
    with pytest.raises(dg.Failure, match=r"cannot be loaded as dict\n.*pyarrow.Table"):
        defs.load_asset_value("words", python_type=dict)


def column(values, type_=None):
    return pa.table({"x": pa.array(values, type_)})


def broken_stream():
    def batches():
        yield pa.record_batch({"x": [1]})
        raise ValueError("the API is down")

    return pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())


NOON = datetime(2026, 1, 1, 12)  # noqa: DTZ001
REFUSED = {
    "nanoseconds": (column([{"a": [1]}], pa.struct({"a": pa.list_(pa.duration("ns"))})), "PZ0332"),
    "interval": (column([pa.MonthDayNano([1, 1, 1])]), "PZ0332"),
    "digits": (column([Decimal(10**40)], pa.decimal256(50, 0)), "PZ0332"),
    "twins": (pa.table({"a": [1], "A": [2]}), "two columns named 'A'"),
    "dates": (pd.DataFrame({"x": [date(2026, 1, 1), NOON]}), "mixes date and datetime"),
    "zones": (pd.DataFrame({"x": [NOON, NOON.replace(tzinfo=UTC)]}), "PZ0332"),
    "rounded": (pd.DataFrame({"x": pd.Series([2**53 + 1, 0.5], dtype=object)}), "PZ0332"),
    "overflow": (pd.DataFrame({"x": [2**70]}), "PZ0332"),
    "surrogate": (pd.DataFrame({"x": ["\ud800"]}, dtype=object), "PZ0332"),
    "period": (pd.DataFrame({"x": pd.period_range("2026-01", periods=1, freq="M")}), "PZ0332"),
    "dates_within": (pd.DataFrame({"x": [{"a": [date(2026, 1, 1), NOON]}]}), "mixes date and"),
    "zoned_time": (pd.DataFrame({"x": [time(12, tzinfo=UTC)]}), "time with a zone"),
    "polars_within": (pl.DataFrame({"x": [[1]]}, {"x": pl.List(pl.Duration("ns"))}), "PZ0332"),
    "index": (pd.DataFrame({"x": [1]}, index=["ann"]), "index with no name"),
    "empty": (pd.DataFrame(), "no columns"),
    "objects": (pl.DataFrame({"x": pl.Series([object()], dtype=pl.Object)}), "PZ0332"),
    "polars_ns": (pl.DataFrame({"x": pl.Series([1], dtype=pl.Duration("ns"))}), "PZ0332"),
    "list": ([{"x": 1}], "list, which is no table"),
    "stream": (lambda _: broken_stream(), "the API is down"),
    "query": (
        lambda _: duckdb.connect().sql(
            "select if(range < 300000, 1, error('late')) x from range(400000)"
        ),
        "late",
    ),
}
KEPT = {
    "index": (pd.DataFrame({"x": [1.5]}, index=pd.Index(["ann"], name="who")), [("ann", "1.5")]),
    "filtered": (pd.DataFrame({0: [1, 2, float("nan")]}).iloc[[2, 0]], [(None,), ("1.0",)]),
    "no_rows": (pd.DataFrame({"x": []}, dtype=object), []),
    "category": (pd.DataFrame({"x": pd.Categorical(["a", None])}), [("a",), (None,)]),
    "untyped": (pl.DataFrame({"x": [None], "y": [[None]]}), [(None, "[NULL]")]),
    "duration": (column([timedelta(microseconds=1)], pa.duration("ns")), [("00:00:00.000001",)]),
    "wide_decimal": (column([Decimal("1.50")], pa.decimal256(50, 2)), [("1.50",)]),
    "half": (column([1.5], pa.float32()).cast(pa.schema({"x": pa.float16()})), [("1.5",)]),
    "once": (lambda _: duckdb.from_arrow(column([7]).to_reader()), [("7",)]),
}


def named(cases):
    def asset(name, value):
        return dg.asset(name=name, io_manager_key="pz_io")(
            lambda: value(None) if callable(value) else value
        )

    return [asset(name, value) for name, (value, _) in cases.items()]


def test_what_duckdb_would_change_is_not_stored(project):
    result = project.materialize(*named(REFUSED), selection=list(REFUSED))
    said = {
        e.step_key: e.step_failure_data.error.to_string() for e in result.get_step_failure_events()
    }
    assert [name for name, (_, words) in REFUSED.items() if words not in said.get(name, "")] == []
    assert project.stored("index") == []


def test_ordinary_tables_are_stored(project):
    project.write(
        mart="select 1", **{f"of_{name}": f"from {{{{ source('py', '{name}') }}}}" for name in KEPT}
    )
    assert project.materialize(*named(KEPT)).success
    assert {name: as_text(project, f"of_{name}") for name in KEPT} == {
        n: rows for n, (_, rows) in KEPT.items()
    }


def test_a_refused_table_leaves_the_last_one(project):
    project.materialize(returning(pa.table({"score": [2]})))
    assert "the API is down" in failure(project.materialize(returning(lambda _: broken_stream())))
    assert project.query("from src_py__scores") == [(2,)]


def test_one_stream_cannot_be_two_assets(project):
    outs = {name: dg.AssetOut(io_manager_key="pz_io") for name in ("scores", "again")}

    @dg.multi_asset(outs=outs)
    def both(features: pa.RecordBatchReader):
        return features, features

    assert "stored as another asset already" in failure(project.materialize(both))


WITHOUT_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "numpy"]))
import dagster as dg, duckdb, polars
from pz_dagster import load_definitions

@dg.asset(io_manager_key="pz_io")
def half(features: duckdb.DuckDBPyRelation):
    return features.project("amount // 2 as score")

@dg.asset(io_manager_key="pz_io")
def scores(half: polars.DataFrame):
    return half

defs = load_definitions(".")
dg.materialize([*defs.assets, half, scores], resources=defs.resources)
"""


@pytest.mark.server
def test_duckdb_and_polars_need_no_pyarrow(project):
    subprocess.run([sys.executable, "-c", WITHOUT_LIBRARIES], cwd=project.root, check=True)
    assert project.total() == 30
