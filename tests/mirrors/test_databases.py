"""A mirror of a table gives what a full read would, and fetches only what has changed."""

from contextlib import closing

import pytest

from support.mirrors import MIRROR, fetched, loaded_in_full, mirror_files, mirror_of
from support.projects import place, sidecar
from support.tables import DATABASES, MYSQLS, SERVERS, on

BY_CURSOR = MIRROR | {"cursor": "changed"}
KEEPING = BY_CURSOR | {"deletes": "ignore"}
TABLE = "create table t (id int primary key, note varchar(9), changed int)"
ROWS = "insert into t values (1, 'a', 10), (2, 'b', 20), (3, 'c', 30)"


def mirror(tables, sync=BY_CURSOR, *statements, **options):
    tables.sql(*statements or (TABLE, ROWS))
    return mirror_of(tables).read_with(sync, **options)


@on(*DATABASES)
def test_it_sees_inserts_updates_deletes_and_an_older_cursor(tables):
    it = mirror(tables)
    assert fetched(it.refresh()) == (3, 3, 0, 0)
    assert fetched(it.refresh()) == (0, 0, 0, 0)
    tables.sql(
        "insert into t values (4, 'late', 5)",
        "update t set note = 'B', changed = 15 where id = 2",
        "update t set id = 5 where id = 3",
    )
    node = it.refresh()
    assert (fetched(node), node.rows, node.changes.total) == ((3, 2, 1, 1), 4, 4)
    tables.sql("delete from t")
    assert fetched(it.refresh()) == (0, 0, 0, 4)
    tables.sql(ROWS, "alter table t add column more int default 7")
    assert loaded_in_full(it.refresh())


KEY_TYPES = {
    "duckdb": {"text": "'it''s \\'", "uuid": "uuid()", "timestamptz": "now()", "blob": "'\\xFF'"},
    "sqlite": {"text": "'it''s \\'", "": "7.5", "datetime": "'2026-01-01T10:00'", "blob": "x'ff'"},
    "postgres": {
        "char(9)": "'it''s \\'",
        "uuid": "gen_random_uuid()",
        "timestamptz": "now()",
        "bytea": "'\\xff'",
        "numeric": "1.50",
        "boolean": "true",
    },
    "mysql": {
        "varchar(9)": "'it''s \\\\'",
        "bigint unsigned": "18446744073709551615",
        "datetime(3)": "now(3)",
        "binary(2)": "x'ff00'",
    },
}
KEY_TYPES["mariadb"] = KEY_TYPES["mysql"]


@on(*DATABASES)
def test_keys_of_any_type_are_fetched_by_name_and_need_not_be_declared(tables):
    keys = {f"k{n}": pair for n, pair in enumerate(KEY_TYPES[tables.system].items())}
    listed = ", ".join(keys)
    columns = ", ".join(f"{name} {type_}" for name, (type_, _) in keys.items())
    given = ", ".join(value for _, value in keys.values())
    it = mirror(
        tables,
        BY_CURSOR,
        f"create table t (id int, {columns}, changed int, note text, primary key (id, {listed}))",
        f"insert into t values (1, {given}, 1, 'a'), (2, {given}, 1, 'b')",
        columns={"note": "varchar"},
    )
    it.refresh()
    tables.sql("update t set changed = 2, note = 'B' where id = 2")
    node = it.refresh()
    assert (fetched(node), loaded_in_full(node)) == ((1, 0, 1, 0), False)


@on("postgres")
def test_postgres_needs_no_cursor_and_sees_a_row_that_commits_late(tables):
    it = mirror(tables, MIRROR, partition_column="changed", partitions=2)
    with closing(tables.place.open()) as slow:
        slow.execute("begin; update t set note = 'late' where id = 1")
        tables.sql("update t set note = 'early' where id = 2")
        it.refresh()
        slow.execute("commit")
    assert fetched(it.refresh()) == (1, 0, 1, 0)
    version = it.refresh().data_version
    tables.sql("update t set note = note", "vacuum full freeze t")
    node = it.refresh()
    assert (fetched(node), node.data_version) == ((3, 0, 0, 0), version)


