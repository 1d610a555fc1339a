"""The SQLite driver, which by itself guesses a column's type from its first rows."""

import pytest

from support.adbc import OnFile, fingerprint, get_each, put_each
from support.projects import sidecar

ROWS = "with recursive r(i) as (select 1 union all select i + 1 from r where i < 1500)"


@pytest.fixture
def trial(tmp_path):
    return OnFile(tmp_path, "sqlite")


def test_each_value_is_read_as_it_is_stored_and_a_failed_read_never_ends_short(trial):
    trial.sql(
        "create table t (long, mixed, late text, bytes blob, day date, price decimal(6,2))",
        f"{ROWS} insert into t (long) select 0.5 from r",
        "insert into t values (9007199254740993, 0.1 + 0.2, '', x'', '2024-02-29', 1.5)",
        "insert into t values (1, 'a', 'é', x'00ff', null, null)",
        f"create view broken as {ROWS} select iif(i < 1400, 1, json('{{' || i)) as n from r",
    )
    found = get_each(
        trial,
        table=f"from {trial.source()} where late is not null",
        query=f"select typeof(day) from {trial.source('q', query='select day from t limit 1;')}",
        broken=f"from {trial.source('broken')}",
    )
    assert found["table"] == [
        ("1.0", "a", "é", "\\x00\\xFF", None, None),
        ("9007199254740993.0", "0.30000000000000004", "", "", "2024-02-29", "1.50"),
    ]
    assert (found["query"], found["broken"].code) == ([("DATE",)], "PZ0313")
    before = fingerprint(trial)
    trial.sql("update t set long = 9007199254740992 where late = ''")
    assert fingerprint(trial) != before


def test_what_sqlite_would_change_is_refused_and_the_rest_arrives(trial):
    trial.sql(
        "create table codes (v numeric)",
        "create table money (v decimal(22,2))",
        "create table untyped (v)",
        "insert into codes values (1)",
    )
    new = "9007199254740993 as n, 98765432109876543.21 as d, ''::blob as b, true as f, '' as s"
    results = put_each(
        trial,
        "replace",
        codes="select '007' as v",
        money="select 98765432109876543.21 as v",
        untyped="select 7.50 as v",
        new=f"select {new}",
    )
    assert [each.error and each.error.code for each in results.values()] == [
        *("PZ0332", "PZ0332", None, None)
    ]
    assert results["codes"].error.message.endswith("its numeric in codes, which would store '7'")
    assert trial.sql("select * from codes, untyped, new") == [
        (1, 7.5, 9007199254740993, "98765432109876543.21", b"", 1, "")
    ]


def test_a_window_holds_its_times_in_any_spelling_and_no_others(trial):
    inside = ["2026-01-02", "2026-01-02T23:59:59.9999Z", "2026-01-03 01:00:00.5+02"]
    inside += ["2026-01-03T01:00:00.25+0530", "2026-01-01 24:00:00"]
    outside = ["2026-01-01 23:59:59.999999", "2026-01-02T01:00+02:00", "2026-01-03"]
    rows = ", ".join(f"('{time}')" for time in (*inside, *outside))
    trial.sql("create table t (ts timestamptz)", f"insert into t values {rows}")
    trial.sql("create table s (ts timestamptz)", "insert into s select * from t")
    trial.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    trial.sink(f"from {trial.source('s', window_column='ts')}", "replace", window_column="ts")
    assert trial.run(partition="2026-01-02")["it.t"].rows == len(inside)
    written = ["02 00:00:00", "02 23:59:59.9999", "02 23:00:00.5", "02 19:30:00.25", "02 00:00:00"]
    expected = [*outside, *(f"2026-01-{time}+00:00" for time in written)]
    assert trial.sql("select ts from t") == [(time,) for time in expected]


@pytest.mark.parametrize("connector", ["adbc", "sqlite"])
def test_a_replace_warns_of_old_rows_whose_window_cannot_be_told(trial, connector):
    if connector == "sqlite":
        trial.place.connection = {"connector": "sqlite", "path": "tables.db"}
        trial.connect()
    trial.sql(
        "create table t (ts timestamptz)",
        "insert into t values (null), (''), ('infinity'), ('2026-01-02 10:00:00 UTC')",
    )
    trial.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    trial.sink("select {{ partition_start }} as ts", "replace", window_column="ts")
    [warning] = trial.run(partition="2026-01-02")["it.t"].warnings
    assert "1 row whose 'ts' is no ISO time, such as '2026-01-02 10:00:00 UTC'" in warning.message


def test_a_query_that_differs_each_time_gives_only_values_that_it_had(trial):
    # SQLite stores a whole price as an integer, so each sample has one class of value or the other.
    trial.sql("create table t (price numeric)", "insert into t values (1), (0.1 + 0.2)")
    prices = [f"(select price from t order by random() limit 1) as p{n}" for n in range(100)]
    coin = f"{ROWS} select iif(random() % 2, 1.25, null) as v from r"
    found = get_each(
        trial,
        sample=f"from {trial.source('a', query='select ' + ', '.join(prices))}",
        coin=f"select distinct v from {trial.source('b', query=coin)}",
    )
    assert set(found["sample"][0]) == {"1", "0.30000000000000004"}
    assert found["coin"] == [("1.25",), (None,)]
