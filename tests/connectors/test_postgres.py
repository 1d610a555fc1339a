import pytest

from pz_core.operations import fingerprint_sources
from support.increments import merging
from support.places import Trial
from support.processes import wait_until

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

TWINS = {
    "numeric": ["98765432109876543.21", "-0.000000000000000001"],
    "numeric(60,2)": ["1" * 50 + ".25"],
    "int[]": ["{}", "{5,NULL}"],
    "text[]": ['{"a,b","NULL",NULL,"q\\"\\\\"," "}'],
    "timestamptz[]": ['{"2024-01-01 12:00+02"}'],
    "numeric[]": ["{1.50,NaN}"],
    "bytea[]": ['{"\\\\x00ff"}'],
    "uuid": ["8c1f0a52-6a53-4b5e-9a0f-0d5f6f1c2b3a"],
    "jsonb": ['{"a": [1.000000000000000000001, null]}', "null"],
    "jsonb[]": ['{"[1.000000000000000000001]","\\"a\\"",NULL,"null"}', "{}"],
    "interval day": ["3 days"],
    "interval[]": ['{"1 mon 2 days","1.5 s"}'],
    "money[]": ["{1234.5}"],
    "numeric(5,-2)": ["1200"],
    "name": ["x y "],
    "bit(3)": ["101"],
    "tstzrange": ["[2020-01-01,2020-02-01 10:00:00.5)", '["0044-03-15 BC",)'],
    "bytea": ["\\x00ff5c", ""],
    '"Mood"': ["So-So"],
    "timestamptz": ["infinity", "-infinity", "2024-01-01 12:00:00.000001+02", "1800-01-01"],
    "date": ["infinity", "12345-01-02"],
    "interval": ["-1 year 2 mons -3 days +04:05:06.000007", "100000 hours"],
    "real": ["NaN", "3.4028235e38", "0.1"],
    "double precision": ["-Infinity", "5e-324", "0.30000000000000004"],
    "time": ["24:00:00", "01:02:03.000004"],
    "timetz": ["01:02:03+05:30"],
    "money": ["-1234.56"],
    "inet": ["10.0.0.1/8"],
    "int4range": ["[1,5)"],
    "char(3)": ["a"],
    "text": ["", "\\.", "a\r\nb", "\\N", " x "],
}


@pytest.fixture
def trial(postgres_place, tmp_path):
    return Trial(tmp_path / "project", postgres_place)


@pytest.mark.parametrize("native", TWINS)
def test_a_value_reaches_a_twin_table_unchanged(trial, native):
    values = ", ".join(f"($q${value}$q$)" for value in TWINS[native])
    trial.place.sql(
        "create type \"Mood\" as enum ('So-So')",
        f"create table a (v {native}); create table b (like a)",
        f"insert into a values {values}, (null)",
    )
    trial.put(f"from {trial.source('a')}", entity="b")
    differing = "(table a except all table b) union all (table b except all table a)"
    assert trial.place.sql(f"select v::text from ({differing}) d") == []


@pytest.mark.parametrize(
    ("native", "value"),
    [
        ("numeric(8,2)", "NaN"),
        ("int[]", "{{1,2},{3,4}}"),
        ("text[]", "[0:0]={a}"),
        ("jsonb[]", "{{1},{2}}"),
        ("date", "0044-03-15 BC"),
        ("timestamp", "0044-03-15 01:00:00 BC"),
    ],
)
def test_what_duckdb_cannot_hold_is_refused_or_read_as_text(trial, native, value):
    trial.place.sql(f"create table t (v {native}); insert into t values ('{value}')")
    error = trial.write(r=f"from {trial.source()}").attempt().error
    assert (error.code, "'v'" in error.message) == ("PZ0332", True)
    assert trial.get(columns={"v": "varchar"}) == [(value,)]


def test_an_infinite_cursor_is_kept_and_is_no_watermark(trial):
    trial.place.sql(
        "create table t as select 1 as id, 'infinity'::timestamptz as ts "
        "union select 2, '2024-01-01 12:00+02'"
    )
    source = trial.source(sync={"mode": "incremental", "cursor": "ts"})
    sink = trial.write(r=merging("copy", f"from {source}", "it")).run()["it.copy"]
    assert (sink.rows, sink.ranges[0].endswith("to 2024-01-01 10:00:00+00")) == (2, True)


