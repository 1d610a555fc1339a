"""What the compiler makes of watermark(), sync and partitions."""

import pytest

from pz_core.connectors.api import Strategy
from pz_core.graph import SinkNode
from support.increments import EVENTS, MARK, NEW_EVENTS, appending, merging, synced
from support.projects import into, place, ref, settings, sidecar

DAILY = {"every": "day", "start": "2026-01-01"}
WINDOWED = "from {{ source('raw', 'events', window_column: 'ts') }}"


@pytest.mark.parametrize(
    ("query", "code"),
    [
        (f"from {EVENTS} where id = {MARK}", "PZ0224"),
        (f"from {EVENTS} where id + 1 > {MARK}", "PZ0224"),
        (f"from {EVENTS} where id > {MARK} + other", "PZ0224"),
        (f"from {EVENTS} where id > {MARK} + (select 1)", "PZ0224"),
        (f"from {EVENTS} where id between {MARK} and 9", "PZ0224"),
        (f"from {EVENTS} where id > '{MARK}'", "PZ0224"),
        ("select '{{ partition_start }}'::date", "PZ0104"),
        (f"select {MARK} from {EVENTS}", "PZ0224"),
        (f"from {EVENTS} e, range(3) r(id) where r.id > {MARK}", "PZ0224"),
        (f"from (select id * 2 as id from {EVENTS}) where id > {MARK}", "PZ0224"),
        (f"from {{{{ source('raw', 'orders') }}}} where id > {MARK}", "PZ0224"),
        (f"{NEW_EVENTS} and ts > {MARK}", "PZ0224"),
        (f"from {EVENTS} where id < {MARK}", "PZ0351"),
        (f"{synced()} where id > {MARK}", "PZ0225"),
        (synced(mode="cdc"), "PZ0213"),
        (synced(max_window="2"), "PZ0213"),
        (synced(max_window="2d", initial=0), "PZ0213"),
        (synced(max_window="2", initial="2026-01-01"), "PZ0213"),
        (synced(max_window=0, initial=0), "PZ0213"),
        (synced(max_window=2, initial=5, until=5), "PZ0213"),
        (synced(initial="soon"), "PZ0213"),
    ],
)
def test_a_wrong_incremental_read_is_refused_at_its_line(feed, query, code):
    assert place(feed.write(a=merging("t", query)).problem()) == (code, "pipelines/a.sql", 2)


@pytest.mark.parametrize("read", [NEW_EVENTS, synced()])
def test_new_rows_alone_may_not_replace_or_silently_append(feed, read):
    feed.write(a=read, b=into("b", ref("a")), c=into("c", ref("a"), strategy="append"))
    assert [problem.code for problem in feed.problems()] == ["PZ0335", "PZ0214"]


def test_an_unbounded_reader_sees_every_row(feed):
    feed.write(a=appending("a", NEW_EVENTS), b=into("b", f"from {EVENTS}"))
    feed.add(1).run()
    feed.add(2).run()
    assert feed.delivered("lake.a") == feed.delivered("lake.b") == [1, 2]
    assert "not every reader is bounded" in feed.pz("plan").output


def test_a_join_of_two_incremental_reads_is_warned_of_and_a_union_is_not(feed):
    other = "from {{ source('raw', 'orders') }} where id > {{ watermark('raw', 'orders') }}"
    feed.write(a=NEW_EVENTS, b=other, c=merging("c", f"{ref('a')} union all by name {ref('b')}"))
    assert not feed.compile().warnings
    feed.write(c=merging("c", ref("a") + " join {{ ref('b') }} using (id)"))
    assert [warning.code for warning in feed.compile().warnings] == ["PZ0226"]


def test_errors_keep_their_line_and_bounds_their_secret(feed, monkeypatch):
    monkeypatch.setenv("START", "7654321")
    query = f"select id,\nnope\nfrom {EVENTS}\nwhere id > coalesce({MARK}, {{{{ env('START') }}}})"
    feed.write(
        settings(env="START"),
        a=merging("t", query.replace("{{ env('START') }}", "'{{ env('START') }}'")),
    )
    assert place(feed.add(1).attempt().error) == ("PZ0501", "pipelines/a.sql", 3)
    feed.pz("compile")
    assert b"7654321" not in feed.artifacts()


