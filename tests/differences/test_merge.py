"""A merge writes only what differs, and deletes what the rows lack if it is asked to."""

import pytest
from deltalake import DeltaTable

from support.increments import NEW_EVENTS, merging
from support.projects import into, place, settings, sidecar
from support.tables import EVERY_TABLE, MYSQLS, SERVERS, counts, on, values

ABC = values((1, "a"), (2, "b"), (3, None))
DAILY = sidecar("w", partitions={"every": "day", "start": "2026-01-01"})
LOGGING = {
    "sqlite": ["create trigger seen after update on t begin insert into log values (new.id); end"],
    "postgres": [
        "create function note() returns trigger language plpgsql as "
        "'begin insert into log values (new.id); return new; end'",
        "create trigger seen after update on t for each row execute function note()",
    ],
    **dict.fromkeys(
        MYSQLS, ("create trigger seen after update on t for each row insert log values (new.id)",)
    ),
}


def merge(tables, query, **options):
    return tables.put(query, "merge", **{"keys": "id"} | options)


@on(*EVERY_TABLE, "iceberg")
def test_it_counts_what_it_changes_and_deletes_only_when_asked(tables):
    assert counts(merge(tables, ABC)) == (3, 0, 0)
    later = values((2, "B"), (3, None), (4, "d"))
    merged = merge(tables, later)
    assert (counts(merged), merged.rows, merged.changes.total) == ((1, 1, 0), 3, 4)

    merged = merge(tables, later, on_delete="delete")
    assert (counts(merged), merged.changes.total) == ((0, 0, 1), 3)
    assert tables.rows_of() == [(2, "B"), (3, None), (4, "d")]
    assert counts(merge(tables, f"{later} limit 0", on_delete="delete")) == (0, 0, 3)
    assert tables.rows_of() == []


@on(*LOGGING)
def test_a_row_that_has_not_changed_fires_no_trigger(tables):
    merge(tables, ABC)
    tables.sql("create table log (id int)", *LOGGING[tables.system])
    merge(tables, ABC)
    merge(tables, values((1, "a"), (2, "b "), (3, None)))
    assert tables.rows_of("log") == [(2,)]


@on("delta")
def test_delta_gets_no_commit_for_no_change(tables):
    merge(tables, ABC)
    merge(tables, ABC, on_delete="delete")
    assert DeltaTable(tables.folder / "delta/t").version() == 0


@on(*EVERY_TABLE)
def test_the_least_difference_is_one(tables):
    pairs = {
        "letter": ("'e'", "'E'"),
        "empty": ("null::varchar", "''"),
        "single": ("1.0000001::float", "1.0000002::float"),
        "wide": ("0.3::double", "0.1::double + 0.2"),
        "moment": ("timestamp '2026-01-01'", "timestamp '2026-01-01 00:00:00.000001'"),
        "bytes": (r"'\x00'::blob", r"'\x00\x00'::blob"),
        "items": ("['a, b']", "['a', 'b']"),
        "fields": ("{'x': null::int}", "null::struct(x int)"),
    }

    def rows(changed):
        columns = ", ".join(
            f"if(range = {number} and {changed}, {new}, {old}) as {name}"
            for number, (name, (old, new)) in enumerate(pairs.items())
        )
        return f"select range as id, {columns} from range({len(pairs) + 1})"

    merge(tables, rows("false"))
    assert counts(merge(tables, rows("true"))) == (0, len(pairs), 0)
    assert counts(merge(tables, rows("true"))) == (0, 0, 0)


@on(*EVERY_TABLE, "iceberg")
def test_a_soft_delete_is_marked_once_and_cleared_when_the_key_returns(tables):
    merge(tables, ABC)
    without_b = values((1, "a"), (3, None))
    soft = {"on_delete": "soft"}
    assert counts(merge(tables, without_b, **soft)) == (0, 0, 1)
    marked = tables.rows_of()
    assert [(id_, note, bool(at)) for id_, note, at in marked] == [
        (1, "a", False),
        (2, "b", True),
        (3, None, False),
    ]
    assert counts(merge(tables, without_b, **soft)) == (0, 0, 0)
    assert tables.rows_of() == marked
    assert counts(merge(tables, ABC, **soft)) == (0, 1, 0)
    assert tables.rows_of(columns="_pz_deleted_at") == [(None,)] * 3


