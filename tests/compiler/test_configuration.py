"""project.yml, connections.yml and sidecars."""

from decimal import Decimal

import pytest

import pz_core
from support.projects import READ_ORDERS, SETTINGS, into, place, settings, sidecar

RAW = "raw:\n  connector: localfiles\n  root: data\n"
READ = RAW + "  entities:\n    orders:\n      read:\n"
SIDECAR = "pipelines/configs/a.yml"
CHECKS = "pipeline: a\nchecks:\n  - "

BROKEN = {
    "no name": ("project.yml", "version: 1", "PZ0101", 1, "name"),
    "misspelt name": ("project.yml", "version: 1\nnmae: x", "PZ0101", 2, "'name'"),
    "name as a path": ("project.yml", "version: 1\nname: ../x", "PZ0101", 2, "letters"),
    "repeated key": ("project.yml", SETTINGS + "name: again", "PZ0101", 3, "line 1"),
    "nested unknown key": (
        "project.yml",
        SETTINGS + "engine:\n  thread: 2",
        "PZ0101",
        4,
        "threads",
    ),
    "no threads": ("project.yml", SETTINGS + "engine:\n  threads: 0", "PZ0101", 4, "1"),
    "tab": ("project.yml", SETTINGS + "engine:\n\tthreads: 2", "PZ0101", 4, "tabs"),
    "a list": ("project.yml", "- name", "PZ0101", 1, "key: value"),
    "python tag": ("project.yml", SETTINGS + "vars: !!python/name:os.system", "PZ0101", 3, "quote"),
    "retention": ("project.yml", SETTINGS + "retention: 3", "PZ0101", 3, "keep_last"),
    "unknown connector": ("connections.yml", "raw:\n  connector: ftp", "PZ0305", 2, "localfiles"),
    "no connector": ("connections.yml", "raw:\n  root: data", "PZ0101", 1, "connector:"),
    "connection name": ("connections.yml", RAW + "a__b: {}", "PZ0101", 4, "a_b"),
    "connection key": ("connections.yml", RAW + "  roott: ${X}", "PZ0301", 4, "'root'"),
    "duration": ("connections.yml", RAW + "  retry: {base_delay: 2}", "PZ0301", 4, "30s"),
    "entity key": (
        "connections.yml",
        RAW + "  entities:\n    x: {raed: {}}",
        "PZ0101",
        5,
        "'read'",
    ),
    "entity name": (
        "connections.yml",
        RAW + "  entities:\n    a..b:",
        "PZ0344",
        5,
        "public.orders",
    ),
    "read option": ("connections.yml", READ + "        pth: x", "PZ0301", 7, "'path'"),
    "format": ("connections.yml", READ + "        format: cvs", "PZ0361", 7, "csv"),
    "type": ("connections.yml", READ + "        columns: {id: bigin}", "PZ0301", 7, "'bigint'"),
    "leaves root": ("connections.yml", READ + "        path: a/../../x", "PZ0365", 7, "absolute"),
    "variable in a path": ("connections.yml", READ + "        path: ${X}/a", "PZ0103", 7, "env("),
    "unknown pipeline": (SIDECAR, "tags: x\npipeline: aa", "PZ0111", 2, "'a'"),
    "materialization": (
        SIDECAR,
        "pipeline: a\nmaterialization: incremental",
        "PZ0101",
        2,
        "'view'",
    ),
    "owner": (SIDECAR, "pipeline: a\nowners: [data]", "PZ0101", 2, "team:data"),
    "unknown check": (SIDECAR, CHECKS + "notnull: [a]", "PZ0113", 3, "'not_null'"),
    "bare check": (SIDECAR, CHECKS + "unique", "PZ0113", 3, "[id]"),
    "no columns": (SIDECAR, CHECKS + "unique: []", "PZ0113", 3, "at least one"),
    "no bounds": (SIDECAR, CHECKS + "row_count: {}", "PZ0113", 3, "min"),
    "crossed bounds": (SIDECAR, CHECKS + "row_count: {min: 2, max: 1}", "PZ0113", 3, "swap"),
    "no max_age": (SIDECAR, CHECKS + "freshness: {column: a}", "PZ0113", 3, "max_age"),
    "two in one": (SIDECAR, CHECKS + "{unique: a, not_null: a}", "PZ0113", 3, "own"),
    "check's SQL": (
        SIDECAR,
        CHECKS + "custom_sql:\n      name: c\n      sql: |\n        select 1\n        from from",
        "PZ0401",
        7,
        "SQL",
    ),
}


