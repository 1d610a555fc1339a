"""Incremental SQL is warned of when, and only when, its result differs from a full rebuild's."""

# ruff: noqa: E501 - a case reads best on one line

import re
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from support.increments import EVENTS, MARK, NEW_EVENTS, Feed, appending, merging, synced
from support.projects import into, place, ref, sidecar

NAMES = "{{ source('raw', 'names') }}"
NAMES_MARK = "{{ watermark('raw', 'names') }}"
NEW = f"from {EVENTS} where id > {MARK}"
CHANGED = f"select k {NEW}"
A = "{{ ref('a') }}"
LOADS = [
    (["1,1,10,true,2026-01-01 08:00", "2,1,5,false,2026-01-02 09:00", "3,2,7,false,2026-01-02 12:00"], ["1,ann,1"]),
    (["4,1,1,false,2026-01-02 18:00", "5,3,2,false,2026-01-03 10:00"], ["2,bob,2"]),
    (["6,2,4,false,2026-01-03 11:00"], ["3,cy,3"]),
]  # fmt: skip


def by(keys, query):
    return merging("t", query, "lite", keys=keys.split())


def added(query):
    return appending("t", query, "lite")


def daily(floor, day="ts::date", group="1"):
    return by(
        "d", f"select {day} as d, sum(v) as s from {EVENTS} where ts {floor} group by {group}"
    )