@on(*EVERY_TABLE)
def test_deletes_keep_to_their_window(tables):
    query = (
        "select day({{ partition_start }}) * 10 + range as id, {{ partition_start.date }} as day"
    )
    options = {"keys": "id", "on_delete": "delete", "window_column": "day"}
    tables.write(DAILY).sink(f"{query} from range(2)", "merge", **options)
    assert counts(tables.run(partition="2026-01-01..2026-01-02")["it.t"]) == (4, 0, 0)
    tables.sink(f"{query} from range(1)", "merge", **options).run(partition="2026-01-02")
    assert tables.rows_of(columns="id") == [(10,), (11,), (20,)]


@on("duckdb", "sqlite", *SERVERS)
def test_a_table_with_no_index_loses_its_null_keys_and_has_each_copy_updated(tables):
    tables.sql(
        "create table t (id int, part varchar(5), note varchar(5))",
        "insert into t values (1, 'x', 'new'), (1, 'x', 'old'), (1, null, 'odd'), (2, 'x', 'old')",
    )
    rows = values((1, "x", "new"), names="id, part, note")
    assert counts(merge(tables, rows, keys=["id", "part"], on_delete="delete")) == (0, 1, 2)
    assert tables.rows_of() == [(1, "x", "new")] * 2


@on("delta")
def test_each_copy_of_a_deleted_key_counts_and_a_new_key_column_is_refused(tables):
    tables.put(values((1, "a"), (2, "b"), (2, "c")), "append")
    node = merge(tables, values((1, "a")), on_delete="delete")
    assert (counts(node), node.changes.total) == ((0, 0, 2), 1)
    options = {"keys": ["id", "part"], "schema_policy": "additive"}
    assert (
        "lacks the key" in tables.refused("select 1 as id, 2 as part", "merge", **options).message
    )


@on("sqlite", *SERVERS)
def test_a_deleted_key_frees_its_unique_values_and_never_cascades(tables):
    tables.sql(
        "create table t (id int primary key, note varchar(5) unique)",
        "create table visits (shop int, foreign key (shop) references t (id) on delete cascade)",
        "insert into t values (1, 'a'), (2, 'b')",
        "insert into visits values (1)",
    )
    assert counts(merge(tables, values((1, "a"), (3, "b")), on_delete="delete")) == (1, 0, 1)
    error = tables.refused(values((3, "b")), "merge", keys="id", on_delete="delete")
    assert (error.code, "on_delete: 'soft'" in error.hint) == ("PZ0313", True)
    assert (tables.rows_of(), tables.rows_of("visits")) == ([(1, "a"), (3, "b")], [(1,)])


@on("sqlite", *SERVERS)
def test_a_row_is_deleted_once_its_own_table_no_longer_refers_to_it(tables):
    key = "foreign key (boss) references t (id) on delete cascade"
    tables.sql(
        f"create table t (id int primary key, boss int, {key})",
        "insert into t values (1, null), (2, 1), (3, null)",
    )
    keeping = values((2, 1), (3, None), names="id, boss")
    assert tables.refused(keeping, "merge", keys="id", on_delete="delete").code == "PZ0313"
    merge(tables, values((2, 3), (3, None), names="id, boss"), on_delete="delete")
    assert tables.rows_of() == [(2, 3), (3, None)]


@on(*MYSQLS)
def test_a_key_that_changes_its_case_is_deleted_and_inserted(tables):
    tables.sql("create table t (id varchar(5) primary key)", "insert into t values ('a1')")
    assert counts(merge(tables, "select 'A1' as id", on_delete="delete")) == (1, 0, 1)
    assert tables.rows_of() == [("A1",)]


@on("duckdb")
def test_a_file_with_no_rows_deletes_every_key_and_makes_no_table_of_texts(tables):
    tables.write({"data/e.csv": "id,n\n"})
    for text, held in ("id,n\n", None), ("id,n\n1,2\n", [(1, 2)]), ("id,n\n", []):
        tables.write({"data/e.csv": text})
        merge(tables, "from {{ source('raw', 'e') }}", on_delete="delete")
        assert held is None or tables.rows_of() == held


@on(*SERVERS)
@pytest.mark.parametrize("strategy", ["merge", "scd2"])
def test_only_differences_are_sent_while_the_table_is_as_it_was_left(tables, strategy):
    tables.write(settings(store="on"))
    current = "t where valid_to is null" if strategy == "scd2" else "t"

    def write(changed, count):
        note = f"if(range = {changed}, 'new', repeat(md5(range::varchar), 4))"
        query = f"select range as id, {note} as note from range({count})"
        before = tables.place.proxy.carried
        node = tables.put(query, strategy, keys="id", on_delete="delete")
        assert len(tables.rows_of(current, "id")) == count
        return counts(node), tables.place.proxy.carried - before > 200_000

    assert write(0, 3000) == ((3000, 0, 0), True)
    assert write(0, 3000) == ((0, 0, 0), False)
    assert write(1, 2990) == ((0, 2, 10), False)
    assert write(1, 3000) == ((10, 0, 0), False)
    tables.sql("update t set note = 'theirs' where id = 7")
    assert write(1, 3000) == ((0, 1, 0), True)
    assert write(2, 3000) == ((0, 2, 0), False)
    tables.sql("delete from t where id = 8")
    assert write(2, 3000) == ((1, 0, 0), True)