@pytest.mark.parametrize(
    ("file", "text", "code", "line", "hint"), BROKEN.values(), ids=list(BROKEN)
)
def test_one_mistake_is_one_problem_at_its_line(make, file, text, code, line, hint):
    problem = make({file: text}, a=READ_ORDERS).problem()
    assert place(problem) == (code, file, line)
    assert hint in problem.hint


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"strategy": "merge"}, "PZ0209"),
        ({"strategy": "append", "keys": ["id"]}, "PZ0211"),
        ({"strategy": "merge", "keys": ["id"]}, "PZ0324"),
        ({"strategy": "upsert"}, "PZ0301"),
        ({"colour": "red"}, "PZ0301"),
        ({"path": "../elsewhere"}, "PZ0365"),
    ],
)
def test_write_options_are_checked_when_compiling(make, options, code):
    project = make(a="\n" + into("t", "select 1", **options))
    assert place(project.problem()) == (code, "pipelines/a.sql", 2)


def test_yaml_is_typed_as_in_version_1_2_and_keeps_digits(make):
    text = "vars:\n  words: [no, on, NO, 2024-05-01, 007, 12:30]\n  rate: 0.12345678901234567890\n"
    project = make(
        {"project.yml": SETTINGS + text}, a="select {{ var('words') }}, {{ var('rate') }}"
    )
    words = ["no", "on", "NO", "2024-05-01", "007", "12:30"]
    assert project.rows("a") == [(words, Decimal("0.12345678901234567890"))]


def test_anchors_merge_keys_and_empty_sections_work(make):
    connections = "base: &base {connector: localfiles, root: x}\nraw:\n  <<: *base\n  root: data\n"
    files = {
        "connections.yml": connections
        + "  entities:\n    orders:\n    unused: {read: {path: x}}\n",
        "project.yml": SETTINGS + "vars:\nengine:\n",
    }
    project = make(files, a=READ_ORDERS)
    assert list(project.compile().nodes) == ["src_raw__orders", "a"]
    assert len(project.rows("a")) == 3


def test_the_keys_of_pipelinez_are_accepted(make):
    engine = {"batch_bytes": 1, "force_universal": True, "breaker": {"failure_threshold": 1}}
    files = settings(pz=">=0.1", connectors=[{"package": "x"}], engine=engine)
    assert make(files, a="select 1").rows("a") == [(1,)]


def test_a_sidecar_binds_by_its_key_and_only_one_may(make):
    project = make({"pipelines/configs/other.yaml": "pipeline: a\ntags: daily"}, a="select 1")
    assert project.compile().nodes["a"].tags == ("daily",)
    project.write(sidecar("a", tags=["x"]))
    assert place(project.problem()) == ("PZ0112", "pipelines/configs/other.yaml", 1)


def test_a_sidecar_describes_its_pipeline(make):
    keys = {"description": "Why.", "owners": ["a@example.com"], "group": "g", "tags": ["x", "y"]}
    node = make(sidecar("a", **keys), a="-- Ignored.\nselect 1").compile().nodes["a"]
    assert (node.description, node.owners) == ("Why.", ("a@example.com",))
    assert (node.group, node.tags, node.materialization) == ("g", ("x", "y"), "table")


def test_options_stand_in_one_place(make):
    project = make(
        {"connections.yml": READ + "        path: orders.csv\n      write: {format: csv}"},
        a="from {{ source('raw', 'orders', format: 'csv') }}",
        b=into("orders", "select 1", "raw", path="x"),
    )
    assert list(map(place, project.problems())) == [
        ("PZ0341", "pipelines/a.sql", 1),
        ("PZ0341", "pipelines/b.sql", 1),
    ]


def test_many_pipelines_read_an_entity_once_if_their_options_agree(make):
    call = "from {{ source('raw', 'x', path: 'orders.csv') }}"
    project = make(a="from {{ source('raw', 'x') }}", b=call, c=call)
    assert {name: node.rows for name, node in project.run().items()} == dict.fromkeys(
        ["src_raw__x", "a", "b", "c"], 3
    )
    project.write(c=call.replace("orders", "other"))
    assert place(project.problem()) == ("PZ0341", "pipelines/c.sql", 1)


def test_credentials_are_needed_only_by_a_run_that_uses_them(make, monkeypatch):
    connections = (
        RAW + "lake:\n  connector: localfiles\n  root: ${OUT}\n  max_concurrency: ${N:-2}\n"
    )
    project = make({"connections.yml": connections}, a=READ_ORDERS, b=into("t", "select 1 as x"))
    with pytest.raises(pz_core.ProjectError) as caught:
        project.run()
    assert list(map(place, caught.value.problems)) == [("PZ0103", "connections.yml", 6)]
    assert not (project.root / ".pz").exists()
    project.run("a")
    monkeypatch.setenv("OUT", "out")
    project.run()
    assert project.output("t/t.csv") == [(1,)]
