"""`schema_policy: follow`."""

from decimal import Decimal

import pytest

from support.projects import sidecar
from support.tables import DATABASES, EVERY_TABLE, MYSQLS, SERVERS, counts, on, values

OLD = values((1, "a", 10), (2, "b", None), names="id, note, amount")
FOLLOW = {"schema_policy": "follow"}
MERGE = {"keys": "id", **FOLLOW}


def shape(tables):
    return [
        tuple(column)
        for column in tables.write(r=f"from {tables.source()}").run(["r"])["r"].columns
    ]


@on(*EVERY_TABLE)
def test_a_replace_adds_drops_and_retypes(tables):
    tables.put(OLD, "replace")
    node = tables.put("select 7 as id, 5::bigint as note, true as added", "replace", **FOLLOW)
    assert {"dropped from t: amount", "retyped in t: note to BIGINT"} <= set(node.notices)
    assert (tables.rows_of(), node.warnings) == ([(7, 5, True)], ())
    assert shape(tables)[1] == ("note", "BIGINT")


@on(*EVERY_TABLE, "iceberg")
def test_rows_that_stay_keep_their_values_or_nothing_changes(tables):
    tables.put(OLD, "merge", **MERGE)
    for rows in ("2 as id, 'b' as note", "2 as id, 5 as note, 1 as amount"):
        for strategy, options in ("merge", MERGE), ("append", FOLLOW):
            assert tables.refused(f"select {rows}", strategy, **options).code == "PZ0334"
    assert tables.rows_of() == [(1, "a", 10), (2, "b", None)]

    wider = "select 5000000000 as id, 'c' as note, 1.5::decimal(9,2) as amount"
    assert counts(tables.put(wider, "merge", **MERGE)) == (1, 0, 0)
    assert tables.rows_of() == [(1, "a", 10), (2, "b", None), (5 * 10**9, "c", Decimal("1.5"))]
    # Only the row that stays has no amount.
    tables.put(values((1, "a"), (5 * 10**9, "C")), "merge", **MERGE)
    assert tables.rows_of() == [(1, "a"), (2, "b"), (5 * 10**9, "C")]


@on(*EVERY_TABLE)
def test_a_merge_that_deletes_is_free_to_change_every_column(tables):
    tables.put(OLD, "merge", **MERGE)
    tables.put(values((2, 20), (3, 30)), "merge", on_delete="delete", **MERGE)
    assert tables.rows_of() == [(2, 20), (3, 30)]


@on(*EVERY_TABLE)
def test_a_history_gains_and_widens_columns_and_loses_no_value(tables):
    tables.put(OLD, "scd2", **MERGE)
    assert "'amount'" in tables.refused(values((1, "a")), "scd2", **MERGE).message
    wider = "select 1 as id, 'a' as note, '10' as amount, 7 as added"
    assert counts(tables.put(wider, "scd2", **MERGE)) == (0, 1, 1)
    assert tables.rows_of(columns="id, amount, added, valid_to is null") == [
        (1, "10", 7, True),
        (1, "10", None, False),
        (2, None, None, False),
    ]


@on("duckdb", "delta", "iceberg")
def test_nested_fields_follow_too(tables):
    tables.put("select 1 as id, [{'a': 1, 'b': null::int, 'c': 3}] as v", **FOLLOW)
    tables.put("select 2 as id, [{'a': 'x', 'c': 4, 'd': true}] as v", **FOLLOW)
    assert tables.rows_of() == [
        (1, [{"a": "1", "c": 3, "d": None}]),
        (2, [{"a": "x", "c": 4, "d": True}]),
    ]
    assert (
        "'v.c'" in tables.refused("select 3 as id, [{'a': 'y', 'd': true}] as v", **FOLLOW).message
    )


@on(*DATABASES)
def test_views_indexes_and_what_the_table_fills_itself_stay(tables):
    tables.sql(
        "create table t (id int primary key, note varchar(9) /* a, b */ not null, "
        "amount int check (amount <> 0), spare int not null, made int default 7)",
        "create unique index by_note on t (note)",
        "create view named as select id, note from t",
    )
    tables.put("select 1 as id, 'a' as note, 5000000000 as amount", "replace", **FOLLOW)
    assert (tables.rows_of(), tables.rows_of("named")) == ([(1, "a", 5 * 10**9, 7)], [(1, "a")])
    for rows in ("2 as id, 'a' as note, 1::bigint", "2 as id, 'b' as note, 0::bigint"):
        assert tables.refused(f"select {rows} as amount", **FOLLOW).code == "PZ0313"

    error = tables.refused("select 1 as id, 1::bigint as amount", "replace", **FOLLOW)
    assert (error.code, "the view named" in error.message) == ("PZ0334", True)
    assert tables.rows_of("named") == [(1, "a")]