# The last pipeline has the fault, on the line that ends in `--`, or else on its last.
UNSAFE = {
    "totals": ("partial", [by("k", f"select k,\nsum(v) as s --\n{NEW} group by k")]),
    "totals, added": ("partial", [added(f"select k, count(*) as n {NEW} group by all")]),
    "one total": ("partial", [by("k", f"select 1 as k, sum(v) as s {NEW}")]),
    "totals below": ("partial", [NEW, by("k", f"select k, avg(v) as s from {A} group by 1")]),
    "totals of a sync": ("partial", [synced(), by("k", f"select k, sum(v) v from {A} group by k")]),
    "greatest value": ("partial", [by("k", f"select k, max(v) as v {NEW} group by k")]),
    "rollup": (
        "partial",
        [by("k", f"select coalesce(k, 0) k, sum(v) s from {EVENTS} e where k in ({CHANGED}) group by rollup(e.k)")],
    ),
    "another table's id": (
        "partial",
        [by("id", f"select n.id, sum(v) s from {EVENTS} e left join range(9) n(id) on k = n.id where e.id > {MARK} group by n.id")],
    ),
    "pivot": ("partial", [NEW, by("k", f"pivot {A} on flag in (false as unflagged) using sum(v) group by k")]),
    "running sum": ("partial", [by("id", f"select id, sum(v) over (order by id) as s {NEW}")]),
    "lag": ("partial", [added(f"select id, lag(v) over (partition by k order by id) as p {NEW}")]),
    "first row": (
        "partial",
        [by("k", f"{NEW} qualify row_number() over (partition by k order by id) = 1")],
    ),
    "numbers": (
        "partial",
        [added(f"select id, row_number() over (partition by k order by id desc) as n {NEW}")],
    ),
    "largest row": ("partial", [by("k", f"select distinct on (k) * {NEW} order by k, v desc")]),
    "share": ("partial", [NEW, by("id", f"select id, v / (select sum(v) from {A}) s from {A}")]),
    "latest by other keys": (
        "stays",
        [by("id", f"{NEW} qualify row_number() over (partition by k order by id desc) = 1")],
    ),
    "filtered total": ("depends on", [by("k", f"select k, sum(v) filter (id > {MARK}) s from {EVENTS} group by k")]),
    "filtered latest": ("partial", [by("k", f"select k, max(id) filter (flag) as id {NEW} group by k")]),
    "above the load's mean": ("partial", [NEW, added(f"from {A} where v > (select avg(v) from {A})")]),
    "valid until": ("old rows", [by("id", f"from (select id, lead(id) over (partition by k order by id) n from {EVENTS}) where id > {MARK}")]),
    "is current": ("old rows", [by("id", f"from (select id, row_number() over (partition by k order by id desc) = 1 c from {EVENTS}) where id > {MARK}")]),
    "percentile": ("old rows", [by("id", f"from (select id, cume_dist() over (order by id) c from {EVENTS}) where id > {MARK}")]),
    "latest of all, by other keys": ("stays", [by("id", f"from (from {EVENTS} qualify row_number() over (partition by k order by id desc) = 1) where id > {MARK}")]),
    "total on each row": ("old rows", [by("id", f"from (select id, sum(v) over (partition by k) s from {EVENTS}) where id > {MARK}")]),
    "changed keys, added": ("repeated", [added(f"select k, sum(v) s from {EVENTS} where k in ({CHANGED}) group by k")]),
    "whole days, added": ("repeated", [added(f"select ts::date d, sum(v) s from {EVENTS} where ts >= {MARK}::date group by d")]),
    "lookback": ("partial", [daily(f"> {MARK} - interval 1 day")]),
    "days by month": ("partial", [daily(f">= date_trunc('day', {MARK})", "date_trunc('month', ts)")]),
    "limit": ("LIMIT", [added(f"{NEW} order by id limit 2")]),
    "limit below": ("LIMIT", [NEW, added(f"from {A}\norder by id\nlimit 2")]),
    "inner join": ("partner", [added(f"select e.id from {EVENTS} e\njoin {NAMES} using (k) --\nwhere e.id > {MARK}")]),
    "inner join below": ("partner", [NEW, by("id", f"select a.id from {A} a join {NAMES} n on n.k = a.k")]),
    "left join made inner": ("partner", [NEW, added(f"select id from {A} left join {NAMES} n using (k) where n.name <> ''")]),
    "changed keys and a dimension": (
        "partner",
        [by("k", f"select k, sum(v) s from {EVENTS} join {NAMES} using (k) where k in ({CHANGED}) group by k")],
    ),
    "buckets of days": ("partial", [daily(f">= date_trunc('day', {MARK})", "time_bucket(interval 7 day, ts)")]),
    "comma join": ("partner", [NEW, by("id", f"select a.id from {A} a, {NAMES} n where n.k = a.k")]),
    "in a dimension": ("partner", [added(f"{NEW} and k in (select k from {NAMES})")]),
    "two increments": (
        "never meet",
        [added(f"select e.id from {EVENTS} e join {NAMES} n using (k) where e.id > {MARK} and n.n > {NAMES_MARK}")],
    ),
    "self join": ("never meet", [NEW, added(f"select x.id from {A} x join {A} y on y.id = x.id - 1")]),
    "or": ("old rows", [added(f"{NEW} or flag")]),
    "totals of an or": ("partial", [by("k", f"select k, sum(v) s {NEW} or flag group by k")]),
    "only a flag": ("depends on", [added(f"select id from (select *, id > {MARK} from {EVENTS})")]),
    "union": ("UNION", [added(f"select id {NEW}\nunion all\nselect k from {NAMES}")]),
    "on": (
        "old row",
        [added(f"select e.id from {EVENTS} e left join {NAMES} n on n.k = e.k and e.id > {MARK}")],
    ),
    "left join to new rows": (
        "old row",
        [NEW, by("k", f"select k, arg_max(v, id) as v from {NAMES} left join {A} using (k) group by k")],
    ),
    "not in new rows": ("old row", [NEW, added(f"from {NAMES} where k not in (select k from {A})")]),
}  # fmt: skip