def test_a_nul_character_is_refused_by_column(trial):
    trial.put("select 'kept' as note", "replace")
    assert "'note'" in trial.refused("select 'a' || chr(0) as note", "replace").message
    assert trial.get() == [("kept",)]


def test_a_new_table_has_the_nearest_types_in_a_new_schema_and_its_own_case(trial):
    query = "select 1::hugeint as h, [1] as l, {'a': 1} as s, [[1]] as ll, null as n, 1::utinyint u"
    trial.put(query, entity="My.Table")
    natives = "select format_type(atttypid, atttypmod) from pg_attribute where attnum > 0"
    found = trial.place.sql(
        f"""{natives} and attrelid = '"My"."Table"'::regclass order by attnum"""
    )
    assert [each for (each,) in found] == [
        "numeric(38,0)",
        "integer[]",
        "jsonb",
        "jsonb",
        "text",
        "smallint",
    ]


def test_a_merge_may_give_values_to_an_identity_column(trial):
    trial.place.sql("create table t (id int generated always as identity, n int)")
    trial.put("select 5 as id, 1 as n", "merge", keys="id")
    assert trial.get() == [(5, 1)]


@pytest.mark.parametrize("column", ["id", "ts", "day"])
def test_a_parallel_read_has_each_row_once(trial, column):
    trial.place.sql(
        "create table t as select i as id, timestamp '2024-01-01' + i * interval '1h' as ts, "
        "date '2024-01-01' + i / 100 as day from generate_series(1, 1000) i",
        "insert into t values (null, null, null), (-2147483648, 'infinity', '-infinity')",
    )
    found = trial.get("count(*), count(distinct id)", partition_column=column, partitions=5)
    assert found == [(1002, 1001)]


def test_a_large_table_is_watched_by_its_counters(trial):
    trial.place.sql(
        "create table t as select i, repeat('x', 1000) from generate_series(1, 20000) i"
    )
    graph = trial.write(r=f"from {trial.source()}").compile()

    def fingerprint():
        return fingerprint_sources(graph, [graph.nodes["src_it__t"]])["src_it__t"]

    wait_until(lambda: trial.place.sql("select n_tup_ins from pg_stat_user_tables") == [(20000,)])
    before = fingerprint()
    assert before == fingerprint()
    trial.place.sql("update t set i = i where i = 1")
    wait_until(lambda: fingerprint() != before)


def test_a_source_with_no_columns_is_refused(trial):
    trial.place.sql("create table t ()")
    for source in (trial.source(), trial.source(query="select")):
        error = trial.write(r=f"from {source}").attempt().error
        assert (error.code, "has no columns" in error.message) == ("PZ0313", True)


def test_an_error_in_the_middle_of_a_read_keeps_the_servers_words(trial):
    """This rests on psycopg's undocumented `error_from_result`."""
    query = "select 1 / (5000 - i) as n from generate_series(1, 9999) i"
    error = trial.write(r=f"from {trial.source(query=query)}").attempt().error
    assert (error.code, error.message.endswith("division by zero")) == ("PZ0313", True)


@pytest.mark.parametrize(("rows", "size"), [(3000, 10000), (200_000, 40)])
def test_a_large_write_goes_on_while_the_server_sends_as_much_back(trial, rows, size):
    trial.place.sql(
        "create table t (note text)",
        "create function echo() returns trigger language plpgsql as "
        "$$ begin raise warning '%', new.note; return new; end $$",
        "create trigger echo before insert on t for each row execute function echo()",
    )
    # Not through the proxy, which itself stops reading while it waits to send.
    trial.connect(port=trial.place.port, timeout="60s")
    trial.put(f"select repeat('x', {size}) as note from range({rows})")
    assert trial.place.sql("select count(*) from t") == [(rows,)]


def test_two_columns_whose_names_differ_in_case_each_keep_their_values(trial):
    trial.place.sql('create table t as select 1 as a, 2 as "A"')
    assert trial.get("a, A_2") == [(1, 2)]