UNSEEN_BY_XMIN = {
    "a renamed label": ["alter type mood rename value 'sad' to 'blue'"],
    "a column made anew": ["alter table t drop note", "alter table t add note text default 'x'"],
    "a column made anew in a detached partition": [
        "alter table t detach partition t1",
        "alter table t1 drop note; alter table t1 add note text default 'x'",
        "alter table t attach partition t1 default",
    ],
    "a swapped partition": [
        "alter table t detach partition t1",
        "alter table t attach partition spare default",
    ],
}


@on("postgres")
@pytest.mark.parametrize("statements", UNSEEN_BY_XMIN.values(), ids=list(UNSEEN_BY_XMIN))
def test_a_change_that_rewrites_no_row_is_seen(tables, statements):
    it = mirror(
        tables,
        MIRROR,
        "create type mood as enum ('sad')",
        "create table t (id int primary key, moods mood[], note text) partition by list (id);"
        "create table t1 partition of t default; create table spare (like t);"
        "insert into t values (1, '{sad}', 'a'); insert into spare values (1, '{sad}', 'b')",
    )
    before = it.rows()
    tables.sql(*statements)
    it.refresh()
    assert it.rows() != before


@on("postgres")
def test_a_number_that_needs_more_places_widens_the_column_as_a_full_read_does(tables):
    create = "create table t (id int primary key, n numeric)"
    it = mirror(tables, MIRROR, create, "insert into t values (1, 1.5)")
    it.refresh()
    tables.sql("insert into t values (2, 0.0000000000001)")
    assert loaded_in_full(it.refresh())
    tables.sql("insert into t values (3, 2)")
    assert fetched(it.refresh()) == (1, 1, 0, 0)


@on(*SERVERS)
def test_a_query_and_a_view_are_mirrored_by_keys_and_a_cursor(tables):
    sync = BY_CURSOR | {"keys": "id"}
    it = mirror(tables, sync, query="select * from t where note <> 'out'")
    it.refresh()
    tables.sql("update t set note = 'out' where id = 1", "create view v as select * from t")
    assert fetched(it.refresh()) == (0, 0, 0, 1)
    view = mirror_of(tables, "v")
    assert "no primary key" in view.read_with(BY_CURSOR).refused().message
    assert fetched(view.read_with(sync).refresh())[0] == 3


@on(*SERVERS)
def test_nothing_but_a_checksum_is_on_the_wire_if_nothing_has_changed(tables):
    rows = ", ".join(f"({number}, 'a', 1)" for number in range(20_000))
    it = mirror(tables, BY_CURSOR, TABLE, f"insert into t values {rows}")
    it.rows()
    before = tables.place.proxy.carried
    it.rows()
    assert tables.place.proxy.carried - before < 30_000


@on("sqlite")
def test_lookback_catches_a_change_that_kept_its_cursor(tables):
    it = mirror(tables, BY_CURSOR | {"lookback": 10})
    it.refresh()
    tables.sql("update t set note = 'B' where id = 2")
    assert fetched(it.refresh()) == (2, 0, 1, 0)


@on("sqlite")
@pytest.mark.parametrize(("row", "code"), [("1, 'a', 10", "PZ0522"), ("null, 'x', 1", "PZ0521")])
def test_keys_that_do_not_identify_a_row_are_refused(tables, row, code):
    create = TABLE.replace(" primary key", "")
    it = mirror(tables, BY_CURSOR | {"keys": "id"}, create, ROWS)
    it.refresh()
    tables.sql(f"insert into t values ({row})")
    assert it.refused().code == code