@on("postgres")
def test_a_column_that_is_made_anew_is_not_as_it_was_left(tables):
    tables.write(settings(store="on"))
    merge(tables, ABC)
    tables.sql("alter table t drop note", "alter table t add note text")
    assert counts(merge(tables, ABC)) == (0, 2, 0)


HTTP = {"connections.yml": "api: {connector: http, base_url: 'http://127.0.0.1'}\n"}
MISTAKES = {
    "after an increment": ({}, merging("t", NEW_EVENTS, on_delete="soft"), "PZ0337", "mirror"),
    "on a replace": ({}, into("t", "select 1", on_delete="delete"), "PZ0337", "merge"),
    "soft in a history": (
        {},
        into("t", "select 1", "duck", strategy="scd2", keys="id", on_delete="soft"),
        "PZ0337",
        "ignore",
    ),
    "with no window": (DAILY, merging("t", "select 1", on_delete="delete"), "PZ0260", "window_"),
    "over http": (
        HTTP,
        merging("t", "select 1", "api", path="/{key}", on_delete="delete"),
        "PZ0339",
        "ignore",
    ),
    "a history's option": ({}, merging("t", "select 1", updated_at="at"), "PZ0301", "scd2"),
}


@pytest.mark.parametrize(("files", "sql", "code", "hint"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_found_before_anything_runs(feed, files, sql, code, hint):
    problem = feed.write(files, w=sql).problem()
    assert (place(problem), hint in problem.hint) == ((code, "pipelines/w.sql", 1), True)


def test_two_sinks_of_one_table_may_not_delete_each_others_rows(feed):
    feed.write(a=merging("t", "select 1", on_delete="delete"), b=merging("main.t", "select 2"))
    assert feed.problem().code == "PZ0206"


@on("postgres")
def test_two_spellings_of_a_key_are_one_also_with_the_store_on(tables):
    key, options = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", {"keys": "id", "on_delete": "delete"}
    tables.write(settings(store="on")).sql("create table t (id uuid primary key, note text)")
    tables.put(values((key, "a")), "merge", **options)
    both = values((key, "a"), (key.upper(), "b"))
    assert tables.refused(both, "merge", **options).code == "PZ0522"
    assert counts(tables.put(values((key.upper(), "a")), "merge", **options)) == (0, 0, 0)


@on("duckdb", "delta", "iceberg")
@pytest.mark.parametrize("on_delete", ["delete", "soft"])
def test_a_key_that_is_in_other_windows_too_stays_there(tables, on_delete):
    query = "select {} as id, {{{{ partition_start.date }}}} as day"
    tables.write(DAILY).sink(query.format(1), "replace", window_column="day")
    tables.run(partition="2026-01-01..2026-01-03")
    tables.sink(query.format(2), "merge", keys="id", on_delete=on_delete, window_column="day")
    tables.run(partition="2026-01-02")
    is_live = "true" if on_delete == "delete" else "_pz_deleted_at is null"
    rows = tables.rows_of(columns=f"id, day(day), {is_live}")
    assert [(key, day) for key, day, live in rows if live] == [(1, 1), (1, 3), (2, 2)]


@on("duckdb", "postgres", "delta")
def test_deletes_can_become_soft_and_hard_again(tables):
    both = values((1, "a"), (2, "b"))
    tables.put(both, "merge", keys="id")
    assert counts(tables.put(values((1, "a")), "merge", keys="id", on_delete="soft")) == (0, 0, 1)
    tables.put(both, "merge", keys="id", on_delete="delete")
    assert tables.rows_of() == [(1, "a", None), (2, "b", None)]


@on("duckdb", "delta")
def test_structs_may_have_the_names_of_common_aliases(tables):
    query = "select 1 as id, {'id': 2} as s, {'id': 3} as t"
    changes = [counts(tables.put(query, "merge", keys="id", on_delete="delete")) for _ in range(2)]
    assert changes == [(1, 0, 0), (0, 0, 0)]
