"""Each operation works with just the rights that the manual lists for it."""

import pytest

from support.projects import settings, sidecar
from support.tables import SERVERS, on, sign_in_with, temporary

THREE = "select range as id, 'new' as note from range(3)"
NEW = [(0, "new"), (1, "new"), (2, "new")]
DELIVERIES = (
    "create table _pz_deliveries (token char(32) primary key, table_name text, "
    "delivered_at char(20))"
)


@on(*SERVERS)
def test_a_read_needs_only_its_declared_columns(tables):
    tables.sql("create table t (id int, salary int)", "insert into t values (1, 9)")
    sign_in_with(tables, "select (id) on t")
    assert tables.get(columns={"id": "int"}) == [(1,)]
    assert tables.fingerprint(columns={"id": "int"}).isalnum()
    assert tables.write(r=f"from {tables.source()}").attempt().error.code == "PZ0311"


@on(*SERVERS)
def test_an_append_needs_only_insert_even_when_its_answer_is_lost(tables):
    tables.sql("create table t (id int, note varchar(9), salary int)", DELIVERIES)
    sign_in_with(tables, "insert (id, note) on t", "insert on _pz_deliveries")
    tables.place.proxy.cut(on=b"COMMIT\0" if tables.system == "postgres" else b"\x03COMMIT")
    tables.put(THREE)
    assert (tables.place.proxy.cuts, tables.rows_of("t", "id, note")) == (1, NEW)
    assert tables.refused("select 1 as id, 'nine long   ' as note").code == "PZ0332"


@on(*SERVERS)
def test_a_replace_needs_insert_and_delete(tables):
    tables.sql("create table t (id int, note text)", "insert into t values (9, 'old')")
    sign_in_with(tables, "insert, delete on t")
    assert not tables.put(THREE, "replace").warnings
    assert tables.rows_of() == NEW


@on(*SERVERS)
def test_the_replace_of_a_window_needs_to_read_its_column(tables):
    tables.sql("create table t (id int, day date)", "insert into t values (9, '2026-01-01')")
    sign_in_with(tables, "insert, delete, select (day) on t")
    tables.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    tables.sink("select 1 as id, date '2026-01-01' as day", "replace", window_column="day")
    tables.run(partition="2026-01-01")
    assert tables.rows_of("t", "id") == [(1,)]


@on(*SERVERS)
def test_a_merge_needs_its_own_columns_and_a_temporary_table(tables):
    tables.sql("create table t (id int, note text, salary int)", "insert into t values (0, '', 9)")
    rights = "select (id, note), insert (id, note), update (note) on t"
    sign_in_with(tables, rights)
    assert tables.refused(THREE, "merge", keys="id").code == "PZ0311"
    sign_in_with(tables, rights, temporary(tables))
    tables.put(THREE, "merge", keys="id")
    assert tables.rows_of() == [(0, "new", 9), (1, "new", None), (2, "new", None)]


@on(*SERVERS)
def test_deletes_and_a_history_need_no_more_than_a_merge_and_delete(tables):
    tables.write(settings(store="on"))
    ways = {"t": {"strategy": "merge", "on_delete": "delete"}, "h": {"strategy": "scd2"}}
    for entity, options in ways.items():
        tables.put(THREE, entity=entity, keys="id", **options)
    rights = "select, insert, update"
    sign_in_with(tables, f"{rights}, delete on t", f"{rights} on h", temporary(tables))
    for entity, options in ways.items():
        for number in (0, 1):
            query = f"select {number}::bigint as id, 'newer' as note"
            tables.put(query, entity=entity, keys="id", **options)
    assert tables.rows_of() == tables.rows_of("h where valid_to is null", "id, note")


@on(*SERVERS)
def test_dropping_and_retyping_need_the_right_to_define(tables):
    tables.sql("create table t (id int, note int, old int)", "insert into t values (1, 2, 3)")
    if tables.system == "postgres":
        tables.sql(f"alter table t owner to {sign_in_with(tables)}")
    else:
        rights = "select, insert, delete, create, alter, drop, show view on {all}"
        sign_in_with(tables, rights, temporary(tables))
    tables.put(THREE, "replace", schema_policy="follow")
    assert tables.rows_of() == NEW