@on("duckdb")
def test_a_large_mirror_writes_only_its_changes_until_they_are_many(tables):
    rows = "insert into t select range, md5(range::text)[:9], 1 from range(70000)"
    it = mirror(tables, BY_CURSOR, TABLE, rows)
    it.rows()
    [base] = mirror_files(tables)
    for number in (2, 3):
        change = f"update t set changed = {number}, note = 'x' where id % 100 < {number}"
        tables.sql(change, f"delete from t where id % 1000 = {number + 7}")
        it.refresh()
    added = set(mirror_files(tables)) - {base}
    assert sum(file.stat().st_size for file in added) < base.stat().st_size / 10
    tables.sql("delete from t where id > 100")
    assert it.refresh().rows == 99


@on("sqlite")
def test_it_loads_in_full_when_lost_or_told_to_or_read_otherwise(tables):
    it = mirror(tables)
    it.refresh()
    tables.sql("update t set note = 'unseen'")
    for how in ({"full_refresh": True}, {"fresh": True}):
        assert fetched(it.refresh(**how))[0] == 3
    assert loaded_in_full(it.read_with(BY_CURSOR, columns={"id": "int"}).refresh())
    for file in mirror_files(tables):
        file.write_bytes(b"cut")
    assert [warning.code for warning in it.refresh().warnings] == ["PZ0540"]
    assert tables.pz("clean", "--store").exit_code == 0
    assert (mirror_files(tables), fetched(it.refresh())[0]) == ([], 3)


@on("sqlite")
def test_a_preview_sees_the_changes_and_leaves_them_to_the_next_run(tables):
    it = mirror(tables)
    it.refresh()
    tables.sql("update t set note = 'new', changed = 40 where id = 1")
    assert "new" in tables.pz("preview", "seen").output
    assert fetched(it.refresh()) == (1, 0, 1, 0)


@on("sqlite")
def test_with_the_store_on_what_is_below_an_unchanged_mirror_is_reused(tables):
    mirror(tables, store="on")
    tables.run("+seen")
    tables.sql("update t set note = 'new', changed = 40 where id = 1")
    assert tables.run(["seen"])["src_it__t"].reused
    assert [tables.run("+seen")["seen"].reused for _ in range(2)] == [False, True]
    assert tables.pz("query", "from src_it__t where id = 1", "--format", "csv").stdout == (
        "id,note,changed\n1,new,40\n"
    )
    assert (
        "0 fetched, 0 inserted, 0 updated, 0 deleted, 3 in all" in tables.pz("run", "seen").output
    )


@on("sqlite")
@pytest.mark.parametrize("store", ["on", "off"])
def test_a_window_is_cut_from_the_mirror(tables, store):
    create = "create table t (id int primary key, day date, changed int)"
    rows = "insert into t values (1, '2026-01-01', 1), (2, '2026-01-02', 1)"
    mirror(tables, BY_CURSOR, create, rows, store=store, window_column="day")
    tables.write(
        sidecar("seen", partitions={"every": "day", "start": "2026-01-01"}), full="select 1"
    )
    nodes = [tables.run("+seen", partition=f"2026-01-0{day}")["src_it__t"] for day in (1, 2)]
    assert [(node.rows, node.changes.fetched) for node in nodes] == [(1, 2), (1, 0)]


@on(*DATABASES)
def test_a_mirror_that_ignores_deletes_fetches_past_its_cursor_and_keeps_the_rest(tables):
    it = mirror(tables, KEEPING | {"lookback": 5})
    it.rows()
    tables.sql("delete from t where id = 1", "insert into t values (4, 'late', 26), (5, 'lost', 2)")
    assert [row[0] for row in it.rows()] == [1, 2, 3, 4]
    assert (fetched(it.last), "it is data" in it.last.notices[-1]) == ((2, 1, 0, 0), True)
    tables.sql(
        "alter table t add column more int", "update t set more = 7, changed = 31 where id = 2"
    )
    assert it.rows()[:2] == [(1, "a", 10, None), (2, "b", 31, 7)]


