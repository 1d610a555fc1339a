import json
import os
import re
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import pz_core
from support.projects import BIN, ENDLESS, READ_ORDERS, Outcome, into, place, ref, settings, sidecar


def test_each_run_stages_in_a_new_file(make):
    project = make(sidecar("v", materialization="view"), t=READ_ORDERS, v=ref("t"))
    first, second = project.run(), project.run()
    assert first.run_id != second.run_id
    with project.staging(first) as db:
        kinds = db.execute(
            "select table_name, table_type from information_schema.tables"
        ).fetchall()
    assert dict(kinds) == {"src_raw__orders": "BASE TABLE", "t": "BASE TABLE", "v": "VIEW"}


def test_a_failure_skips_its_descendants_and_other_branches_go_on(make):
    project = make(bad="select nope", child=into("c", ref("bad")), good=into("g", READ_ORDERS))
    outcome = project.attempt()
    assert (outcome.having("failed"), outcome.having("skipped")) == ({"bad"}, {"child", "lake.c"})
    assert outcome["lake.c"].held_by == "bad"
    assert project.files() == ["out/g/g.csv"]


def test_a_branch_finishes_while_another_runs_and_cancel_stops_that_one(make):
    project = make(a_slow=into("slow", ENDLESS), b=READ_ORDERS, c=into("c", ref("b")))
    run = pz_core.run(project.compile())
    for event in run:
        if isinstance(event, pz_core.NodeFinished) and event.name == "lake.c":
            run.cancel()
    assert event.status == "cancelled"
    assert {node.name for node in event.nodes if node.status == "skipped"} == {
        "a_slow",
        "lake.slow",
    }
    assert project.files() == ["out/c/c.csv"]


def test_leaving_the_loop_cancels(make):
    project = make(slow=ENDLESS)
    for event in pz_core.run(project.compile()):
        if isinstance(event, pz_core.NodeStarted):
            break
    [results] = project.root.glob(".pz/runs/*/run_results.json")
    assert json.loads(results.read_text())["status"] == "cancelled"


def test_fail_fast_stops_everything(make):
    outcome = make(slow=ENDLESS, bad="select nope").attempt(fail_fast=True)
    assert (outcome.status, outcome.having("skipped")) == ("failed", {"slow"})


def most_at_once(outcome, kind):
    running = most = 0
    for event in outcome.events:
        if getattr(event, "kind", None) == kind:
            running += 1 if isinstance(event, pz_core.NodeStarted) else -1
            most = max(most, running)
    return most


def test_threads_and_max_concurrency_limit_what_runs_at_once(make):
    query = "select sum(range) as n from range(2000000)"
    pipelines = {f"p{n}": into(f"t{n}", query) for n in range(6)}
    files = {"connections.yml": "lake: {connector: localfiles, max_concurrency: 1}"}
    assert most_at_once(make(files, **pipelines).run(), "SinkWrite") == 1
    assert most_at_once(make(settings(engine={"threads": 1})).run(), "Pipeline") == 1


def test_run_results_record_every_node(make):
    project = make(
        sidecar("a", checks=[{"unique": ["id"]}]), a=READ_ORDERS, b=into("b", "select x")
    )
    outcome = project.attempt()
    results = json.loads(project.text(f".pz/runs/{outcome.run_id}/run_results.json"))
    assert (results["version"], results["runId"], results["status"]) == (
        1,
        outcome.run_id,
        "failed",
    )
    assert results["startedAt"] <= results["finishedAt"]
    nodes = {node.pop("name"): node for node in results["nodes"]}
    assert {name: (n["kind"], n["status"], n["rows"]) for name, n in nodes.items()} == {
        "src_raw__orders": ("SourceLoad", "success", 3),
        "a": ("Pipeline", "success", 3),
        "check_a_unique_id": ("Check", "success", 0),
        "b": ("Pipeline", "failed", None),
        "lake.b": ("SinkWrite", "skipped", None),
    }
    assert nodes["b"]["error"]["line"] == 2
    assert nodes["a"]["durationMs"] >= 0


