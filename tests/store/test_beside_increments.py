"""New rows would find nothing to join with in a version that is older than they are."""

import shutil

import pytest

import pz_core
from pz_core.engine.request import RunRequest
from pz_core.operations.catch_up import run_until_caught_up
from pz_core.operations.retry import prepare_retry
from pz_core.operations.runs import prepare_run
from support.increments import EVENTS, NEW_EVENTS, appending, synced
from support.projects import Outcome, into, ref, sidecar
from support.stores import ORDERS, SOURCE, ran, warned


def with_known_orders(events):
    return f"select * from ({events}) semi join {ORDERS} using (id)"


def add_an_order_and_its_event(project):
    project.orders(1, 2).write({"data/events.csv": "id\n1\n2\n"})


@pytest.fixture
def project(storing):
    return storing.orders(1).write({"data/events.csv": "id\n1\n"})


@pytest.mark.parametrize("query", [NEW_EVENTS, synced(initial=0, max_window=5)])
@pytest.mark.parametrize("in_the_way", ["out/log", "data/events.csv"])
def test_a_retry_reads_again_what_they_are_joined_with(project, query, in_the_way):
    known = with_known_orders(query)
    project.write({in_the_way: 'id\n"'}, a=appending("log", known))
    assert project.pz("run").exit_code == 1
    (project.root / in_the_way).unlink()
    add_an_order_and_its_event(project)
    assert project.pz("retry").exit_code == 0
    assert project.output("log/*.csv") == [(1,), (2,)]


def test_a_retry_builds_again_a_pipeline_that_changes_by_itself(project):
    joined = f"select id, made from ({NEW_EVENTS}), ({ref('stamp')})"
    project.write({"out/log": ""}, stamp="select uuid() as made", a=appending("log", joined))
    project.pz("run")
    first = project.query("from stamp")
    (project.root / "out/log").unlink()
    assert project.pz("retry").exit_code == 0
    assert project.query("from stamp") != first


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_retry_warns_if_a_finished_sink_then_holds_an_older_version(project, has_changed):
    known = with_known_orders(NEW_EVENTS)
    project.write({"out/log": ""}, a=appending("log", known), b=into("t", f"from {ORDERS}"))
    project.pz("run")
    (project.root / "out/log").unlink()
    if has_changed:
        add_an_order_and_its_event(project)
    assert ("may have written lake.t from its older" in project.pz("retry").output) == has_changed


def test_a_retry_does_not_read_what_only_stood_in(project):
    known = with_known_orders(NEW_EVENTS)
    project.write({"out/log": ""}, a=appending("log", known)).run([SOURCE])
    (project.root / "data/orders.csv").unlink()
    assert project.pz("run", "--select", "a").exit_code == 1
    (project.root / "out/log").unlink()
    assert project.pz("retry").exit_code == 0


@pytest.mark.parametrize("attempts", [1, 2])
def test_nor_does_it_if_the_run_stopped_before_it_came_to_that_source(project, attempts):
    project.write(a=appending("log", with_known_orders(NEW_EVENTS))).run([SOURCE])
    (project.root / "data/orders.csv").unlink()
    stopped = pz_core.run(project.compile(), "a")
    stopped.cancel()
    assert Outcome(stopped)[SOURCE].status == "skipped"
    for _ in range(1, attempts):
        stopped = prepare_retry(project.root, None, fail_fast=False, fresh=False).run
        stopped.cancel()
        assert Outcome(stopped).status == "cancelled"
    assert (project.pz("retry").exit_code, project.output("log/*.csv")) == (0, [(1,)])


def test_a_sink_warns_if_its_new_rows_met_a_source_that_stood_in(project):
    project.write(a=appending("log", with_known_orders(NEW_EVENTS)))
    assert warned(project.run("a")) == []  # With nothing stored, it is read.
    assert warned(project.run("a")) == []
    add_an_order_and_its_event(project)
    [warning] = project.run("a")["lake.log"].warnings
    assert (warning.code, "source:raw.orders" in warning.hint) == ("PZ0226", True)
    project.write({"data/events.csv": "id\n1\n2\n3\n"})
    assert warned(project.run("a source:raw.orders")) == []


def test_a_retry_reads_again_what_the_store_has_no_record_of(project):
    project.write({"out/log": ""}, a=appending("log", with_known_orders(NEW_EVENTS))).pz("run")
    (project.root / "out/log").unlink()
    shutil.rmtree(project.root / ".pz/store/v1/runs")
    add_an_order_and_its_event(project)
    assert (project.pz("retry").exit_code, project.output("log/*.csv")) == (0, [(1,), (2,)])