SAFE = {
    "rows": [added(f"select id, v * 2 as w, upper(k::varchar) as u {NEW} and v > 1")],
    "first load spelt out": [added(f"{NEW} or {MARK} is null")],
    "first load first": [added(f"from {EVENTS} where ({MARK} is null or id > {MARK}) and v > 0")],
    "either of two": [added(f"from {EVENTS} where (id > {MARK} and flag) or (id > {MARK} and v < 7)")],
    "or, merged": [by("id", f"{NEW} or flag")],
    "latest row": [by("k", f"{NEW} qualify row_number() over (partition by k order by id desc) = 1")],
    "latest row below": [
        f"select *, k as key, rank() over (partition by k order by id desc) as n {NEW}",
        by("key", f"select key, v from {A} where n = 1"),
    ],
    "latest of all": [by("k", f"from (select *, row_number() over (partition by k order by id desc) n from {EVENTS}) where n = 1 and id > {MARK}")],
    "latest values": [by("h", f"select md5(k::varchar) h, max(id) id, arg_max(v, id) v {NEW} group by k")],
    "distinct on": [by("k", f"select distinct on (k) k, v {NEW} order by k, id desc")],
    "latest by a join": [
        NEW,
        by("k", f"select x.* from {A} x join (select k, max(id) id from {A} group by k) y using (k, id)"),
    ],
    "keys": [by("k", f"select distinct k {NEW}")],
    "by the cursor": [by("id", f"select id, sum(v) as s {NEW} group by id")],
    "whole days": [daily(f">= date_trunc('day', {MARK})")],
    "whole days by name": [daily(f">= {MARK}::date - interval 1 day", "date_trunc('day', ts)", "d")],
    "hours of whole days": [daily(f">= date_trunc('day', coalesce({MARK}, '2020-01-01'))", "date_trunc('hour', ts)", "all")],
    "whole buckets": [daily(f">= time_bucket(interval 12 hour, {MARK})", "time_bucket(interval 12 hour, ts)")],
    "whole months": [daily(f">= date_trunc('month', {MARK})", "strftime(ts, '%Y-%m')")],
    "whole days below": [
        f"select ts::date as day, * from {EVENTS} where ts >= date_trunc('day', {MARK})",
        by("day k", f"select day, k, sum(v) as s from {A} group by day, k"),
    ],
    "changed keys": [by("k", f"select k, sum(v) s from {EVENTS} where k in ({CHANGED}) group by k")],
    "changed keys and NULL": [by("k", f"select k, sum(v) s from {EVENTS} where k in ({CHANGED}) or k is null group by k")],
    "changed keys after the window": [by("id", f"from (select id, k, lead(id) over (partition by k order by id) n from {EVENTS}) where k in ({CHANGED})")],
    "new ids": [added(f"from {EVENTS} where id in (select id {NEW})")],
    "changed keys, running": [
        f"from {EVENTS} where k in ({CHANGED})",
        by("id", f"select id, sum(v) over (partition by k order by id) as s from {A}"),
    ],
    "changed keys, joined": [
        by("k", f"with c as (select distinct k {NEW}) select e.k, sum(v) s from {EVENTS} e join c on c.k = e.k group by e.k")
    ],
    "changed keys, exists": [
        by("k", f"select k, sum(v) s from {EVENTS} e where exists ({NEW.replace(' where', ' n where')} and n.k = e.k) group by k")
    ],
    "days since the first new row": [
        NEW,
        by("d", f"select ts::date d, sum(v) s from {EVENTS} where ts::date >= (select min(ts::date) from {A}) group by 1"),
    ],
    "window before the filter": [added(f"from (select id, sum(v) over (order by id) s from {EVENTS}) where id > {MARK}")],
    "left join": [added(f"select e.id from {EVENTS} e left join {NAMES} using (k) where e.id > {MARK}")],
    "join to constants": [added(f"select id, w from {EVENTS} join (values (1, 'a')) t(k, w) using (k) where id > {MARK}")],
    "new on either side": [
        by("id", f"select id, name from {EVENTS} e join {NAMES} n using (k) where e.id > {MARK} or n.n > {NAMES_MARK}")
    ],
    "union of new rows": [added(f"select id {NEW} union all select n from {NAMES} where n > {NAMES_MARK}")],
    "union, merged": [by("id", f"select id {NEW} union all select -k from {NAMES}")],
}  # fmt: skip


