import json
import sqlite3
from contextlib import closing

import pytest

import pz_core
from pz_core.connectors.api import Stage
from support.increments import EVENTS, MARK, NEW_EVENTS, appending, merging, synced
from support.projects import into, ref, settings, sidecar

T = "2026-01-01 "


@pytest.mark.parametrize(
    "query",
    [
        NEW_EVENTS,
        synced(),
        f"select e.* from {EVENTS} e join range(99) r(n) on n = id where {MARK} < e.ID",
        f"with s as (select id as n, * from {EVENTS}) select id from s where n > {MARK}",
        ref("inlined"),
    ],
)
def test_each_run_loads_only_what_is_new(feed, query):
    feed.write(a=appending("t", query))
    if "inlined" in query:
        feed.write(sidecar("inlined", materialization="ephemeral"), inlined=NEW_EVENTS)
    assert feed.pz("validate").exit_code == 0
    counts = [feed.add(*rows).run()["lake.t"].rows for rows in ([], [1, 2], [], [3])]
    assert (counts, feed.delivered("lake.t")) == ([0, 2, 0, 1], [1, 2, 3])


@pytest.mark.parametrize("database", ["duck", "lite"])
class TestMerge:
    def test_a_tie_with_the_watermark_is_loaded_once(self, timed, database):
        timed.write(a=merging("t", f"from {EVENTS} where ts >= {MARK}", database))
        timed.add(f"1,a,{T}08:00").run()
        timed.add(f"2,b,{T}08:00").run()
        timed.run()
        assert timed.delivered(f"{database}.t") == [1, 2]

    def test_lookback_finds_a_late_row(self, timed, database):
        timed.write(
            a=merging("t", f"from {EVENTS} where ts > {MARK} - interval 5 minute", database)
        )
        timed.run()
        timed.add(f"1,a,{T}08:00").run()
        assert "stays at" in timed.add(f"2,late,{T}07:58").run()[f"{database}.t"].ranges[0]
        assert timed.delivered(f"{database}.t") == [1, 2]

    @pytest.mark.parametrize("present", [False, True])
    def test_the_greatest_cursor_wins(self, timed, database, present):
        timed.write(a=merging("t", synced(cursor="ts"), database))
        if present:
            timed.add(f"7,first,{T}07:00").run()
        timed.add(f"7,new,{T}09:00", f"7,old,{T}08:00", f"7,new,{T}09:00").run()
        assert timed.delivered(f"{database}.t", "id, note") == [(7, "new")]

    def test_null_and_repeated_keys_write_nothing(self, feed, database):
        feed.write(a=merging("t", f"from {EVENTS}", database)).add("1,a", "1,b")
        error = feed.attempt().error
        assert (error.code, error.message.endswith(": (1)")) == ("PZ0522", True)
        assert feed.add(",c").attempt().error.code == "PZ0521"
        assert feed.delivered(f"{database}.t") == []


def test_each_sink_catches_up_from_where_it_is(feed):
    feed.write(
        sidecar("new", materialization="view", checks=[{"row_count": {"max": 2}}]),
        new=synced() + " join {{ ref('names') }} using (id)",
        names="select range as id from range(9)",
        a=appending("a", ref("new")),
        b=appending("b", ref("new"), "duck"),
    )
    feed.add(1, 2).run("a")
    outcome = feed.add(3).attempt()
    assert feed.delivered("lake.a") == feed.delivered("duck.b") == [1, 2, 3]
    assert outcome.having("failed") == {"check_new_row_count"}
    reported = [event.name for event in outcome.events if hasattr(event, "rows")]
    assert sorted(reported) == sorted(outcome)
    assert reported.index("new") < min(reported.index("a"), reported.index("b"))
    assert (outcome["new"].rows, outcome["names"].rows) == (4, 9)

    feed.write(c=appending("c", ref("new"), "lite")).add(4).attempt()
    assert feed.delivered("lite.c") == feed.delivered("lake.a") == [1, 2, 3, 4]


