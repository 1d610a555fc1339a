"""A write changes nothing but its destination, and the rows that it reports have arrived."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.processes import wait_until
from support.projects import sidecar
from support.tables import DATABASES, SERVERS, on

REFERRING = ("sqlite", *SERVERS)
SHOPS = "create table shops (id int primary key, code int unique, day date)"
TWO_SHOPS = "insert into shops values (1, 10, '2026-01-01'), (2, 20, '2026-01-02')"
NEW_SHOP = "select 1 as id, 10 as code, date '2026-01-01' as day"
THREE = "select range as id, 'new' as note from range(3)"


def visits(action, column="id", table="visits", parent="shops"):
    key = f"foreign key (shop) references {parent} ({column}) {action}"
    return f"create table {table} (shop int, {key})"


def replace_day(tables, day, entity="shops"):
    tables.write(sidecar("w", partitions={"every": "day", "start": "2026-01-01"}))
    query = f"select {day} as id, date '2026-01-0{day}' as day"
    sink = tables.sink(query, "replace", entity, window_column="day")
    return sink.attempt(partition=f"2026-01-0{day}")


@on(*REFERRING)
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_replace_is_refused_where_it_would_reach_another_table(tables, action):
    tables.sql(SHOPS, TWO_SHOPS, visits(f"on delete {action}"), "insert into visits values (1)")
    error = tables.refused(NEW_SHOP, "replace", "shops")
    assert (error.code, "merge" in error.hint) == ("PZ0313", True)
    assert f"visits, whose (shop) references it ON DELETE {action}" in error.message
    assert (tables.rows_of("visits"), tables.rows_of("shops", "id")) == ([(1,)], [(1,), (2,)])
    tables.put(NEW_SHOP, "merge", "shops", keys="id")
    assert tables.rows_of("visits") == [(1,)]


@on("sqlite", "postgres")
def test_a_reference_that_sets_a_default_or_names_no_column_counts_too(tables):
    child = "create table visits (shop int default 2 references SHOPS on delete set default)"
    tables.sql(SHOPS, TWO_SHOPS, child, "insert into visits values (1)")
    assert "ON DELETE SET DEFAULT" in replace_day(tables, 1).error.message
    assert tables.rows_of("visits") == [(1,)]


@on(*REFERRING)
def test_a_window_is_refused_only_if_a_row_refers_to_it(tables):
    tables.sql(SHOPS, TWO_SHOPS, visits("on delete cascade"), "insert into visits values (1)")
    assert "visits" in replace_day(tables, 1).error.message
    assert replace_day(tables, 2).status == "success"
    assert tables.rows_of("visits") == [(1,)]


@on(*REFERRING)
def test_a_table_that_refers_to_itself_is_replaced_whole_but_not_in_part(tables):
    key = "foreign key (boss) references staff (id) on delete cascade"
    tables.sql(
        f"create table staff (id int primary key, boss int, day date, {key})",
        "insert into staff values (1, null, '2026-01-01'), (2, 1, '2026-01-02')",
    )
    tables.put("select 1 as id, null as boss, date '2026-01-01' as day", "replace", "staff")
    tables.sql("insert into staff values (2, 1, '2026-01-02'), (3, 2, '2026-01-02')")
    assert "staff, whose (boss)" in replace_day(tables, 1, "staff").error.message
    assert replace_day(tables, 2, "staff").status == "success"
    assert tables.rows_of("staff", "id") == [(1,), (2,)]


@on(*REFERRING)
def test_a_merge_does_not_change_a_column_that_others_follow(tables):
    child = visits("on update cascade", "code")
    tables.sql(SHOPS, TWO_SHOPS, child, "insert into visits values (10)")
    error = tables.refused("select 1 as id, 11 as code", "merge", "shops", keys="id")
    assert "visits, whose (shop) references it ON UPDATE CASCADE" in error.message
    tables.put("from (values (1, 10), (2, 21)) t(id, code)", "merge", "shops", keys="id")
    assert (tables.rows_of("visits"), tables.rows_of("shops", "code")) == ([(10,)], [(10,), (21,)])


@on(*REFERRING)
def test_a_reference_is_found_below_a_view(tables):
    tables.sql(SHOPS, TWO_SHOPS, visits("on delete cascade"), "insert into visits values (1)")
    tables.sql("create view v as select id as shop_id from shops")
    if tables.system == "sqlite":
        body = "begin delete from shops where id = old.shop_id; end"
        tables.sql(f"create trigger d instead of delete on v {body}")
    assert "visits" in tables.refused("select 1 as shop_id", "replace", "v").message
    assert tables.rows_of("visits") == [(1,)]


@on(*SERVERS)
def test_a_reference_is_found_in_another_schema(tables):
    own = "public" if tables.system == "postgres" else tables.place.connection["database"]
    other = f"{own}_other"
    child = visits("on delete cascade", table=f"{other}.visits", parent=f"{own}.shops")
    tables.sql(SHOPS, TWO_SHOPS, f"create schema {other}", child)
    tables.sql(f"insert into {other}.visits values (1)")
    assert f"{other}.visits" in tables.refused(NEW_SHOP, "replace", "shops").message


@on("postgres")
def test_a_reference_is_found_among_partitions_and_heirs(tables):
    tables.sql(
        "create table parted (id int primary key) partition by range (id)",
        "create table part partition of parted default",
        "create table a (id int references parted on delete cascade) partition by range (id)",
        "create table a_part partition of a default",
        "create table elder (id int); create table heir (primary key (id)) inherits (elder)",
        "create table b (id int references heir on delete cascade)",
        *(f"insert into {table} values (1)" for table in ("parted", "a", "heir", "b")),
    )
    for entity, child in {"parted": "a", "part": "a", "elder": "b"}.items():
        assert f"public.{child}, " in tables.refused("select 1 as id", "replace", entity).message
    assert tables.sql("table a union all table b") == [(1,), (1,)]


@on(*SERVERS)
def test_a_reference_that_is_committed_during_the_write_is_seen(tables):
    tables.sql(SHOPS, TWO_SHOPS, visits("on delete cascade"))
    waiting = "select 1 from information_schema.processlist where info like '%shops%for update'"
    if tables.system == "postgres":
        waiting = "select 1 from pg_locks where not granted"
    with ThreadPoolExecutor() as pool, closing(tables.place.open()) as other:
        other.cursor().execute("begin")
        other.cursor().execute("insert into visits values (1)")
        refusal = pool.submit(tables.refused, NEW_SHOP, "replace", "shops")
        wait_until(lambda: tables.sql(waiting))
        other.cursor().execute("commit")
        assert "visits" in refusal.result().message
    assert tables.rows_of("visits") == [(1,)]


@on("sqlite")
@pytest.mark.parametrize("clause", ["ignore", "replace"])
@pytest.mark.parametrize("options", [{}, {"strategy": "merge", "keys": "id"}])
def test_a_conflict_clause_that_drops_a_row_is_warned_of(tables, clause, options):
    tables.sql(
        f"create table t (id int, note text unique on conflict {clause})",
        "insert into t values (8, 'new')",
    )
    [warning] = tables.put("select 1 as id, 'new' as note", **options).warnings
    assert warning.code == "PZ0313"
    assert tables.rows_of() == [(8 if clause == "ignore" else 1, "new")]


def skipping(system, event):
    """SQL for a trigger that passes over the row with the id 1."""
    row = "old" if event == "delete" else "new"
    opening = f"create trigger skip before {event} on t for each row when ({row}.id = 1)"
    if system == "sqlite":
        return f"{opening} begin select raise(ignore); end"
    function = "create function skip() returns trigger as 'begin return null; end' language plpgsql"
    return f"{function}; {opening} execute function skip()"


@on("sqlite", "postgres")
@pytest.mark.parametrize(
    ("event", "strategy"),
    [("insert", "append"), ("insert", "merge"), ("update", "merge"), ("delete", "replace")],
)
def test_a_trigger_that_swallows_a_row_is_warned_of(tables, event, strategy):
    old = (9 if event == "insert" else 1, "old")
    tables.sql("create table t (id int, note text)", f"insert into t values {old}")
    tables.sql(skipping(tables.system, event))
    options = {"keys": "id"} if strategy == "merge" else {}
    [warning] = tables.put(THREE, strategy, **options).warnings
    assert (warning.code, "trigger" in warning.message) == ("PZ0313", True)
    assert old in tables.rows_of()


@on("postgres")
def test_a_rule_that_swallows_rows_is_warned_of(tables):
    tables.sql(
        "create table t (id int, note text); insert into t values (9, 'old')",
        "create rule keep as on delete to t do instead nothing",
        "create rule skip as on insert to t do instead nothing",
    )
    assert "kept out 3" in tables.put(THREE, "merge", keys="id").warnings[0].message
    assert "kept old rows" in tables.put(THREE, "replace").warnings[0].message


@on("postgres")
def test_triggers_that_route_rows_or_skip_idle_updates_lose_nothing(tables):
    tables.sql(
        "create table t (id int, note text); create table heir () inherits (t)",
        "create function route() returns trigger language plpgsql as "
        "'begin insert into heir values (new.*); return null; end'",
        "create trigger route before insert on t for each row execute function route()",
        "create trigger idle before update on heir for each row "
        "execute function suppress_redundant_updates_trigger()",
    )
    assert tables.put(THREE, "replace").warnings == ()
    assert tables.put(THREE.replace("3", "4"), "merge", keys="id").warnings == ()
    assert tables.rows_of("heir", "id") == [(0,), (1,), (2,), (3,)]


@on("sqlite")
def test_a_view_takes_rows_through_its_trigger(tables):
    tables.sql(
        "create table below (id int primary key, note text)",
        "create view t as select * from below",
        "create trigger i instead of insert on t begin "
        "insert or ignore into below values (new.id, new.note); end",
    )
    assert tables.put(THREE).rows == len(tables.rows_of()) == 3
    assert "kept out 3 of the 3 rows" in tables.put(THREE).warnings[0].message


@on(*DATABASES)
def test_keys_that_differ_in_a_trailing_space_or_in_case_are_two_rows(tables):
    for key in ("A1", "A1 ", "a1"):
        tables.put(f"select '{key}' as id, 1 as n", "merge", keys="id")
    assert tables.rows_of("t", "id") == [("A1 ",), ("A1",), ("a1",)]


LOOSE_KEYS = {
    "duckdb": [("text collate nocase", "a1")],
    "sqlite": [("text collate nocase", "a1"), ("text primary key collate rtrim", "A1 ")],
    "postgres": [("citext", "a1"), ("bpchar", "A1 "), ("char(5)", "A1 ")],
    # The first is what the first release made.
    "mysql": [("varchar(255) collate utf8mb4_bin", "A1 "), ("varchar(9) charset utf8mb4", "á1")],
}
LOOSE_KEYS["mariadb"] = LOOSE_KEYS["mysql"]


@on(*DATABASES)
def test_a_key_that_the_table_takes_for_another_never_overwrites_it(tables):
    if tables.system == "postgres":
        tables.sql("create extension citext")
    for number, (native, other) in enumerate(LOOSE_KEYS[tables.system]):
        name = f"t{number}"
        tables.sql(
            f"create table {name} (id {native}, n int)", f"insert into {name} values ('A1', 0)"
        )
        tables.put("select 'A1' as id, 1 as n", "merge", name, keys="id")
        error = tables.refused(f"select '{other}' as id, 2 as n", "merge", name, keys="id")
        assert error.code == ("PZ0332" if native == "char(5)" else "PZ0522")
        assert tables.rows_of(name, "n") == [(1,)]


@on("sqlite")
@pytest.mark.parametrize("keys", [["ts"], ["id", "ts"]])
@pytest.mark.parametrize("stored", ["2024-03-01", "2024-03-01T00:00:00.000000"])
def test_a_time_key_meets_its_row_however_another_program_spelt_it(tables, stored, keys):
    tables.sql(
        "create table t (id int, ts datetime, v)", f"insert into t values (1, '{stored}', 0)"
    )
    days = "unnest([timestamp '2024-03-01', timestamp '2024-03-02'])"
    tables.put(f"select 1 as id, {days} as ts, 2 as v", "merge", keys=keys)
    assert tables.rows_of() == [(1, stored, 2), (1, "2024-03-02 00:00:00", 2)]