def project_of(folder, queries):
    feed = Feed(folder / "project", "id,k,v,flag,ts").write({"data/names.csv": "k,name,n\n"})
    return feed.write(**dict(zip("ab", queries, strict=False)))


def agreeing_tables(feed, tables):
    """Those that hold the same rows after the three loads as after a rebuild."""

    def contents():
        with feed.database("lite") as db:
            return {name: Counter(db.execute(f"select * from {name}")) for name in tables}

    for events, names in LOADS:
        feed.write({"data/names.csv": feed.text("data/names.csv") + "\n".join(names) + "\n"})
        feed.add(*events).run()
    loaded = contents()
    shutil.rmtree(feed.root / "out")
    feed.run(full_refresh=True)
    return {name for name, rows in contents().items() if rows == loaded[name]}


def test_all_safe_sql_and_no_other_agrees_with_a_rebuild(tmp_path):
    """In one project, which is several times quicker. Each case has a connection of its own."""
    cases = SAFE | {name: queries for name, (_, queries) in UNSAFE.items()}
    feed, names = project_of(tmp_path, []), {}
    connections = feed.text("connections.yml")
    for number, (name, queries) in enumerate(cases.items()):
        names[f"t{number}"] = name
        connections += f"raw{number}: {{connector: localfiles, root: data}}\n"
        for pipeline, query in zip("ab", queries, strict=False):
            own = re.sub(r"(?<=')(raw|t)(?=',)|(?<=ref\(')a", rf"\g<0>{number}", query)
            feed.write(**{f"{pipeline}{number}": own})
    feed.write({"connections.yml": connections})
    assert {names[table] for table in agreeing_tables(feed, names)} == set(SAFE)


@pytest.mark.parametrize(("word", "queries"), UNSAFE.values(), ids=list(UNSAFE))
def test_sql_that_goes_wrong_is_warned_of_where_it_stands(tmp_path, word, queries):
    feed = project_of(tmp_path, queries)
    [warning] = feed.compile().warnings
    lines = queries[-1].split("\n")
    line = next((n for n, text in enumerate(lines, 1) if text.endswith("--")), len(lines))
    assert place(warning) == ("PZ0226", f"pipelines/{'ab'[len(queries) - 1]}.sql", line)
    assert word in warning.message
    assert warning.message.endswith("lite.t")


@pytest.mark.parametrize("queries", SAFE.values(), ids=list(SAFE))
def test_safe_sql_is_quiet(tmp_path, queries):
    assert project_of(tmp_path, queries).compile().warnings == ()


@pytest.mark.parametrize("name", ["totals", "lookback"])
def test_the_mend_that_a_warning_shows_is_right(tmp_path, name):
    [query] = UNSAFE[name][1]
    feed = project_of(tmp_path, [query])
    mend = feed.compile().warnings[0].hint.split("\n")[2]
    feed.write(a=re.sub("where .* group by", f"{mend} group by", query))
    assert feed.compile().warnings == ()
    assert agreeing_tables(feed, ["t"]) == {"t"}


def test_the_mend_for_totals_keeps_the_group_of_null(tmp_path):
    query = by("g", f"select coalesce(k, 0) as g, sum(v) as s {NEW} group by k")
    feed = project_of(tmp_path, [query]).add("0,,9,true,2026-01-01 07:00")
    mend = feed.compile().warnings[0].hint.split("\n")[2]
    feed.write(a=re.sub("where .* group by", f"{mend} group by", query)).add("1,1,1,true,").run()
    assert feed.sql("lite", "select * from t order by g") == [(0, 9), (1, 1)]