def test_held_back_rows_are_not_passed_over_and_looking_moves_nothing(feed):
    check = {"accepted_values": {"column": "note", "values": ["x"]}, "blocking": True}
    feed.write(sidecar("a", checks=[check]), a=appending("t", NEW_EVENTS)).add(1).run()
    assert feed.add("2,bad").attempt()["lake.t"].status == "skipped"
    feed.write(sidecar("a", checks=[{"not_null": "id"}]))
    assert feed.pz("test").exit_code == 0
    assert "1 of 1 row" in feed.pz("preview", "a").output
    feed.run()
    assert feed.delivered("lake.t") == [1, 2]


def test_a_fixed_ceiling_holds_the_position_back(feed):
    feed.write(
        settings(vars={"top": 2}), a=appending("t", NEW_EVENTS + " and id <= {{ var('top') }}")
    )
    feed.add(1, 2, 3).run()
    feed.write(settings(vars={"top": 9})).run()
    assert feed.delivered("lake.t") == [1, 2, 3]


@pytest.mark.parametrize(
    "values",
    [
        ["70000000000000000001", "70000000000000000002"],
        ["0.1000000000000000001", "0.1000000000000000002"],
        [T + "08:00:00.000000001", T + "08:00:00.000000002"],
        [T + "10:00:00+02", T + "09:00:00Z"],
        ["2026-01-01", T + "00:00:01"],
    ],
)
def test_a_cursor_is_stored_exactly(timed, values):
    timed.write(a=appending("t", synced(cursor="ts").replace("*", "id")))
    for number, value in enumerate(values):
        timed.add(f"{number},x,{value}").run()
        timed.run()
    assert timed.delivered("lake.t") == [0, 1]


def test_odd_cursors_are_counted_or_refused(feed):
    feed.write(a=appending("t", NEW_EVENTS)).add(1, ",x", ",y")
    assert feed.run()["src_raw__events"].warnings[0].message == "2 rows have a NULL 'id'"
    assert feed.add("2.5,x").attempt().error.code == "PZ0352"


def test_a_cursor_of_the_wrong_type_or_name_is_refused(timed):
    timed.write(a=appending("t", synced(cursor="note"))).add(f"1,x,{T}08:00")
    assert timed.attempt().error.code == "PZ0352"
    timed.write(a=appending("t", synced())).run()
    assert "was 'id'" in timed.write(a=appending("t", synced(cursor="ts"))).attempt().error.message


def test_full_refresh_starts_again_and_may_move_back(feed):
    feed.write(a=merging("t", NEW_EVENTS)).add(5).run()
    feed.write({"data/events.csv": "id,note\n1,x\n"}).run(full_refresh=True)
    feed.add(2).run()
    assert feed.delivered("duck.t") == [1, 2, 5]


