"""The ways of running a step again that need no daemon, through Dagster's own re-execution."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing

import dagster as dg
import pytest

from pz_dagster import PzConfig, PzProject, PzResource, load_definitions, pz_assets
from support.dagster_runs import QUIET, Daemon, materialize
from support.increments import appending
from support.projects import READ_ORDERS, into, settings

DEFINITIONS = """
from pathlib import Path

import dagster as dg

from pz_dagster import load_definitions


def everything():
    job = dg.define_asset_job("everything", executor_def=dg.in_process_executor)
    defs = dg.Definitions.merge(load_definitions(Path(__file__).parent), dg.Definitions(jobs=[job]))
    return defs.resolve_job_def("everything")
"""
ONCE = [(1,), (2,), (3,)]


def numbers(name):
    return f"select n::int as n from {{{{ source('raw', '{name}') }}}}"


@pytest.fixture
def project(make):
    """`before.csv` can fail the append, and `beside.csv` another branch."""
    return make(
        {"data/before.csv": "n\n1\n", "data/beside.csv": "n\n1\n"},
        log=appending("log", f"{READ_ORDERS} where id >= ({numbers('before')})"),
        other=into("other", numbers("beside")),
    )


@pytest.fixture
def execute(project, tmp_path):
    module = f"definitions_{os.urandom(4).hex()}"  # Dagster keeps a job by its module's name.
    project.write({f"{module}.py": DEFINITIONS})
    job = dg.build_reconstructable_job(
        module, "everything", reconstructor_working_directory=str(project.root)
    )

    def run(failing=None, again=None, tags=None):
        for name in ("before", "beside"):
            project.write({f"data/{name}.csv": "n\nx\n" if name == failing else "n\n1\n"})
        options = again and again(instance)
        with dg.execute_job(job, instance, QUIET, tags, reexecution_options=options) as result:
            assert result.success == (failing is None)
            return result.run_id

    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        yield run
    sys.modules.pop(module, None)


def from_failure(run_id):
    return lambda instance: dg.ReexecutionOptions.from_failure(run_id, instance)


def all_of(run_id):
    return lambda instance: dg.ReexecutionOptions(run_id)


def test_from_failure_repeats_no_append_however_often(project, execute):
    first = execute(failing="beside")
    second = execute(failing="beside", again=from_failure(first))
    execute(again=from_failure(second))
    execute(again=from_failure(first))
    assert project.output("log/*.csv", "id") == ONCE


@pytest.mark.parametrize("failing", ["before", "beside"])
def test_re_execute_all_writes_again_and_its_own_retry_does_not(project, execute, failing):
    again = execute(failing=failing, again=all_of(execute()))
    execute(again=from_failure(again))
    assert project.output("log/*.csv", "id") == sorted(ONCE * 2)


def test_re_execute_all_of_a_failed_run_writes_again(project, execute):
    execute(again=all_of(execute(failing="beside")))
    assert project.output("log/*.csv", "id") == sorted(ONCE * 2)


def test_from_failure_repeats_no_append_of_the_sensors_next_attempt(project, execute):
    first = execute(failing="before")
    execute(tags={"pz/retry_of": first})
    execute(again=from_failure(first))
    assert project.output("log/*.csv", "id") == ONCE


def test_a_retry_policy_repeats_no_append_and_skips_none(make):
    query = "select id + {{ var('base') }} as id from {{ source('raw', 'orders') }}"
    project = make(settings(vars={"base": 0}), log=appending("log", query))
    shop = PzProject(project.root)

    @pz_assets(shop, retry_policy=dg.RetryPolicy(max_retries=1))
    def assets(context: dg.AssetExecutionContext, pz: PzResource):
        list(pz.run(shop, context, PzConfig(vars={"base": 10})))
        if context.retry_number == 0:
            raise ConnectionError("the user's own code fails between its two calls")
        yield from pz.run(shop, context)

    assert materialize(dg.Definitions([assets], resources={"pz": PzResource()})).success
    assert project.output("log/*.csv") == [*ONCE, (11,), (12,), (13,)]


@pytest.mark.parametrize("beside", [1, 2])
def test_a_sensors_retry_repeats_no_append_that_was_never_reported(project, beside):
    """Also if another source has changed by the time that the sensor sees the failure."""
    project.write(settings(sensors=[{"name": "watch"}]))
    shop = PzProject(project.root)

    @pz_assets(shop)
    def dying(context: dg.AssetExecutionContext, pz: PzResource):
        list(pz.run(shop, context))
        raise ConnectionError("the worker loses Dagster's database")

    with Daemon(project) as daemon:
        defs = dg.Definitions([dying], resources={"pz": PzResource()})
        first = daemon.settle()
        if beside != 1:
            with daemon.kept_waiting(first):
                project.write({"data/beside.csv": f"n\n{beside}\n"})
        assert not materialize(defs, instance=daemon.instance, tags=first.tags).success
        shutil.rmtree(project.root / "out/other")
        assert daemon.launch(daemon.tick()).success
    assert project.output("other/*.csv") == [(beside,)]
    assert project.output("log/*.csv", "id") == ONCE
    assert materialize(load_definitions(project.root)).success
    assert project.output("log/*.csv", "id") == sorted(ONCE * 2)


def test_a_retry_is_known_after_many_other_runs(project):
    first = project.run("log").run_id
    with closing(sqlite3.connect(project.root / ".pz/state/state.db", isolation_level=None)) as db:
        later = [("test", "lake.log", f"run {n}", "9999") for n in range(100)]
        db.executemany("insert into deliveries values (?, ?, ?, ?)", later)
    project.run("log")
    assert project.run("log", retry_of=first)["lake.log"].rows == 0