@pytest.mark.parametrize(
    "queries",
    [
        [added(f"{NEW} and id between 0 and 4")],
        [NEW, added(f"from {A} where 4 >= id")],
        [added(f"from (from {EVENTS} where ts::date < today()) where ts > {MARK}")],
        [added(f"{NEW} using sample 2")],
    ],
)
def test_a_limit_that_the_position_passes_is_warned_of(tmp_path, queries):
    [warning] = project_of(tmp_path, queries).compile().warnings
    assert "the position moves past" in warning.message


def test_an_ephemerals_fault_is_shown_in_its_own_file(feed):
    feed.write(
        sidecar("a", materialization="ephemeral"),
        a=f"select note,\ncount(*) as n\n{NEW} group by note",
        b=by("note", ref("a")),
    )
    assert [place(each) for each in feed.compile().warnings] == [("PZ0226", "pipelines/a.sql", 2)]


def test_a_fault_is_followed_down_a_long_chain_that_forks_at_every_step(feed):
    chain = {
        f"p{n + 1}": f"select id, v + 1 as v from {{{{ ref('p{n}') }}}} union all {ref(f'p{n}')}"
        for n in range(60)
    }
    feed.write(p0=f"select id, 1 as v {NEW}", **chain)
    feed.write(last=by("v", f"select v, count(*) as n from ({ref('p60')}) group by v"))
    assert [each.file for each in feed.compile().warnings] == ["pipelines/last.sql"]


def test_a_very_deep_query_is_no_crash(feed):
    deep = "from (" * 150 + "%s" + ")" * 150
    assert feed.write(a=added(deep % NEW)).problem().code == "PZ0105"
    feed.write(sidecar("a", materialization="ephemeral"), a="select 1", b=added(deep % ref("a")))
    assert feed.compile().warnings == ()


def test_a_null_test_that_means_more_than_the_comparison_is_not_dropped(feed):
    query = f"from {EVENTS} where id > coalesce({MARK}, 5) or {MARK} is null"
    assert feed.write(a=added(query)).problem().code == "PZ0224"


def test_a_spelt_out_first_load_is_still_pushed_into_the_read(feed):
    assert "new rows by id" in feed.write(a=added(f"{NEW} or {MARK} is null")).pz("plan").output


def test_the_hint_for_a_replace_does_not_lead_to_partial_totals(feed):
    hint = feed.write(a=into("t", f"select note, count(*) {NEW} group by 1")).problem().hint
    assert "sync: { mode: mirror }" in hint.splitlines()[0]


class TestChecks:
    def test_those_that_need_all_rows_say_that_they_see_only_new_ones(self, timed):
        checks = [{"unique": "note"}, {"row_count": {"max": 9}}, {"not_null": "id"}]
        timed.write(sidecar("b", checks=checks), a=NEW_EVENTS, b=added(ref("a")))
        assert [each.line for each in timed.compile().warnings] == [3, 4]
        timed.add("1,x,2026-01-01").run()
        outcome = timed.add("2,x,2026-01-01").run()
        assert "passes a key that an earlier load had" in outcome["check_b_unique_note"].notices[0]
        assert outcome["check_b_not_null_id"].notices == ()

    @pytest.mark.parametrize(("hours", "status"), [(1, "success"), (30, "failed")])
    def test_an_empty_loads_freshness_is_that_of_the_position(self, timed, hours, status):
        timed.write(
            sidecar("a", checks=[{"freshness": {"column": "seen", "max_age": "1d"}}]),
            a=added(f"select id, ts as seen from {EVENTS} where ts > {MARK}"),
        )
        timed.add(f"1,x,{datetime.now(UTC) - timedelta(hours=hours):%F %T}").attempt()
        outcome = timed.attempt()
        assert (outcome["a"].rows, outcome["check_a_freshness_seen"].status) == (0, status)
        assert timed.pz("validate").exit_code == 0