class TestWindows:
    @pytest.mark.parametrize(
        "query",
        [
            synced(max_window="2", initial=0),
            f"from {EVENTS} where id > coalesce({MARK}, 0) and id < coalesce({MARK}, 0) + 3",
        ],
    )
    def test_gaps_are_crossed_but_the_future_is_not(self, feed, query):
        feed.write(a=appending("t", query)).add(1, 2, 3, 9)
        assert feed.run()["lake.t"].rows == 2
        assert feed.pz("run", "--until-caught-up").exit_code == 0
        assert feed.add(10).run()["lake.t"].rows == 1
        assert feed.delivered("lake.t") == [1, 2, 3, 9, 10]

    def test_a_retry_says_that_it_does_not_resume_a_catch_up(self, feed):
        feed.write(a=appending("t", synced(max_window=2, initial=0))).add(1, 2, 3, 4, 5)
        feed.write({"out": "in the way"})
        assert feed.pz("run", "--until-caught-up").exit_code == 1
        assert feed.pz("retry").exit_code == 1
        (feed.root / "out").unlink()
        assert "give `pz run --until-caught-up` again" in feed.pz("retry").output
        assert feed.delivered("lake.t") == [1, 2]
        run_id = feed.run().run_id
        [only] = feed.pz("retry").output.splitlines()
        assert only.startswith(f"nothing to retry: the last run, {run_id}, ")

    @pytest.mark.parametrize("name", ["t", "main.t"])
    def test_what_reads_the_sink_back_is_run_once_more_at_the_end(self, feed, name):
        count = f"select count(*) as id from {{{{ source('lite', '{name}') }}}}"
        feed.add(1, 2, 3, 4, 5).write(
            a=appending("t", synced(max_window=2, initial=0), "lite"),
            b=into("total", count),
            c=appending("log", count),
        )
        output = feed.pz("run", "--all", "--until-caught-up").output
        assert (feed.delivered("lake.total"), feed.delivered("lake.log")) == ([5], [2])
        assert "PZ0213: lake.log got its rows before" in output
        assert output.count("note: another run may have more rows") == 3

    def test_a_database_is_asked_whether_ids_lie_beyond_a_gap(self, feed):
        feed.sql("lite", "create table e as select 1 as id union select 9")
        query = synced(max_window=2, initial=0).replace("'raw', 'events'", "'lite', 'e'")
        feed.write(a=appending("t", query)).pz("run", "--until-caught-up")
        assert "id = 9" in feed.pz("state", "show").output
        assert feed.delivered("lake.t") == [1, 9]

    def test_time_stops_at_until_and_at_the_present(self, timed):
        window = {"cursor": "ts", "max_window": "1d", "initial": "2026-01-01"}
        timed.add("1,x,2026-01-01 12:00", "2,x,2026-01-04 00:00", "3,x,2026-01-04 00:01")
        timed.write(a=appending("t", synced(**window, until="2026-01-04")))
        assert "not caught up" in timed.pz("run", "--until-caught-up", "--max-runs", "2").output
        timed.pz("run", "--until-caught-up")
        assert timed.delivered("lake.t") == [1, 2]
        timed.write(a=appending("t", synced(**window | {"max_window": "90000d"})))
        timed.pz("run", "--until-caught-up")
        assert "stays at 2026-01-04 00:01:00" in timed.run()["lake.t"].ranges[0]


class TestState:
    @pytest.fixture
    def loaded(self, feed):
        feed.write(a=appending("a", NEW_EVENTS), b=appending("b", NEW_EVENTS)).add(1).run()
        feed.add(2).run()
        return feed

    def test_positions_are_shown_set_cleared_and_rolled_back(self, loaded):
        def state(*arguments):
            lines = loaded.pz("state", *arguments).output.splitlines()[1:]
            return [line.split(None, 2)[2] for line in lines]

        assert state("show") == ["id = 2", "id = 2"]
        assert state("rollback", "raw.events") == ["id = 1", "id = 1"]
        assert state("set", "raw.events", "-5", "--sink", "lake.a") == ["id = -5"]
        assert state("clear", "raw.events", "--sink", "lake.b") == ["none"]
        assert state("rollback", "raw.events", "--sink", "lake.b") == ["id = 1"]
        assert len(state("show", "--history")) == 6
        assert [loaded.run()[sink].rows for sink in ("lake.a", "lake.b")] == [2, 0]
        assert loaded.delivered("lake.b") == [1, 2, 2]
        assert "did you mean 'raw.events'" in loaded.pz("state", "clear", "raw.event").output
        assert loaded.pz("state", "set", "raw.events", "soon").exit_code == 2

    @pytest.mark.parametrize("damage", ["empty", "cut", "noise", "newer", "row"])
    def test_damaged_state_is_an_error_and_no_reload(self, loaded, damage):
        file = loaded.root / ".pz/state/state.db"
        content = {"empty": b"", "cut": file.read_bytes()[:9000], "noise": b"x" * 5000}
        change = {"newer": "meta set value = '99'", "row": "positions set body = '{'"}
        if damage in content:
            file.write_bytes(content[damage])
        else:
            with closing(sqlite3.connect(file, isolation_level=None)) as db:
                db.execute(f"update {change[damage]}")
        result = loaded.pz("run")
        assert (result.exit_code, "PZ0530" in result.output) == (3, True)
        assert loaded.delivered("lake.a") == [1, 2]

    def test_the_originals_watermarks_are_imported_once(self, feed):
        mark = {"cursor": "id", "type": "bigint", "value": "2", "runId": "r"}
        document = {"version": 1, "watermarks": {"raw.events": mark}}
        feed.write(
            {".pz/state/watermarks.json": json.dumps(document)}, a=appending("a", NEW_EVENTS)
        )
        feed.add(1, 2, 3).run()
        feed.write(b=appending("b", NEW_EVENTS)).run()
        assert (feed.delivered("lake.a"), feed.delivered("lake.b")) == ([3], [1, 2, 3])