@on("sqlite")
def test_such_a_mirror_is_dropped_only_when_it_is_told_to(tables):
    it = mirror(tables, KEEPING)
    held = it.rows()
    tables.sql("delete from t where id = 1")
    assert "kept the mirror of src_it__t" in tables.pz("clean", "--store").output
    assert it.rows(fresh=True) == held
    tables.run(["seen"], full_refresh=True)  # It is needed, and not selected.
    assert it.read_with(KEEPING, columns={"id": "bigint", "changed": "int"}).rows()[0] == (1, 10)
    assert "put `deletes: ignore` back" in it.read_with(BY_CURSOR).refused().hint
    assert it.read_with(KEEPING).rows() == held

    (tables.folder / "moved.db").hardlink_to(tables.folder / "tables.db")
    tables.connect(path=str(tables.folder / "moved.db"), also={"twin": tables.place.connection})
    assert "--fresh" in it.refused().hint
    assert it.rows(fresh=True) == held
    for record in (tables.root / ".pz/store/v1/mirrors").iterdir():
        record.unlink()
    assert (it.refused().code, it.refused(fresh=True).code) == ("PZ0544", "PZ0544")
    assert it.rows(full_refresh=True) == held[1:]


SERVER = "{connector: %s, host: 127.0.0.1, database: d}"
MISTAKES = {
    "no cursor": ("{connector: sqlite, path: s.db}", "sync: {mode: 'mirror'}", "PZ0338"),
    "cdc elsewhere": (SERVER % "mysql", "sync: {mode: 'cdc'}", "PZ0338"),
    "cdc of a query": (SERVER % "postgres", "sync: {mode: 'cdc'}, query: 'select 1'", "PZ0338"),
    "a publication alone": (SERVER % "postgres", "publication: 'p'", "PZ0301"),
    "a cursor for cdc": (SERVER % "postgres", "sync: {mode: 'cdc', cursor: 'c'}", "PZ0213"),
    "a slot in capitals": (SERVER % "postgres", "sync: {mode: 'cdc', slot: 'A'}", "PZ0213"),
    "an api's deletes": (
        "{connector: http, base_url: 'http://127.0.0.1'}",
        "sync: {mode: 'mirror', keys: 'id', cursor: 'c'}",
        "PZ0338",
    ),
    "an undeclared key": (
        "{connector: deltalake, root: d}",
        "sync: {mode: 'mirror', keys: 'id', deletes: 'ignore'}, columns: {n: 'int'}",
        "PZ0338",
    ),
}