@pytest.mark.parametrize(
    ("files", "pipelines", "word"),
    [
        ({}, {"a": into("t", "select 1")}, "window_column"),
        ({}, {"a": into("t", "select 1", strategy="append")}, "twice"),
        ({}, {"a": WINDOWED, "b": WINDOWED}, "one window"),
        ({}, {"a": ref("b"), "b": NEW_EVENTS}, "incremental"),
        (
            sidecar("b", partitions=DAILY | {"every": "hour"}),
            {"a": "select 1", "b": ref("a")},
            "hour",
        ),
        ({}, {"a": "select 1", "b": "select {{ partition_end }}"}, "not partitioned"),
        ({}, {"a": "select 1", "b": into("t", "select 1", window_column="d")}, "not partitioned"),
    ],
)
def test_partitions_that_would_lose_or_repeat_rows_are_refused(feed, files, pipelines, word):
    problem = feed.write(sidecar("a", partitions=DAILY) | files, **pipelines).problem()
    assert (problem.code, word in problem.render()) == ("PZ0260", True)


READS_OF_THE_WINDOW = [
    "select {{ partition_start.date }}",
    "select getvariable('partition_start')",
    "from query($$select {{ partition_end }}$$)",
    "pivot (select 'a' as k, {{ partition_end }} as v) on k using max(v)",
]


@pytest.mark.parametrize("query", READS_OF_THE_WINDOW)
def test_a_read_of_the_window_is_seen_however_it_is_written(feed, query):
    assert feed.write(a=query).problem().code == "PZ0260"
    feed.write(sidecar("a", partitions=DAILY, materialization="view"))
    assert feed.compile().nodes["a"].materialization == "table"


@pytest.mark.parametrize(
    ("value", "materialization"),
    [("getvariable('mine')", "table"), ("getvariable(lower('A'))", "table"), ("1", "view")],
)
def test_a_view_may_read_no_variable(feed, value, materialization):
    feed.write(sidecar("a", materialization="view"), a=f"select {value}")
    assert feed.compile().nodes["a"].materialization == materialization


def give_sinks_a_new_strategy(monkeypatch, **properties):
    neither = {
        "overwrites_by_key": False,
        "removes_other_rows": False,
        "duplicates_on_repeat": False,
        "keeps_history": False,
    }
    strategy = Strategy(name="new", verb="Writes", **neither | properties)
    monkeypatch.setattr(SinkNode, "strategy", strategy)


@pytest.mark.parametrize(("overwrites_by_key", "effect"), [(True, "overwrites"), (False, "adds")])
def test_a_new_strategy_is_warned_of_by_its_properties(
    feed, monkeypatch, overwrites_by_key, effect
):
    give_sinks_a_new_strategy(monkeypatch, overwrites_by_key=overwrites_by_key)
    totals = f"select note, count(*) from {EVENTS} where id > {MARK} group by note"
    [warning] = feed.write(a=into("t", totals)).compile().warnings
    assert (warning.code, effect in warning.message) == ("PZ0226", True)


@pytest.mark.parametrize(
    ("quality", "code"), [("removes_other_rows", "PZ0335"), ("duplicates_on_repeat", "PZ0214")]
)
def test_a_new_strategy_is_refused_by_its_properties(feed, monkeypatch, quality, code):
    give_sinks_a_new_strategy(monkeypatch, **{quality: True})
    assert feed.write(a=merging("t", NEW_EVENTS)).problem().code == code
    feed.write(sidecar("a", partitions=DAILY), a=merging("t", "select 1 as id"))
    assert feed.problem().code == "PZ0260"


def test_a_limit_on_an_incremental_read_is_warned_of(feed):
    [warning] = feed.write(a=merging("t", NEW_EVENTS + " order by id limit 2")).compile().warnings
    assert warning.code == "PZ0226"
