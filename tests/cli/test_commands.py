import json
import re
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import (
    ENDLESS,
    READ_ORDERS,
    SETTINGS,
    Project,
    copy_example,
    into,
    ref,
    sidecar,
)


@pytest.mark.parametrize("command", ["validate", "compile", "ls", "plan", "run", "test"])
def test_five_mistakes_are_reported_at_once_and_nothing_is_written(make, command):
    project = make(
        {
            "project.yml": SETTINGS + "engin: {}",
            "connections.yml": "raw:\n  connector: localfiles\n  rot: data",
            "pipelines/configs/a.yml": "pipeline: a\nchecks:\n  - uniqe: [id]",
        },
        a="select *\nfrom {{ ref('bb') }}",
        b="select 1\n\nfrom from",
    )
    before = project.files(".")
    result = project.pz(command)
    assert result.exit_code == 2
    assert re.findall(r"error (PZ\d+): .* \((.*)\)\n  hint: .", result.stderr) == [
        ("PZ0301", "connections.yml:3"),
        ("PZ0201", "pipelines/a.sql:2"),
        ("PZ0401", "pipelines/b.sql:3"),
        ("PZ0113", "pipelines/configs/a.yml:3"),
        ("PZ0101", "project.yml:3"),
    ]
    assert project.files(".") == before


def test_run_prints_a_line_for_each_node_and_a_summary(make):
    project = make(
        sidecar("a", checks=[{"unique": ["customer"], "blocking": True}]), a=into("t", READ_ORDERS)
    )
    result = project.pz("run")
    assert result.exit_code == 1
    lines = re.sub(r"\d+ms", "Nms", result.stdout).splitlines()
    assert lines[1:3] == ["ok a 3 rows Nms", "FAIL check_a_unique_customer 1 row Nms"]
    assert lines[-3:-1] == ["    ann       2", "skip lake.t (held back by check_a_unique_customer)"]
    assert re.fullmatch(r"run \S+: 2 succeeded, 1 failed, 1 skipped", lines[-1])


def test_data_cannot_steer_the_terminal(make):
    project = make(sidecar("a", checks=[{"not_null": "x"}]), a="select null x, chr(27) || '[2J' y")
    assert "\\x1b[2J" in project.pz("run").stdout


def test_json_output_is_one_event_a_line(make):
    project = make(a=READ_ORDERS)
    events = [
        json.loads(line) for line in project.pz("run", "--log-format", "json").output.splitlines()
    ]
    assert [event["event"] for event in events] == [
        "warning",
        "run_started",
        *["node_started", "node_finished"] * 2,
        "run_finished",
    ]
    assert (events[-2]["name"], events[-2]["rows"]) == ("a", 3)
    error = json.loads(project.write(a=ref("b")).pz("run", "--log-format", "json").stdout)
    assert (error["event"], error["code"]) == ("error", "PZ0201")


def test_vars_override_the_project(make):
    project = make(a=into("t", "select {{ var('n', 1) }}::varchar || 'x' as n"))
    project.pz("run", "--vars", '{"n": 2.50}')
    assert project.output("t/t.csv") == [("2.50x",)]
    assert project.pz("run", "--vars", "n=2").stderr.startswith("error PZ0107")


def test_test_runs_checks_and_their_ancestors_and_no_sink(make):
    project = make(sidecar("a", checks=[{"unique": ["id"]}]), a=into("t", READ_ORDERS), b=ENDLESS)
    result = project.pz("test")
    assert re.findall("^ok (\\S+)", result.stdout, re.M) == [
        "src_raw__orders",
        "a",
        "check_a_unique_id",
    ]
    assert (result.exit_code, project.files()) == (0, [])


def test_validate_binds_sql_to_real_columns_and_runs_nothing(make):
    project = make(a=into("t", READ_ORDERS), slow=into("s", ENDLESS))
    assert project.pz("validate").stdout.startswith("test is valid")
    project.write(
        sidecar("a", checks=[{"unique": ["nope"]}]),
        b=into("b", "select id,\namout from {{ ref('a') }}"),
        c=into("c", "from {{ source('raw', 'gone') }}"),
    )
    result = project.pz("validate")
    assert result.exit_code == 2
    assert set(re.findall(r"error (PZ\d+): .* \((.*)\)", result.stderr)) == {
        ("PZ0402", "pipelines/b.sql:3"),
        ("PZ0402", "pipelines/configs/a.yml:3"),
        ("PZ0312", "pipelines/c.sql:2"),
    }
    assert project.files(".pz") == project.files() == []