@on(*SERVERS)
def test_grants_stay(tables):
    tables.put(OLD, "replace")
    user = tables.place.connection["database"][:16]
    tables.sql(f"create user {user}", f"grant select on t to {user}")
    tables.put(values((1, 5)), "replace", **FOLLOW)
    grants = (
        f"information_schema.table_privileges where table_name = 't' and grantee like '%{user}%'"
    )
    assert tables.rows_of(grants, "privilege_type") == [("SELECT",)]


@on(*EVERY_TABLE)
def test_a_write_that_fails_leaves_the_old_columns_and_values(tables):
    tables.put(OLD, "replace")
    unfit = {"delta": "'infinity'::date", "postgres": "chr(0)"}.get(tables.system, "'nan'::double")
    if tables.system == "duckdb":
        tables.sql("alter table t alter id set not null")
    rows = f"select nullif(3, {3 if tables.system == 'duckdb' else 0}) as id, {unfit} as note"
    assert tables.refused(rows, "replace", **FOLLOW).code in ("PZ0332", "PZ0313")
    assert tables.rows_of() == [(1, "a", 10), (2, "b", None)]


@on("postgres", "delta", "sqlite")
def test_only_the_rows_outside_a_window_stay(tables):
    tables.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    options = {"window_column": "day", **FOLLOW}
    for day, note in (1, "'7'"), (2, "'n/a'"), (2, "8"):
        tables.sink(
            f"select {{{{ partition_start.date }}}} as day, {note} as note", "replace", **options
        )
        tables.run(partition=f"2026-01-0{day}")
    assert tables.rows_of(columns="note") == [(7,), (8,)]


@on("sqlite", *MYSQLS)
def test_a_conversion_that_the_database_would_bend_is_refused(tables):
    old, new = ("true", "'yes'") if tables.system == "sqlite" else ("1e20::double", "'text'")
    tables.put(f"select {old} as v")
    held = tables.rows_of()
    assert "would change" in tables.refused(f"select {new} as v", **FOLLOW).message
    assert tables.rows_of() == held


@on(*DATABASES)
def test_a_merge_does_not_start_afresh_at_the_cost_of_a_column_that_it_does_not_give(tables):
    tables.sql(
        "create table t (id int primary key, note text, owner varchar(9) default 'nobody')",
        "insert into t values (1, 'n/a', 'ann')",
    )
    assert tables.refused("select 1 as id, 7 as note", "merge", **MERGE).code == "PZ0334"
    assert tables.rows_of() == [(1, "n/a", "ann")]


@on(*DATABASES)
@pytest.mark.parametrize("index", ["unique (id, part)", "primary key (id, part)", None])
def test_a_part_of_a_unique_key_is_not_dropped(tables, index):
    tables.sql(f"create table t (id int, part int, {index or 'other int'})")
    if index is None:
        tables.sql("create unique index both_parts on t (id, part)")
    error = tables.refused("select 1 as id", "replace", **FOLLOW)
    assert (error.code, "unique key" in error.message) == ("PZ0334", True)


@on("duckdb", "sqlite", "postgres", "mysql")
def test_nor_one_within_an_expression(tables):
    tables.sql(
        "create table t (id int, part varchar(9))", "create unique index u on t (id, (lower(part)))"
    )
    assert "unique key" in tables.refused("select 1 as id", "replace", **FOLLOW).message


@on("delta")
def test_both_copies_of_a_key_are_updated_and_stay(tables):
    tables.put(values((1, "a"), (1, "b")), "append")
    tables.put("select 1::bigint as id, 'c' as note", "merge", **MERGE)
    assert tables.rows_of() == [(1, "c")] * 2


@on("delta")
def test_an_empty_list_retypes_nothing(tables):
    tables.put("select [1] as v", "append")
    tables.put("select [] as v", "append", **FOLLOW)
    assert tables.rows_of() == [([1],), ([],)]


@on("mysql")
def test_a_drop_that_fails_after_the_commit_is_a_warning(tables):
    tables.sql("create table t (id int, low int, check (low < id))")
    [warning] = tables.put("select 1 as id", "replace", **FOLLOW).warnings
    assert warning.message.startswith("the rows are written, but")


@on("duckdb", "delta")
def test_keys_are_not_renamed_or_made_one(tables):
    tables.put(values(("7", "a"), ("7.0", "b")), "merge", **MERGE)
    assert tables.refused(values((8, "c")), "merge", **MERGE).code == "PZ0334"
    renamed = tables.refused("select 8 as code, 'c' as note", "merge", keys="code", **FOLLOW)
    assert "lacks the key 'code'" in renamed.message


@on("sqlite")
def test_a_deleted_id_is_not_given_out_again(tables):
    tables.sql(
        "create table t (id integer primary key autoincrement, note text, old int)",
        "insert into t (id) values (1), (5)",
        "delete from t where id = 5",
    )
    tables.put("select 'a' as note", **FOLLOW)
    assert tables.rows_of() == [(1, None), (6, "a")]
