"""`strategy: scd2`, with the faults that other tools have had."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from support.increments import EVENTS, MARK
from support.projects import READ_ORDERS, ref, settings, sidecar
from support.tables import EVERY_TABLE, MYSQLS, counts, in_utc, on, values

DAYS = {"every": "day", "start": "2026-01-01"}
TICK = timedelta(microseconds=1)


def day(number):
    return datetime.fromisoformat(f"2026-01-{number:02}")


def load(tables, number, query, **options):
    tables.sink(query, "scd2", **{"keys": "id"} | options)
    return tables.run(["it.t"], started_at=day(number).replace(tzinfo=UTC))["it.t"]


def history(tables, columns="id, note"):
    found = tables.rows_of(columns=f"{columns}, valid_from, valid_to")
    rows = [(*row, in_utc(start), in_utc(end)) for *row, start, end in found]
    return sorted(rows, key=lambda row: (row[0], row[-2]))


@on(*EVERY_TABLE, "iceberg")
def test_a_row_that_is_deleted_once_and_returns_unchanged(tables):
    both, one = values((1, "a"), (2, "b")), values((1, "a"))
    loads = [both, one, one, both, both]
    changed = [counts(load(tables, number, rows)) for number, rows in enumerate(loads, 1)]
    assert changed == [(2, 0, 0), (0, 0, 1), (0, 0, 0), (1, 0, 0), (0, 0, 0)]
    assert history(tables) == [
        (1, "a", day(1), None),
        (2, "b", day(1), day(2)),
        (2, "b", day(4), None),
    ]


@on(*EVERY_TABLE)
def test_a_null_that_becomes_a_value_leaves_the_closed_row_alone(tables):
    for number, note in enumerate(["null::varchar", "'a'", "null::varchar"], 1):
        last = load(tables, number, f"select 1 as id, {note} as note")
    assert (counts(last), last.changes.total) == ((0, 1, 0), 3)
    assert history(tables) == [
        (1, None, day(1), day(2)),
        (1, "a", day(2), day(3)),
        (1, None, day(3), None),
    ]


@on(*EVERY_TABLE)
def test_a_repeated_key_fails_its_own_run_and_no_later_one(tables):
    load(tables, 1, values((1, "a")))
    assert tables.refused(values((1, "b"), (1, "c")), "scd2", keys="id").code == "PZ0522"
    load(tables, 3, values((1, "c")))
    assert history(tables) == [(1, "a", day(1), day(3)), (1, "c", day(3), None)]


@on(*EVERY_TABLE)
def test_an_end_of_time_in_the_place_of_null_multiplies_no_row(tables):
    load(tables, 1, values((1, "a")))
    if tables.system == "delta":
        end = {"valid_to": "'9999-12-31T00:00:00Z'"}
        DeltaTable(tables.folder / "delta/t").update(end)
    else:
        tables.sql("update t set valid_to = '9999-12-31 00:00:00'")
    error = tables.refused(values((1, "a")), "scd2", keys="id")
    assert (error.code, len(tables.rows_of(columns="id"))) == ("PZ0524", 1)
    if tables.system != "delta":
        tables.sql(error.hint.removeprefix("if so, run "))
        assert counts(load(tables, 2, values((1, "a")))) == (0, 0, 0)


@on(*EVERY_TABLE)
def test_compound_keys_that_read_alike_stay_apart(tables):
    keys = [("a", "bc"), ("ab", "c"), ("a|", "b"), ("a", "|b")]
    rows = [(*key, "old") for key in keys]
    options = {"keys": ["id", "part"]}
    load(tables, 1, values(*rows, names="id, part, note"), **options)
    later = values((*keys[0], "new"), *rows[1:3], names="id, part, note")
    assert counts(load(tables, 2, later, **options)) == (0, 1, 1)
    current = {row[:3] for row in history(tables, "id, part, note") if row[-1] is None}
    assert current == {(*keys[0], "new"), *rows[1:3]}


@on(*EVERY_TABLE)
def test_an_increment_closes_no_absent_row(tables):
    query = f"select id, note from {EVENTS} where seq > {MARK}"
    for number, text in enumerate(["1,a,1\n2,b,2\n", "1,A,3\n2,b,2\n", "1,A,3\n"], 1):
        tables.write({"data/events.csv": f"id,note,seq\n{text}"})
        load(tables, number, query)
    assert history(tables) == [
        (1, "a", day(1), day(2)),
        (1, "A", day(2), None),
        (2, "b", day(1), None),
    ]


@on(*EVERY_TABLE)
def test_versions_follow_updated_at_and_never_overlap(tables):
    def rows(note, changed, seen):
        return values((1, note, day(changed), seen), names="id, note, changed, seen")

    options = {"updated_at": "changed", "ignore_columns": "seen"}
    load(tables, 10, rows("a", 1, 10), **options)
    assert counts(load(tables, 11, rows("a", 1, 11), **options)) == (0, 0, 0)
    load(tables, 12, rows("b", 5, 12), **options)
    late = load(tables, 13, rows("c", 3, 13), **options)
    assert "began 1 version later than 'changed'" in late.notices[0]
    load(tables, 9, f"{rows('c', 3, 9)} limit 0", **options)
    load(tables, 8, rows("d", 4, 8), **options)
    assert history(tables, "id, note, seen") == [
        (1, "a", 10, day(1), day(5)),
        (1, "b", 12, day(5), day(13)),
        (1, "c", 13, day(13), day(13) + TICK),
        (1, "d", 8, day(13) + 2 * TICK, None),
    ]


@on("duckdb")
def test_on_delete_ignore_leaves_an_absent_key_open(tables):
    load(tables, 1, values((1, "a"), (2, "b")))
    assert counts(load(tables, 2, values((1, "a")), on_delete="ignore")) == (0, 0, 0)


@on("duckdb")
def test_what_would_make_a_false_history_is_refused(tables):
    timeless = "select 1 as id, null::date as changed"
    assert tables.refused(timeless, "scd2", keys="id", updated_at="changed").code == "PZ0524"
    assert tables.refused("select 1 as id, 2 as Valid_To", "scd2", keys="id").code == "PZ0110"
    assert tables.refused("select 1 as id", "scd2", keys="id", ignore_columns="x").code == "PZ0330"
    tables.sql("drop table if exists t", "create table t (id int, valid_from date, valid_to date)")
    dated = "select 1 as id, date '2026-01-01' as changed"
    options = {"keys": "id", "updated_at": "changed", "schema_policy": "additive"}
    assert "is DATE" in tables.refused(dated, "scd2", **options).message


@on("postgres", "delta")
def test_a_history_with_two_open_versions_of_a_key_is_refused(tables):
    load(tables, 1, values((1, "a")))
    if tables.system == "delta":
        table = DeltaTable(tables.folder / "delta/t")
        write_deltalake(
            table, pa.table({"id": pa.array([1], pa.int32())}), mode="append", schema_mode="merge"
        )
    else:
        tables.sql("insert into t values (1, 'b', now(), null)")
    assert "several rows" in tables.refused(values((1, "a")), "scd2", keys="id").message


@on("postgres")
def test_runs_that_overlap_write_in_the_order_in_which_they_read(tables):
    tables.sql("create table s as select 1 as id, 0 as note")
    tables.sink(f"from {tables.source('s')}", "scd2", keys="id")

    def change_and_run(_):
        tables.sql("update s set note = note + 1")
        tables.run()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(change_and_run, range(12)))
    _, notes, starts, ends = zip(*history(tables), strict=True)
    assert (list(notes), notes[-1]) == (sorted(set(notes)), 12)
    assert ends == (*starts[1:], None)


@on("sqlite")
@pytest.mark.parametrize(
    "how", [{"fresh": True}, {"full_refresh": True}, {"partition": "2026-01-01"}], ids=str
)
def test_a_retry_does_not_bring_back_what_a_later_run_has_closed(tables, how):
    tables.write(settings(store="on") | {"data/e.csv": "id,note\n1,old\n"})
    query = "from {{ source('raw', 'e') }}"
    tables.sink(query, "scd2", keys="id").write(failing=f"select error('no') from ({ref('w')})")
    if "partition" in how:
        tables.write(sidecar("w", partitions=DAYS) | sidecar("failing", partitions=DAYS))
    first = tables.attempt(**how)
    tables.write({"data/e.csv": "id,note\n1,new\n"}, failing=ref("w")).run(**how)
    tables.sink(f"{query} semi join ({READ_ORDERS}) using (id)", "scd2", keys="id")
    retried = tables.run(retry_of=first.run_id, **how)["it.t"]
    assert "not written" in retried.notices[0]
    assert [note for _, note, _, _ in history(tables)] == ["old", "new"]


@on("delta")
def test_nor_if_that_run_had_nothing_to_write(tables):
    tables.write(settings(store="on") | {"data/e.csv": "id,note\n1,right\n"})
    query = "from {{ source('raw', 'e') }}"
    tables.sink(query, "scd2", keys="id").run()
    held_back = sidecar("w", checks=[{"row_count": {"min": 2}, "blocking": True}])
    wrong = tables.write(held_back | {"data/e.csv": "id,note\n1,wrong\n"}).attempt()
    tables.write(sidecar("w") | {"data/e.csv": "id,note\n1,right\n"}).run()
    tables.run(retry_of=wrong.run_id)
    assert [note for _, note, _, _ in history(tables)] == ["right"]


@on(*EVERY_TABLE)
def test_a_window_that_is_run_again_brings_back_no_old_state(tables):
    query = "select 1 as id, day({{ partition_start }}) as note, {{ partition_start.date }} as day"
    tables.write(sidecar("w", partitions=DAYS))
    tables.sink(query, "scd2", keys="id", updated_at="day", window_column="day")
    tables.run(partition="2026-01-01..2026-01-02")
    again = tables.run(partition="2026-01-01")["it.t"]
    assert again.notices == ("passed over 1 row with an older 'day' than its key has",)
    assert history(tables) == [(1, 1, day(1), day(2)), (1, 2, day(2), None)]


@on("sqlite")
def test_a_key_that_has_moved_to_a_later_window_is_not_closed(tables):
    tables.write(sidecar("w", partitions=DAYS))
    for number in (1, 2):
        query = f"select 1 as id, {number} as note, date '2026-01-0{number}' as day"
        query = f"from ({query}) where day = {{{{ partition_start.date }}}}"
        tables.sink(query, "scd2", keys="id", updated_at="day", window_column="day")
        tables.run(partition=f"2026-01-01..2026-01-0{number}")
    assert history(tables) == [(1, 1, day(1), day(2)), (1, 2, day(2), None)]


@on(*EVERY_TABLE)
def test_increments_go_by_updated_at_unless_it_is_far_ahead(tables):
    query = f"select id, note, changed, seq from {EVENTS} where seq > {MARK}"
    tables.sink(query, "scd2", keys="id", updated_at="changed")
    rows = "id,note,changed,seq\n1,new,2020-01-09,1\n1,late,2020-01-05,2\n2,typo,2999-01-01,3\n"
    tables.write({"data/events.csv": rows}).run()
    tables.write({"data/events.csv": f"{rows}2,right,2020-01-10,4\n"}).run()
    assert [row[1] for row in history(tables) if row[-1] is None] == ["new", "right"]


@on(*MYSQLS)
def test_a_key_that_returns_in_another_case_gets_one_version(tables):
    times = "valid_from datetime(6), valid_to datetime(6)"
    tables.sql(f"create table t (id varchar(9), note int, {times})")
    for number, key in enumerate(["bob", "z", "Bob", "Bob"], 1):
        last = load(tables, number, f"select '{key}' as id, 1 as note")
    assert counts(last) == (0, 0, 0)


@on("duckdb", "postgres", "delta")
@pytest.mark.parametrize("policy", ["additive", "follow"])
def test_a_history_and_a_merged_table_are_not_taken_for_each_other(tables, policy):
    options = {"keys": "id", "schema_policy": policy}
    load(tables, 1, values((1, "a")))
    load(tables, 2, values((1, "b")))
    assert tables.refused(values((1, "c")), "merge", **options).code == "PZ0524"
    tables.put(values((1, "a")), "merge", "plain", **options)
    assert tables.refused(values((1, "a")), "scd2", "plain", **options).code == "PZ0524"


@on("sqlite")
def test_an_end_that_is_no_time_is_refused(tables):
    load(tables, 1, values((1, "a")))
    tables.sql("update t set valid_to = ''")
    assert tables.refused(values((1, "a")), "scd2", keys="id").code == "PZ0524"