@on(*SERVERS)
def test_a_new_table_or_column_needs_the_right_to_define_it(tables):
    is_postgres = tables.system == "postgres"
    sign_in_with(
        tables, "create on schema public" if is_postgres else "create, alter, insert on {all}"
    )
    tables.put("select 0 as id")
    tables.put("select 1 as id, 'new' as note", schema_policy="additive")
    assert tables.rows_of() == [(0, None), (1, "new")]


@on(*SERVERS)
@pytest.mark.parametrize("child_rights", [[], ["select on visits"]])
def test_rows_that_the_user_cannot_see_do_not_fall_to_a_cascade(tables, child_rights):
    tables.sql(
        "create table t (id int primary key, note text)",
        "create table visits (id int, foreign key (id) references t (id) on delete cascade)",
        "insert into t values (1, 'old')",
        "insert into visits values (1)",
    )
    sign_in_with(tables, "select, insert, delete on t", *child_rights)
    result = tables.sink(THREE, "replace").attempt()["it.t"]
    if tables.system == "postgres" or child_rights:
        assert "visits" in result.error.message
    else:
        assert "cannot see which tables reference t" in result.warnings[0].message
        assert tables.rows_of() == NEW
    assert tables.rows_of("visits") == [(1,)]


@on("mysql", "mariadb")
@pytest.mark.parametrize("right", ["create", "index", "delete", "select", "insert", "references"])
def test_no_right_on_the_database_lets_a_replace_cascade(tables, right):
    tables.sql(
        "create table t (id int primary key, note text)",
        "create table visits (id int, foreign key (id) references t (id) on delete cascade)",
        "insert into t values (1, 'old')",
        "insert into visits values (1)",
    )
    sign_in_with(tables, "select, insert, delete on t", right + " on {all}")
    result = tables.sink(THREE, "replace").attempt()["it.t"]
    assert result.error or result.warnings
    assert tables.rows_of("visits") == [(1,)]


@on("mysql", "mariadb")
def test_a_hidden_reference_that_forbids_a_delete_still_does(tables):
    tables.sql(
        "create table t (id int primary key, note text)",
        "create table visits (id int, foreign key (id) references t (id))",
        "insert into t values (9, 'old')",
        "insert into visits values (9)",
    )
    sign_in_with(tables, "insert, delete on t")
    assert "foreign key" in tables.refused(THREE, "replace").message
    tables.sql("delete from visits")
    sign_in_with(tables, "insert, delete on t", "references on {all}")
    assert not tables.put(THREE, "replace").warnings


@on("postgres")
def test_row_level_security_confines_a_write_to_the_users_rows(tables):
    tables.sql(
        "create table t (id int, note text); insert into t values (9, 'old'), (100, 'theirs')",
        "alter table t enable row level security; create policy own on t using (id < 100)",
        DELIVERIES,
    )
    sign_in_with(tables, "all on t", "insert on _pz_deliveries", temporary(tables))
    tables.put(THREE + " limit 1", "replace")
    tables.put("select 1 as id, 'x' as note")
    tables.put(THREE, "merge", keys="id")
    assert tables.refused("select 101 as id, 'x' as note").code == "PZ0311"
    assert sorted(tables.rows_of()) == [*NEW, (100, "theirs")]


@on("postgres")
def test_a_sequence_that_the_user_may_not_move_is_a_warning(tables):
    tables.sql("create table t (id serial, note text)")
    sign_in_with(tables, "insert, delete on t", "usage on t_id_seq")
    [warning] = tables.put(THREE, "replace").warnings
    assert "setval('t_id_seq', 2)" in warning.hint
    tables.sql("select setval('t_id_seq', 2)")
    assert not tables.put(THREE, "replace").warnings
    sign_in_with(tables, "insert, delete on t", "select, update on t_id_seq")
    assert not tables.put("select 7 as id, 'x' as note", "replace").warnings
    assert tables.sql("select nextval('t_id_seq')") == [(8,)]