def test_a_retry_does_the_same_for_a_full_reader_of_an_incremental_source(project):
    whole = into("whole", with_known_orders(f"from {EVENTS}"))
    project.write({"out/whole": ""}, a=appending("log", NEW_EVENTS), b=whole).pz("run")
    (project.root / "out/whole").unlink()
    add_an_order_and_its_event(project)
    assert (project.pz("retry").exit_code, project.output("whole/*.csv")) == (0, [(1,), (2,)])


def test_so_does_a_run_in_the_place_of_a_backfills(project):
    project.write(a=appending("log", with_known_orders(NEW_EVENTS))).run()
    add_an_order_and_its_event(project)
    request = RunRequest(also_retries=frozenset(["a run of the backfill"]))
    assert Outcome(prepare_run(project.compile(), {"lake.log"}, request)).status == "success"
    assert project.output("log/*.csv") == [(1,), (2,)]


def test_a_pipeline_that_changes_by_itself_never_stands_in(project):
    joined = f"select id, made from ({NEW_EVENTS}), ({ref('stamp')})"
    project.write(stamp="select uuid() as made", a=appending("log", joined)).run()
    assert "stamp" in ran(project.run("a"))
    project.configure(schedules=[{"name": "s", "cron": "@daily", "select": "a"}])
    assert "PZ0252" not in [each.code for each in project.compile().warnings]


def test_a_retry_reads_again_what_a_check_compares_them_with(project):
    banned = f"select * from {{{{ ref('a') }}}} semi join ({ref('banned')}) using (id)"
    project.write(
        sidecar("a", checks=[{"custom_sql": {"name": "bans", "sql": banned}, "blocking": True}]),
        banned=f"select id from {ORDERS} where id > 1",
        a=appending("log", NEW_EVENTS),
    )
    project.write({"out/log": ""}).pz("run", "--all")
    (project.root / "out/log").unlink()
    add_an_order_and_its_event(project)
    retry = project.pz("retry")
    assert (retry.exit_code, "check_a_bans" in retry.output, project.files()) == (1, True, [])


def test_a_later_step_reads_again_what_an_earlier_one_had_to_read(project):
    project.write(a=appending("log", with_known_orders(NEW_EVENTS)), b=f"from {ORDERS}")
    project.run(["b"], run_id="one", step="first")
    add_an_order_and_its_event(project)
    project.run(["lake.log"], run_id="one", step="second")
    assert project.output("log/*.csv") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("selected", "fresh"),
    [({SOURCE, "lake.log"}, False), ({"lake.log"}, True), ({"lake.log"}, False)],
)
def test_each_pass_of_a_catch_up_reads_what_the_first_did(project, selected, fresh):
    events = with_known_orders(synced(initial=0, max_window=1))
    project.orders(1, 2).write({"data/events.csv": "id\n1\n2\n"}, a=appending("log", events))

    def follow(run):
        finished = Outcome(run).events[-1]
        project.orders(1, 2, 3).write({"data/events.csv": "id\n1\n2\n3\n"})
        return finished

    request = RunRequest(fresh=fresh)
    run_until_caught_up(project.compile(), selected, request, max_runs=5, follow=follow)
    assert project.output("log/*.csv") == [(1,), (2,), (3,)]


def catch_up_while_orders_change(project, *amounts):
    def follow(run):
        finished = Outcome(run).events[-1]
        statuses.append(finished.status)
        project.orders(*amounts)
        return finished

    statuses, graph = [], project.write({"data/events.csv": "id\n1\n2\n"}).compile()
    run_until_caught_up(graph, graph.nodes, RunRequest(), max_runs=9, follow=follow)
    return statuses[-1]


@pytest.mark.parametrize("store", ["on", "off"])
def test_a_catch_up_ends_with_all_sinks_at_the_version_that_it_last_read(project, store):
    events = with_known_orders(synced(initial=0, max_window=1))
    project.configure(store).write(
        a=appending("log", events), b=into("t", f"select sum(amount) from {ORDERS}")
    )
    assert catch_up_while_orders_change(project, 1, 2) == "success"
    assert project.output("t/*.csv") == [(3,)]


@pytest.mark.parametrize(("store", "status"), [("on", "success"), ("off", "failed")])
def test_the_last_pass_of_a_catch_up_keeps_a_source_or_checks_it_again(project, store, status):
    loaded = "{{ source('lake', 'log', format: 'csv') }}"
    project.configure(store).write(
        sidecar("orders", checks=[{"unique": "customer"}]),
        orders=f"from {ORDERS}",
        a=appending("log", synced(initial=0, max_window=1)),
        b=into("t", f"select distinct amount from {loaded}, ({ref('orders')})"),
    )
    assert catch_up_while_orders_change(project, 1, 2) == status
    assert (project.output("t/*.csv") == [(1,)]) == (status == "success")
