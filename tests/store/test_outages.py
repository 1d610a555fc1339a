"""A result that is older than one which the store has missed does not stand in."""

import socket
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
from filelock import FileLock

import pz_core
from pz_core.store import patience
from support.increments import ALL_CONNECTIONS
from support.projects import CONNECTIONS, READ_ORDERS, Outcome, into, ref, sidecar
from support.stores import ORDERS, SOURCE, ran, warned

TOTAL = into("t", f"select sum(amount) from {ORDERS}")


@pytest.fixture
def project(storing):
    return storing.orders(1)


@contextmanager
def switched_off(project):
    project.configure("off")
    yield
    project.configure()


@contextmanager
def outage(project):
    folder = project.root / ".pz/store"
    away = folder.rename(project.root / "away")
    folder.write_text("in the way")
    yield
    folder.unlink()
    away.rename(folder)


def test_a_source_that_was_read_meanwhile_is_read_once_more(project):
    project.write(a=TOTAL, b="from {{ source('raw', 'more', path: 'orders.csv') }}").run()
    with outage(project):
        assert warned(project.orders(2).run("+a")) == ["PZ0540"]
    assert "src_raw__more" not in ran(project.run("a b"))
    assert project.output("t/*.csv") == [(2,)]
    assert ran(project.orders(3).run("a")) == set()


def test_so_it_is_if_the_store_was_off(project):
    project.write(a=TOTAL).run()
    with switched_off(project):
        project.orders(2).run()
    project.run("a")
    assert project.output("t/*.csv") == [(2,)]


def test_so_it_is_by_a_retry(project):
    project.write(a=TOTAL).run()
    project.orders(2).write({"out/u": "in the way"}, a=TOTAL.replace("'t'", "'u'"))
    with outage(project):
        assert project.pz("run").exit_code == 1
    (project.root / "out/u").unlink()
    assert (project.pz("retry").exit_code, project.output("u/*.csv")) == (0, [(2,)])


def test_so_it_is_by_a_retry_whose_run_saw_the_older_one(project):
    project.write({"out/t": "in the way"}, a=TOTAL).pz("run")
    with outage(project):
        assert project.orders(2).pz("retry").exit_code == 1
    (project.root / "out/t").unlink()
    assert ("PZ0540" in project.pz("retry").output, project.output("t/*.csv")) == (True, [(2,)])


def test_so_it_is_by_a_target_that_would_borrow_it(project):
    dev = {"connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}
    project.configure(targets={"dev": dev}).write(a=TOTAL).run()
    with outage(project):
        project.orders(2).run()
    assert "has no stored result" in project.pz("query", f"from {SOURCE}", "--target", "dev").output
    project.run_with("a", "dev")
    assert project.output("dev/t/*.csv") == [(2,)]


@pytest.mark.parametrize("absence", [outage, switched_off])
def test_so_is_an_entity_that_the_project_wrote_meanwhile(project, absence):
    project.write(
        {"connections.yml": ALL_CONNECTIONS},
        a=into("t", READ_ORDERS, "duck", strategy="replace"),
        b=into("sum", "select sum(amount) from {{ source('duck', 't') }}"),
    ).run()
    with absence(project):
        project.orders(2).run("+a")
    project.run("b")
    assert project.output("sum/*.csv") == [(2,)]


@pytest.mark.parametrize("absence", [outage, switched_off])
def test_a_pipeline_that_changes_by_itself_is_built_once_more(project, absence):
    project.write(stamp="select uuid() as made", a=into("t", ref("stamp"))).run()
    with absence(project):
        project.run()
    assert ["stamp" in ran(project.run("a")) for _ in range(2)] == [True, False]


def test_a_query_says_so_until_the_source_has_been_read_again(project):
    project.write(a=TOTAL).run()
    with outage(project):
        project.run()
    assert f"has missed a newer result of {SOURCE}" in project.pz("query", "from a").stderr
    project.run()
    assert project.pz("query", "from a").stderr == ""


@pytest.mark.parametrize("absence", [outage, switched_off])
def test_a_preview_meanwhile_changes_nothing(project, absence):
    project.write(a=TOTAL).run()
    with absence(project):
        assert project.orders(2).pz("preview", "a").exit_code == 0
    assert SOURCE not in ran(project.run("a"))


def test_a_sink_is_behind_if_a_run_without_the_store_has_overtaken_it(project):
    """The sink waits for its database until the other run is over."""
    count = into("t", f"select count(*) as n from {ORDERS}", "lite", strategy="replace")
    project.write({"connections.yml": ALL_CONNECTIONS}, a=count).run()
    with closing(sqlite3.connect(project.root / "out/s.db", isolation_level=None)) as db:
        db.execute("begin exclusive")
        for event in pz_core.run(project.compile(), "a"):
            if isinstance(event, pz_core.NodeFinished) and event.name == "a":
                with switched_off(project):
                    project.orders(1, 2).run([SOURCE])
                db.execute("commit")
    [sink] = [node for node in event.nodes if node.name == "lite.t"]
    assert [warning.code for warning in sink.warnings] == ["PZ0543"]


class TestARetryWhoseVersionWasNeverStored:
    def test_fails_a_check_again(self, project):
        project.write(sidecar("a", checks=[{"unique": "customer"}]), a=READ_ORDERS).run()
        with outage(project):
            assert project.orders(1, 2).pz("test", "--all").exit_code == 1
        retry = project.pz("retry")
        assert (retry.exit_code, "first saw is gone" in retry.output) == (1, True)

    def test_takes_nothing_older_than_its_run_saw_with_the_store_off(self, project):
        joined = f"select made, amount from ({ref('stamp')}), {ORDERS}"
        project.write(stamp="select uuid() as made", a=into("t", joined)).run()
        project.orders(2).configure("off").write({"out/u": "in the way"}, a=into("u", joined))
        assert project.pz("run").exit_code == 1
        (project.root / "out/u").unlink()
        assert "first saw is gone" in project.configure().pz("retry").output
        [(first, _)], [(second, amount)] = project.output("t/*.csv"), project.output("u/*.csv")
        assert (amount, first == second) == (2, False)


class TestAStoreThatHangs:
    @pytest.fixture(params=["bucket", "folder"])
    def hanging(self, request, project):
        project.write(a=TOTAL)
        if request.param == "folder":
            project.run([SOURCE])
            with FileLock(project.root / ".pz/store/v1/lock"):
                yield project
            return
        with socket.create_server(("127.0.0.1", 0)) as silent:
            server = f"endpoint: '127.0.0.1:{silent.getsockname()[1]}', use_ssl: false"
            s3 = f"s3: {{connector: s3, root: lake, {server}, access_key: a, secret_key: b}}"
            project.write({"connections.yml": CONNECTIONS + s3})
            yield project.configure({"connection": "s3"})

    def test_is_given_up_on(self, hanging, monkeypatch):
        monkeypatch.setattr(patience, "_LONGEST_WAIT_SECONDS", 0.2)
        assert (warned(hanging.run()), hanging.output("t/*.csv")) == (["PZ0540"], [(1,)])

    def test_does_not_keep_a_run_from_being_cancelled(self, hanging, monkeypatch):
        monkeypatch.setattr(patience, "_LONGEST_WAIT_SECONDS", 10**6)
        monkeypatch.setattr(patience, "_GRACE_SECONDS", 0.1)
        started = pz_core.run(hanging.compile())
        threading.Timer(0.3, started.cancel).start()
        assert Outcome(started).status == "cancelled"
