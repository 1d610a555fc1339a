"""Every row once, whatever is selected, fails, overlaps or is killed."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import pz_core
from support.increments import EVENTS, NEW_EVENTS, Feed, appending, merging
from support.killing import run_killed
from support.projects import ENDLESS, into, ref, settings, sidecar

SINKS = {"a": "lake.a", "b": "duck.b", "c": "lite.c", "m": "duck.m"}


class Loads(RuleBasedStateMachine):
    """The model: a sink that a run reaches holds every row, and any other what it held."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rows, self.held = [], {name: [] for name in SINKS}
        gate = {
            "name": "open",
            "sql": "select 1 where 'gate' in {{ var('broken') }}",
            "blocking": True,
        }
        self.feed = Feed(Path(self.folder.name)).write(
            sidecar("new", checks=[{"custom_sql": gate}]),
            new=NEW_EVENTS,
            a=appending("a", self.query("a")),
            b=appending("b", self.query("b"), "duck"),
            c=appending("c", self.query("c"), "lite"),
            m=merging("m", self.query("m", "id % 3 as k, id"), keys="k"),
        )

    def query(self, name, columns="*"):
        failing = f"{{% if '{name}' in var('broken') %}}where nope{{% endif %}}"
        return f"select {columns} from {{{{ ref('new') }}}} {failing}"

    @rule(more=st.integers(1, 3))
    def add(self, more):
        new = range(len(self.rows), len(self.rows) + more)
        self.rows += new
        self.feed.add(*new)

    @rule(
        chosen=st.sets(st.sampled_from(sorted(SINKS)), min_size=1),
        broken=st.sets(st.sampled_from([*SINKS, "gate"]), max_size=1),
    )
    def run(self, chosen, broken):
        graph = self.feed.compile(broken=["none", *broken])
        list(pz_core.run(graph, [SINKS[name] for name in chosen]))
        if "gate" in broken:
            return
        for name in chosen - broken:
            self.held[name] = list(self.rows)

    @invariant()
    def sinks_agree_with_the_model(self):
        for name, rows in self.held.items():
            assert self.feed.delivered(SINKS[name]) == (rows[-3:] if name == "m" else rows)

    def teardown(self):
        self.run(set(SINKS), set())
        self.sinks_agree_with_the_model()
        self.folder.cleanup()


TestLoads = Loads.TestCase
TestLoads.settings = hypothesis_settings(max_examples=4, stateful_step_count=10)


@pytest.mark.server
@pytest.mark.parametrize(("sink", "kills"), [("lake.t", 64), ("duck.t", 68), ("lite.t", 60)])
def test_a_kill_at_any_step_loses_and_repeats_nothing(tmp_path, sink, kills):
    options = {"partition_by": "note"} if sink == "lake.t" else {}
    pipeline = appending("t", NEW_EVENTS, sink.split(".")[0], **options)
    died = 0
    for step in count(1):
        feed = Feed(tmp_path / str(step)).write(settings(engine={"threads": 1}), a=pipeline)
        # The second kill lands in the recovery from the first, or in a later delivery.
        killed = [run_killed(feed.add(f"{n},a", f"{n + 1},b"), step) for n in (1, 3)]
        feed.add(5).run()
        assert feed.delivered(sink) == [1, 2, 3, 4, 5], step
        if not any(killed):
            break
        died += sum(killed)
    assert died == kills


@pytest.mark.server
@pytest.mark.parametrize(
    ("sink", "mend", "kills", "in_doubt"),
    [("lake.t", "write again", 23, 11), ("duck.t", "state set", 23, 10)],
)
def test_increments_after_a_killed_full_write_are_right_or_refused(
    tmp_path, sink, mend, kills, in_doubt
):
    connection, refusals = sink.split(".")[0], 0
    incremental = appending("t", NEW_EVENTS, connection)
    whole = into("t", f"from {EVENTS}", connection, strategy="replace")
    for step in count(1):
        feed = Feed(tmp_path / str(step)).write(settings(engine={"threads": 1}), a=incremental)
        feed.add(1, 2).run()
        was_killed = run_killed(feed.write(a=whole).add(3, 4), step)
        if errors := feed.write(a=incremental).attempt().errors:
            assert [error.code for error in errors] == ["PZ0352"]
            refusals += 1
            if mend == "write again":
                feed.write(a=whole).run()
            else:
                feed.pz("state", "set", "raw.events", str(max(feed.delivered(sink))))
        feed.write(a=incremental).add(5).run()
        assert feed.delivered(sink) == [1, 2, 3, 4, 5], step
        if not was_killed:
            break
    assert (step - 1, refusals) == (kills, in_doubt)


def test_overlapping_runs_take_turns(feed):
    feed.write(a=appending("a", NEW_EVENTS), b=appending("b", NEW_EVENTS, "duck")).add(*range(50))
    with ThreadPoolExecutor() as pool:
        list(pool.map(feed.run, ["a", "b", None, None, "b a"]))
    assert feed.delivered("lake.a") == feed.delivered("duck.b") == list(range(50))


def test_only_runs_that_share_a_sink_wait(feed):
    slow = f"select id from ({NEW_EVENTS}), ({ENDLESS})"
    feed.write(a=appending("a", slow), b=appending("b", NEW_EVENTS)).add(1)
    with pz_core.run(feed.compile(), "a") as holder:
        events = iter(holder)
        next(event for event in events if getattr(event, "name", None) == "a")
        assert feed.run("b")["lake.b"].rows == 1
        feed.write(a=appending("a", NEW_EVENTS))
        for event in pz_core.run(feed.compile(), "a"):
            if isinstance(event, pz_core.NodeWaiting):
                holder.cancel()
    assert feed.delivered("lake.a") == [1]


class TestRetry:
    def test_only_what_is_missing_runs_with_the_same_vars(self, feed):
        feed.write(
            {"out/b": "a file is in the way"},
            rows=f"select id, {{{{ var('v') }}}} as v from {EVENTS}",
            a=appending("a", ref("rows")),
            b=into("b", ref("rows")),
        ).add(1)
        assert feed.pz("run", "--vars", '{"v": 1.10}').exit_code == 1
        assert feed.pz("retry").exit_code == 1
        (feed.root / "out/b").unlink()
        assert "lake.a" not in feed.pz("retry").output
        assert (feed.delivered("lake.a"), feed.text("out/b/b.csv")) == ([1], "id,v\n1,1.10\n")
        assert "nothing to retry" in feed.pz("retry").output

    def test_with_no_run_there_is_nothing_to_retry(self, feed):
        assert feed.write(a="select 1").pz("retry").exit_code == 2

    @pytest.mark.server
    def test_an_append_of_a_killed_run_is_not_repeated(self, tmp_path):
        for step in count(1):
            feed = Feed(tmp_path / str(step)).write(a=appending("a", f"from {EVENTS}")).add(1)
            if not run_killed(feed, step):
                break
            assert feed.pz("retry").exit_code == 0
            assert feed.delivered("lake.a") == [1], step
        assert step - 1 == 14
