"""What every database but Postgres and SQLite gets. DuckDB's driver plays each part."""

from decimal import Decimal

import pyarrow as pa
import pytest

from support.adbc import Disguise, OnFile, from_bigquery, get_each, put_each
from support.projects import sidecar

OLD = ("create table t (id int primary key, note text)", "insert into t values (1, 'old')")
NEW = "select range as id, 'new' as note from range(2, 4)"
TABLES = "select table_name from duckdb_tables() order by 1"


@pytest.fixture
def trial(tmp_path):
    return OnFile(tmp_path, "duckdb")


def test_duckdb_keeps_its_own_types_and_two_writes_at_once(trial):
    odd = (
        "select 170141183460469231731687303715884105727::hugeint as h, '1:00:00+02'::timetz as z, "
        "[{'a': interval 1 day}] as l, '101'::bit as b, 'infinity'::date as \"it's \"\"d\"\"\""
    )
    results = put_each(trial, a=odd, b="select 1 as n")
    assert [each.error for each in results.values()] == [None, None]
    texts = "select columns(*)::varchar from"
    assert get_each(trial, r=f"from {trial.source('a')}")["r"] == trial.sql(f"{texts} ({odd})")
    assert trial.sql("select table_name from _pz_deliveries order by 1") == [("a",), ("b",)]


@pytest.mark.parametrize(
    "value",
    [
        "union_value(b := null)::union(a interval, b int)",
        "{'u': union_value(b := 1)}",
        "[1::variant]",
    ],
)
def test_a_column_of_several_types_is_refused_since_its_nulls_would_change(trial, value):
    trial.sql("create table makes_the_file as select 1")
    source = trial.source(query=f"select {value} as v union all select null")
    error = trial.write(r=f"from {source}").attempt().error
    assert (error.code, "the column 'v'" in error.message) == ("PZ0332", True)


def test_duckdb_changes_no_value_on_the_way_through_arrow_or_text(trial):
    spans = "select interval '-14 months 3 days -1 us' as a, [{'s': interval 3000000 hours}] as b"
    trial.sql(f"create table spans as {spans}")
    trial.sql("create table longest as select to_microseconds(9223372036854775807) as v")
    found = get_each(trial, **{name: f"from {trial.source(name)}" for name in ("spans", "longest")})
    assert found["spans"] == trial.sql("select columns(*)::varchar from spans")
    assert found["longest"] == trial.sql("select v::varchar from longest")

    results = put_each(
        trial,
        tagged="select {'u': union_value(n := 1)} as v union all select null",
        variant="select (interval 1 day)::variant as v",
        midnight="select time '24:00:00' as v",
    )
    for result in results.values():
        assert result.error.code == "PZ0332"
        assert "the column 'v'" in result.error.message


def test_arrow_is_staged_exactly_and_whole_or_is_refused(trial, monkeypatch):
    opaque = pa.opaque(pa.binary(), "point", "Snowflake")
    cases = {
        "long": (pa.array([Decimal("1.5")], pa.decimal256(76, 38)), [("1.500000000",)]),
        "micros": (
            pa.array([1000], pa.timestamp("ns", "UTC")),
            [("1970-01-01 00:00:00.000001+00",)],
        ),
        "nanos": (pa.array([1001], pa.timestamp("ns", "UTC")), "PZ0332"),
        "spans": (pa.array([[1001]], pa.list_(pa.duration("ns"))), "PZ0332"),
        "opaque": (pa.ExtensionArray.from_storage(opaque, pa.array([b"1"])), "PZ0332"),
        "short": (pa.array([1]), "PZ0310"),
    }
    trial.sql("select 1")
    driver = Disguise(monkeypatch, "Snowflake")
    driver.tables = {f'"{name.upper()}"': pa.table({"V": v}) for name, (v, _) in cases.items()}
    driver.announced = {'"SHORT"': 2}
    trial.connect(options={"adbc.snowflake.sql.client_option.max_timestamp_precision": "any"})
    found = get_each(trial, **{name: f"from {trial.source(name)}" for name in cases})
    assert {name: getattr(each, "code", each) for name, each in found.items()} == {
        name: expected for name, (_, expected) in cases.items()
    }


def test_a_driver_that_changes_or_loses_rows_is_found_out(trial, monkeypatch):
    trial.sql(*OLD)
    driver = Disguise(monkeypatch, "Unheard")
    driver.ingest = lambda rows: rows.set_column(2, "c2", pa.array(["new", "ne"]))
    bent = trial.refused(NEW, "replace")
    assert (bent.code, bent.message) == (
        "PZ0332",
        "'new' in the column 'note' does not fit its VARCHAR in t, which would store 'ne'",
    )
    driver.ingest = lambda rows: rows.take([0, 0])
    assert "given 2 rows for t, and stored 1 of them" in trial.refused(NEW, "replace").message
    assert (trial.sql("from t"), trial.sql(TABLES)) == ([(1, "old")], [("t",)])


def test_with_no_transactions_it_warns_and_a_failed_replace_puts_the_rows_back(trial, monkeypatch):
    trial.sql(*OLD)
    driver = Disguise(monkeypatch, "Unheard")
    driver.has_transactions = False
    assert "Constraint" in trial.refused(f"{NEW} union all {NEW}", "replace").message
    assert (trial.sql("from t"), trial.sql(TABLES)) == ([(1, "old")], [("t",)])
    [warning] = trial.put(NEW, "replace").warnings
    assert "has no transactions" in warning.message
    with driver.failing_at("INSERT"):
        error = trial.refused("select 9 as id, 'x' as note", "replace")
    [copy] = [name for (name,) in trial.sql(TABLES) if name.endswith("_old")]
    assert f'take them from "{copy}"' in error.hint
    assert trial.sql(f"select id from {copy} order by 1") == [(2,), (3,)]


def test_bigquery_gets_its_own_sql_and_no_definition_within_a_transaction(trial, monkeypatch):
    trial.sql("create table prices (price decimal(10,2))", "create schema mart")
    driver = Disguise(monkeypatch, "BigQuery")
    driver.rewrite = from_bigquery
    assert trial.refused("select 1.239 as price", "replace", "prices").code == "PZ0332"

    driver.statements.clear()
    trial.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    query = "select {{ partition_start }}::timestamp + interval 1 hour as ts"
    trial.sink(query, "replace", "tables.mart.t", window_column="ts").run(partition="2026-01-02")
    table = "`tables`.`mart`.`t`"
    assert f"CREATE TABLE IF NOT EXISTS {table} (`ts` DATETIME)" in driver.statements
    delete, insert, drop = driver.statements[driver.statements.index("BEGIN") + 1 :][:3]
    assert delete == (
        f"DELETE FROM {table} WHERE (`ts` >= DATETIME '2026-01-02 00:00:00' "
        "AND `ts` < DATETIME '2026-01-03 00:00:00')"
    )
    assert insert.startswith(f"INSERT INTO {table}")
    assert drop.startswith("DROP TABLE `tables`.`mart`.`_pz_load_")
    assert trial.sql("select ts::varchar from mart.t") == [("2026-01-02 01:00:00",)]