def test_drift_is_reported_until_it_is_accepted(feed):
    feed.write(settings(on_source_drift="fail"), a=f"from {EVENTS}").add(1).run()
    feed.write({"data/events.csv": "id,extra\nx,1\n"})
    error = feed.attempt().error
    assert error.code == "PZ0331"
    assert "added extra BIGINT; removed note; retyped id from BIGINT to VARCHAR" in error.message
    assert feed.write(settings(on_source_drift="warn")).run()["src_raw__events"].warnings
    assert feed.pz("schema", "accept", "raw.events").exit_code == 0
    assert not feed.run()["src_raw__events"].warnings


def test_a_position_that_is_set_to_a_day_loses_no_hour_of_it(feed):
    feed.sql("duck", "create table e as select 1 as id, timestamp '2026-01-01 03:00' as ts")
    query = synced(cursor="ts", max_window="6h", initial="2025-01-01")
    feed.write(a=appending("t", query.replace("'raw', 'events'", "'duck', 'e'")))
    feed.pz("state", "set", "duck.e", "2026-01-01")
    assert feed.run()["lake.t"].rows == 1


def test_a_window_too_narrow_to_move_is_warned_of(timed):
    timed.write(a=appending("t", synced(cursor="ts", max_window="12h", initial="2026-01-01")))
    timed.add("1,x,2026-01-02").run()
    assert timed.run()["src_raw__events"].warnings[0].code == "PZ0213"


def test_a_cursor_that_is_cast_to_text_decides_no_merge(feed):
    query = NEW_EVENTS.replace("*", "1 as k, id::varchar as id")
    assert feed.write(a=merging("t", query, keys="k")).add(9, 10).attempt().error.code == "PZ0522"