def staged_runs(project):
    return {path.parent.name for path in project.root.glob(".pz/runs/*/staging.duckdb")}


def test_retention_keeps_the_newest_staging_files_and_more_results(make):
    project = make(settings(retention="off"), a="select 1")
    runs = [project.run().run_id for _ in range(3)]
    assert staged_runs(project) == set(runs)
    runs.append(project.write(settings(retention={"keep_last": 2})).run().run_id)
    assert staged_runs(project) == set(runs[-2:])
    assert len(list(project.root.glob(".pz/runs/*/run_results.json"))) == 4


def test_only_the_newest_hundred_runs_keep_a_folder(make):
    project = make(a="select 1")
    for number in range(300):
        project.write({f".pz/runs/old{number}/step-1/run_results.json": "{}"})
        os.utime(project.root / f".pz/runs/old{number}", (number, number))
    newest = project.run().run_id
    kept = {folder.name for folder in project.root.glob(".pz/runs/*/")}
    assert kept == {newest, *(f"old{number}" for number in range(201, 300))}


def test_a_long_chain_of_views_runs(make):
    project = make(v0="select 0 as n")
    for n in range(1, 401):
        project.write(
            sidecar(f"v{n}", materialization="view"),
            **{f"v{n}": f"select n + 1 as n from ({ref(f'v{n - 1}')})"},
        )
    assert project.rows("v400") == [(400,)]


def test_a_full_work_folder_is_named_plainly(make):
    project = make(a="select md5(i::text) as x from range(300000) t(i)")
    said = subprocess.run(
        [BIN / "pz", "run", "--project", project.root],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000)),
        capture_output=True,
        text=True,
    ).stdout
    assert re.search("PZ0370: .*staging.duckdb.*: File too large", said)
    assert "exception_type" not in said


def test_neither_retention_nor_clean_touches_a_live_run(make):
    project = make(settings(retention={"keep_last": 1}), slow=ENDLESS, quick="select 1")
    with pz_core.run(project.compile(), "slow") as live:
        events = iter(live)
        live_id = next(events).run_id
        newest = [project.run("quick").run_id for _ in range(2)][-1]
        assert staged_runs(project) == {live_id, newest}
        assert project.pz("clean").stdout == "removed 2 runs; 1 still running\n"
        assert staged_runs(project) == {live_id}


def test_runs_at_once_all_succeed(make):
    project = make(settings(retention={"keep_last": 1}), a=into("t", READ_ORDERS))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: project.run(), range(4)))
    assert project.files() == ["out/t/t.csv"]


def test_the_work_folder_can_move_and_is_keyed_by_name(make, monkeypatch, tmp_path):
    monkeypatch.setenv("PZ_WORK_DIR", str(tmp_path / "work"))
    project = make(a="select 1")
    run_id = project.run().run_id
    assert (tmp_path / "work/test/runs" / run_id / "run_results.json").exists()
    assert not (project.root / ".pz").exists()


def test_duckdb_settings_apply_and_the_time_zone_is_utc(make):
    names = ["memory_limit", "threads", "TimeZone", "autoinstall_known_extensions"]
    sql = "select " + ", ".join(f"current_setting('{name}')" for name in names)
    files = settings(
        engine={"duckdb": {"memory_limit": "512MiB", "threads": 1}}, extensions=["json"]
    )
    project = make(files, a=sql)
    assert project.rows("a") == [("512.0 MiB", 1, "UTC", False)]
    project.write(settings(engine={"duckdb": {"memory_limit": "lots"}}))
    with pytest.raises(pz_core.ProjectError) as caught:
        project.run()
    assert place(caught.value.problems[0]) == ("PZ0101", "project.yml", 5)


def test_paths_do_not_depend_on_the_working_directory(make, monkeypatch, tmp_path):
    make(a=into("t", READ_ORDERS + " union all from 'data/orders.csv'"))
    monkeypatch.chdir(tmp_path)
    graph = pz_core.compile_project("project")
    monkeypatch.chdir(os.sep)
    assert Outcome(pz_core.run(graph))["lake.t"].rows == 6