@pytest.mark.parametrize(("connection", "options", "code"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mirror_that_cannot_be_kept_is_refused_at_its_line(make, connection, options, code):
    query = f"from\n{{{{ source('it', 't', {options}) }}}}"
    project = make({"connections.yml": f"it: {connection}"}, r=query)
    assert place(project.problem()) == (code, "pipelines/r.sql", 2)


def test_a_mirror_takes_no_watermark(make):
    source = "{{ source('raw', 'orders', sync: {mode: 'mirror'}) }}"
    project = make(r=f"from {source} where id > {{{{ watermark('raw', 'orders') }}}}")
    assert project.problem().code == "PZ0225"


@on(*DATABASES)
def test_a_view_that_is_defined_anew_loads_in_full(tables):
    inner = "create view scaled as select id, id * {} as n, changed from t"
    tables.sql(TABLE, ROWS, inner.format(2), "create view shown as select * from scaled")
    it = mirror_of(tables, "shown").read_with(BY_CURSOR | {"keys": "id"})
    it.refresh()
    assert not loaded_in_full(it.refresh())
    if tables.system == "sqlite":
        tables.sql("drop view scaled", inner.format(3))
    else:
        tables.sql(inner.format(3).replace("create", "create or replace"))
    assert loaded_in_full(it.refresh())


@on("postgres")
def test_a_number_that_only_text_holds_loads_in_full(tables):
    table = "create table t (id int primary key, n numeric)"
    it = mirror(tables, MIRROR, table, "insert into t values (1, 1.5)")
    it.refresh()
    tables.sql("insert into t values (2, 1e30)")
    assert loaded_in_full(it.refresh())


@on("postgres")
def test_a_mirror_that_is_data_refuses_another_key_and_follows_its_type(tables):
    it = mirror(tables, MIRROR | {"deletes": "ignore"})
    it.rows()
    tables.sql("delete from t where id = 1", "alter table t alter id type numeric(10,2)")
    assert [note for _, note, _ in it.rows()] == ["a", "b", "c"]
    tables.sql("insert into t values (1, 'back', 40)")
    assert [note for _, note, _ in it.rows()] == ["back", "b", "c"]
    tables.sql("delete from t where id = 2")
    for number, sync in enumerate([KEEPING, MIRROR | {"deletes": "ignore"}]):
        it.read_with(sync).rows()
        tables.sql(f"update t set note = 'c{number}', changed = 41 + {number} where id = 3")
        assert [note for _, note, _ in it.rows()] == ["back", "b", f"c{number}"]
    tables.sql("alter table t drop constraint t_pkey, add primary key (changed)")
    assert it.refused().code == "PZ0544"


@on("duckdb")
def test_a_mirror_that_is_data_fetches_a_new_column_for_older_rows_too(tables):
    it = mirror(tables, KEEPING)
    it.rows()
    tables.sql("delete from t where id = 1", "alter table t add more int default 5")
    assert [row[-1] for row in it.rows()] == [None, 5, 5]


@on("duckdb")
def test_a_mirror_that_is_data_is_pointed_out_when_its_source_is_renamed(tables):
    mirror(tables, KEEPING).rows()
    mirror_of(tables, "main.t").read_with(KEEPING)
    [warning] = tables.run(["src_it__main_t"])["src_it__main_t"].warnings
    assert (warning.code, "src_it__t, with 3 rows" in warning.message) == ("PZ0544", True)


@on("sqlite")
@pytest.mark.parametrize(
    "mend", ["update t set changed = 31 where id = 3", "delete from t where id = 3"]
)
def test_a_fresh_run_mends_a_cursor_that_was_far_too_great(tables, mend):
    it = mirror(tables, KEEPING)
    tables.sql("update t set changed = 30000 where id = 3")
    it.rows()
    tables.sql("delete from t where id = 1", mend)
    it.rows(fresh=True)
    tables.sql("update t set note = 'B', changed = 32 where id = 2")
    assert it.rows()[:2] == [(1, "a", 10), (2, "B", 32)]


@on("sqlite")
@pytest.mark.parametrize(("key", "wins"), [("primary key", "older"), ("", "c")])
def test_an_older_cursor_wins_only_where_the_table_has_one_row_for_a_key(tables, key, wins):
    sync = KEEPING | {"keys": "id", "lookback": 5}
    it = mirror(tables, sync, TABLE.replace("primary key", key), ROWS)
    it.rows()
    tables.sql("update t set note = 'older', changed = 29 where id = 3")
    assert it.rows()[2][1] == wins
    tables.sql("alter table t add more int")
    assert it.rows()[2][1] == wins


@on(*MYSQLS)
def test_a_view_whose_definition_is_hidden_is_warned_of(tables):
    user = tables.place.connection["database"][:20]
    tables.sql(TABLE, "create view shown as select * from t")
    tables.sql(f"create user {user}@'127.0.0.1' identified by 'x'")
    tables.sql(f"grant select on shown to {user}@'127.0.0.1'")
    it = mirror_of(tables, "shown").read_with(BY_CURSOR | {"keys": "id"})
    assert it.refresh().warnings == ()
    tables.connect(user=user, password="x", also={"twin": tables.place.connection})
    assert "SHOW VIEW" in it.refresh().warnings[0].hint