def test_no_new_rows_keep_a_sqlite_number_a_number(feed):
    feed.sql("lite", "create table e (id integer, n numeric)", "insert into e values (1, 2.5)")
    query = synced().replace("*", "n * 2 as n").replace("'raw', 'events'", "'lite', 'e'")
    feed.write(a=appending("t", query))
    assert [feed.run()["lake.t"].rows for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("connection", ["lake", "duck"])
@pytest.mark.parametrize("selected", ["*", "note", "id where id < 3"])
def test_a_sink_that_goes_to_replace_and_back_has_each_row_once(feed, connection, selected):
    columns, _, condition = selected.partition(" where ")
    incremental = appending("t", f"select {columns} from ({NEW_EVENTS})", connection)
    whole = f"select {columns} from {EVENTS} where {condition or 'true'}"
    feed.write(a=incremental).add("1,a").run()
    feed.write(a=into("t", whole, connection, strategy="replace")).add("2,b", "3,c").run()
    feed.write(a=incremental).run()
    feed.add("4,d").run()
    found = feed.delivered(f"{connection}.t", "note" if columns == "note" else "id")
    assert found == (list("abcd") if columns == "note" else [1, 2, 3, 4])


@pytest.mark.parametrize(
    "whole",
    [
        into("t", f"select id as n, note from {EVENTS} limit 0", "duck", strategy="replace"),
        into("t", f"select id as n, 0 as id from {EVENTS}", "duck", strategy="replace"),
        merging("t", f"select id as n from {EVENTS}", keys="n"),
    ],
    ids=["emptied", "another id", "merged"],
)
def test_other_full_writes_between_increments_lose_and_repeat_nothing(feed, whole):
    incremental = appending("t", f"select id as n, 0 as id, note from ({NEW_EVENTS})", "duck")
    feed.write(a=incremental).add(1, 2).run()
    feed.write(a=whole).add(3).run()
    feed.write(a=incremental).add(4).run()
    assert feed.delivered("duck.t", "n") == [1, 2, 3, 4]


def test_a_full_write_whose_extent_cannot_be_told_is_warned_of(feed):
    feed.write(a=appending("t", NEW_EVENTS)).add(1).run()
    feed.write(a=into("t", f"select note from {EVENTS} where id < 3")).add(2, 3)
    assert "taken to be 3" in feed.run()["lake.t"].warnings[0].message
    assert feed.pz("state", "clear", "raw.events", "--sink", "lake.t").exit_code == 0
    assert feed.run()["lake.t"].warnings == ()


def test_a_retry_that_does_not_write_says_that_rows_are_left(feed):
    feed.write(a=appending("t", synced(max_window=3, initial=0))).add(1, 2, 3, 4)
    assert feed.run(retry_of=feed.run().run_id)["lake.t"].behind


def test_a_replace_from_elsewhere_leaves_no_position(feed):
    feed.write(a=appending("t", NEW_EVENTS)).add(1).run()
    feed.write(a=into("t", "select 0 as id, 'x' as note")).run()
    feed.write(a=appending("t", NEW_EVENTS)).run()
    assert feed.delivered("lake.t") == [0, 1]


@pytest.mark.parametrize("connection", ["raw", "duck", "lite"])
def test_a_source_that_has_fallen_below_the_position_is_warned_of(feed, connection):
    def warnings_with(*ids):
        feed.write({"data/events.csv": "id,note\n"}).add(*ids)
        if connection != "raw":
            inserts = (f"insert into events values ({each})" for each in ids)
            creating = "create table if not exists events (id integer)"
            feed.sql(connection, creating, "delete from events", *inserts)
        return [each.message for each in feed.run()[f"src_{connection}__events"].warnings]

    feed.write(a=appending("t", NEW_EVENTS.replace("'raw'", f"'{connection}'")))
    assert warnings_with(4, 5) == warnings_with(4, 5) == warnings_with() == []
    [message] = warnings_with(1, 2)
    assert "every 'id' is below the position 5" in message


@pytest.mark.parametrize(("once", "ids"), [(1, [1, 1, 2, 3, 4]), (4, [1, 2, 3, 4, 4])])
def test_a_one_off_append_of_some_rows_leaves_the_position(feed, once, ids):
    feed.write(a=appending("t", NEW_EVENTS)).add(1, 2).run()
    outcome = feed.write(a=appending("t", f"from {EVENTS} where id = {once}")).add(3, 4).run()
    assert "taken to be 2" in outcome["lake.t"].warnings[0].message
    feed.write(a=appending("t", NEW_EVENTS)).run()
    assert feed.delivered("lake.t") == ids


@pytest.mark.parametrize("changed", ["ts::date", "ts - interval 5 hour"])
def test_a_column_that_only_has_the_cursors_name_sets_no_position(timed, changed):
    whole = f"select id, {changed} as ts from {EVENTS} e where note = 'ok'"
    incremental = appending("t", f"{whole} and e.ts > {MARK}")
    timed.write(a=incremental).add("1,no,2026-01-01 08:00", "2,ok,2026-01-01 09:00").run()
    timed.write(a=into("t", whole)).run()
    timed.write(a=incremental).add("3,ok,2026-01-01 10:00").run()
    assert timed.delivered("lake.t") == [2, 3]


def test_a_renamed_source_that_loads_from_the_start_is_warned_of(feed):
    def both(name):
        return appending("t", f"{NEW_EVENTS} union all {NEW_EVENTS.replace('events', name)}")

    feed.write({f"data/{name}.csv": "id,note\n5,x\n" for name in ("old", "new")}).add(1)
    feed.write(a=both("old")).run()
    assert "held rows already" in feed.write(a=both("new")).run()["lake.t"].warnings[0].message


def test_two_sinks_of_one_table_do_not_warn_of_each_other(feed):
    feed.write(a=appending("t", NEW_EVENTS, "duck"), b=appending("main.t", NEW_EVENTS, "duck"))
    assert [node.warnings for node in feed.add(1).run().values() if node.warnings] == []
    assert "held rows already" in feed.run(full_refresh=True)["duck.t"].warnings[0].message


def test_a_full_refresh_whose_first_window_is_empty_is_warned_of(feed):
    feed.write(a=appending("t", synced(max_window=2, initial=0))).add(3)
    assert feed.pz("run", "--until-caught-up").exit_code == 0
    assert "held rows already" in feed.run(full_refresh=True)["lake.t"].warnings[0].message


@pytest.mark.parametrize(
    ("strategy", "query", "taken"),
    [
        ({"strategy": "merge", "keys": "id"}, f"select id from {EVENTS} where id <> 3", 1),
        ({"strategy": "replace"}, f"select 2::bigint as id from {EVENTS} limit 3", 2),
        ({"strategy": "replace"}, f"select id from {EVENTS}, range(2) where id < 3", 2),
    ],
    ids=["a merge of some rows", "another column of its name", "as many rows by chance"],
)
def test_a_position_that_is_only_a_guess_is_warned_of(feed, strategy, query, taken):
    feed.write(a=appending("t", NEW_EVENTS, "duck")).add(1).run()
    outcome = feed.write(a=into("t", query, "duck", **strategy)).add(2, 3, 4).run()
    assert f"taken to be {taken}" in outcome["duck.t"].warnings[0].message


def test_a_full_merge_from_another_name_of_the_source_is_warned_of(feed):
    feed.write(a=appending("t", NEW_EVENTS, "duck")).add(1).run()
    other = "from {{ source('raw', 'all_events', path: 'events.csv') }}"
    [warning] = feed.write(a=merging("t", other)).add(2).run()["duck.t"].warnings
    assert (warning.code, "taken to be 1" in warning.message) == ("PZ0352", True)


@pytest.mark.parametrize("between", ["an empty merge", "a failed refresh", "one source is set"])
def test_a_position_stays_in_doubt_until_it_is_set(feed, monkeypatch, between):
    others = "{{ source('raw', 'others') }}"
    both = f"{NEW_EVENTS} union all from {others} where id > {{{{ watermark('raw', 'others') }}}}"
    whole = f"from {EVENTS} union all from {others}"
    before_commit = Stage.before_commit

    def fail_at_commit(**options):
        def fail(stage, receipt=""):
            before_commit(stage, receipt)
            raise pz_core.ConnectorError("PZ0313", "the commit failed", "try again")

        with monkeypatch.context() as patch:
            patch.setattr(Stage, "before_commit", fail)
            assert feed.attempt(**options).error.message == "the commit failed"

    feed.write({"data/others.csv": "id,note\n9,x\n"}, a=appending("t", both, "duck")).add(1).run()
    feed.write(a=into("t", whole, "duck", strategy="replace")).add(2)
    fail_at_commit()
    if between == "an empty merge":
        feed.write(a=merging("t", f"{whole} limit 0")).run()
    feed.write(a=appending("t", both, "duck"))
    if between == "a failed refresh":
        fail_at_commit(full_refresh=True)
    if between == "one source is set":
        feed.pz("state", "set", "raw.others", "9")
    assert "position in raw.events may not match" in feed.attempt().error.message
    feed.pz("state", "set", "raw.events", "1")
    feed.pz("state", "set", "raw.others", "9")
    feed.run()
    assert feed.delivered("duck.t") == [1, 2, 9]


def test_a_cursor_may_have_nothing_before_its_point(feed):
    query = synced().replace("sync:", "columns: {id: 'decimal(2,2)'}, sync:")
    feed.write(a=appending("t", query))
    assert [feed.add(row).run()["lake.t"].rows for row in ("-0.25,x", "0.5,x", "0.75,x")] == [1] * 3