def test_validate_says_what_it_could_not_check(make):
    pivot = "pivot {{ source('raw', 'orders') }} on customer using sum(amount)"
    result = make(a=pivot, b=into("t", "select ann from {{ ref('a') }}")).pz("validate")
    assert (result.exit_code, result.stderr[:14]) == (0, "warning PZ0403")


def test_compile_writes_the_manifest_and_drops_stale_sql(make):
    project = make({".pz/target/compiled/old.sql": ""}, a=into("t", READ_ORDERS))
    project.pz("compile")
    assert project.files(".pz") == [".pz/target/compiled/a.sql", ".pz/target/manifest.json"]
    assert project.text(".pz/target/compiled/a.sql") == "select * from staging.src_raw__orders\n"
    manifest = json.loads(project.text(".pz/target/manifest.json"))
    assert manifest["version"] == 1
    assert [node["dependsOn"] for node in manifest["nodes"]] == [[], ["src_raw__orders"], ["a"]]


def test_plan_shows_what_is_read_rebuilt_and_written(make):
    project = make(a=into("a", READ_ORDERS), b=into("b", ref("a")))
    lines = project.pz("plan", "--select", "b").stdout.splitlines()
    assert [(*line.split()[:2], "not selected" in line) for line in lines] == [
        ("read", "src_raw__orders", True),
        ("build", "a", True),
        ("build", "b", False),
        ("write", "lake.b", False),
    ]
    assert project.files(".pz") == []


def test_clean_keeps_outputs(make):
    project = make(a=into("t", READ_ORDERS))
    project.run()
    project.pz("compile")
    assert project.pz("clean").stdout == "removed 1 run\n"
    assert not list(project.root.glob(".pz/[rt]*/*/*"))
    assert project.files() == ["out/t/t.csv"]


def test_an_unusable_work_folder_is_fatal(make):
    result = make({".pz": "a file"}, a=into("t", "select 1")).pz("run")
    assert (result.exit_code, result.stderr[:12]) == (3, "error PZ0590")


def test_a_folder_without_a_project(tmp_path):
    result = CliRunner().invoke(main, ["run", "--project", str(tmp_path)])
    assert (result.exit_code, result.stderr[:12]) == (2, "error PZ0100")


def test_version():
    assert CliRunner().invoke(main, ["--version"]).stdout == f"pz {version('pz-dagster')}\n"


def test_init_makes_a_runnable_project_and_replaces_nothing(tmp_path):
    arguments = ["init", str(tmp_path / "my demo")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    project = Project(tmp_path / "my demo")
    assert (project.compile().name, project.compile().warnings) == ("my_demo", ())
    assert project.run()["lake.customer_totals"].rows == 3
    project.write(orders="mine")
    assert CliRunner().invoke(main, arguments).exit_code == 2
    assert project.text("pipelines/orders.sql") == "mine"


def test_the_example_is_valid_and_green(tmp_path):
    project = copy_example(tmp_path / "shop")
    validated = project.pz("validate")
    assert (validated.exit_code, validated.stderr) == (0, "")
    ran = project.pz("run", "--all", "--exclude", "source:py.*+")  # The rest needs Dagster.
    assert (ran.exit_code, "warning" in ran.output) == (0, False)
    assert project.output("lake/sales_by_day/*.parquet", "sum(orders)")[0][0] > 200


def test_preview_prints_rows_and_leaves_nothing(make):
    project = make(
        sidecar("a", columns=[{"name": "customer", "redact": True}]), a=into("t", READ_ORDERS)
    )
    for node in ("a", "lake.t", "src_raw__orders"):
        result = project.pz("preview", node, "--limit", "2")
        assert result.stdout == "id  customer  amount\n1   ***       10\n2   ***       20\n"
        assert result.stderr == "2 of 3 rows\n"
    assert project.files() == []
    assert project.files(".pz") == [".pz/runs/.housekeeping"]
    failed = project.write(a="select nope").pz("preview", "a")
    assert (failed.exit_code, "PZ0501" in failed.stderr) == (1, True)
