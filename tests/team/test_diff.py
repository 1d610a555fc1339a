"""The selector `changed:` and `pz diff`, on real repositories."""

import json
import random
import signal
import time
from collections import Counter

import pytest

import pz_core
from support.git import add_submodule, commit, git
from support.processes import started
from support.projects import (
    CONNECTIONS,
    ENDLESS,
    READ_ORDERS,
    Project,
    into,
    ref,
    settings,
    sidecar,
)
from support.tables import on, values


def listed(project, selector):
    result = project.pz("ls", "--select", selector)
    assert result.exit_code == 0, result.output
    return {line.split()[0] for line in result.stdout.splitlines()}


def diff(project, *arguments, exit_code=0):
    result = project.pz("diff", "--against", "main", "--format", "json", *arguments)
    assert result.exit_code == exit_code, result.output
    report = json.loads(result.stdout)
    return report | {"pipelines": {each["name"]: each for each in report["pipelines"]}}


def counts(pipeline):
    return tuple(pipeline["rows"][kind] for kind in ("added", "removed", "changed"))


def test_changed_sees_through_macros_vars_and_links_and_ignores_words(tmp_path):
    project = Project(tmp_path / "my [shop]")
    (tmp_path / "shared").mkdir()
    (project.root / "macros").symlink_to("../shared")
    (tmp_path / ".gitignore").write_text("connections.yml\n")
    bounded = "from {{ source('raw', 'log') }} where id > {{ watermark('raw', 'log') }} - %d"
    project.write(
        settings(vars={"n": 1})
        | {"macros/m.sql": "{% macro m() %}1{% endmacro %}"}
        | sidecar("eph", materialization="ephemeral")
        | sidecar("checked", checks=[{"row_count": {"min": 1}}, {"unique": ["id"]}]),
        by_macro="select {{ m() }}",
        below=ref("by_macro"),
        by_var="select {{ var('n') }}",
        eph="select 1",
        by_eph=ref("eph"),
        by_bound=bounded % 1,
        by_text="select 'a b'",
        reworded="select 1 as id",
        checked="select 1 as id",
        written=into("t", "select 1"),
        reader="from {{ source('raw', 'orders', path: 'orders.csv') }}",
    )
    commit(project, top=tmp_path)
    assert listed(project, "changed:main") == set()
    assert project.pz("run", "--select", "changed:HEAD+").exit_code == 0
    project.write(
        settings(vars={"n": 2})
        | {"macros/m.sql": "{% macro m() %}2{% endmacro %}"}
        | sidecar("reworded", tags=["x"], description="New words.")
        | sidecar("checked", checks=[{"row_count": {"min": 2}}, {"unique": ["id"]}]),
        eph="select 2",
        by_bound=bounded % 2,
        by_text="select 'a  b'",
        reworded="-- A comment.\nselect\n  1 as id;\n",
        written=into("t", "select 1", format="json"),
        reader="from {{ source('raw', 'orders', path: 'o*.csv') }}",
        new="select 1",
    )
    status = git(tmp_path, "status", "--porcelain")
    changed = {"by_macro", "by_var", "by_eph", "by_bound", "by_text", "new"}
    changed |= {"check_checked_row_count", "lake.t", "src_raw__orders"}
    assert listed(project, "changed:main") == changed
    run = pz_core.run(project.compile(), "changed:main+,below")
    assert next(iter(run)).nodes == ("by_macro", "below")
    run.close()
    assert git(tmp_path, "status", "--porcelain") == status


def test_what_cannot_be_compared_with_gets_a_clear_error(make, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    project = make(a="select 1,\n{{ ref('nope') }}")

    def refusal(*arguments):
        result = project.write(a="select 1").pz(*arguments)
        assert result.exit_code == 2
        return result.stderr

    assert "is in no git checkout" in refusal("diff", "--against", "main")
    commit(project.write(a="select 1,\n{{ ref('nope') }}"))
    assert "PZ0610: git knows no commit 'mian'" in refusal("ls", "-s", "changed:mian")
    assert "PZ0610" in refusal("diff", "--against=--help")
    broken = refusal("diff", "--against", "main")
    assert "PZ0611" in broken
    assert "there is no pipeline 'nope' (main:pipelines/a.sql:2)" in broken
    schedule = {"name": "s", "cron": "0 0 * * *", "select": "changed:main"}
    assert "cannot be used here" in project.write(settings(schedules=[schedule])).problem().message


def test_counts_are_those_of_comparing_the_rows_in_python(make):
    chance = random.Random(15)
    texts = [None, "", "a", "A", "a ", "NULL"]

    def table():
        ids = chance.sample([None, *range(12)], 9)
        return [(id_, chance.choice(texts)) for id_ in ids]

    def query(rows):
        return f"select id, note::varchar collate nocase as note from ({values(*rows)})"

    def bag():
        return [(chance.choice([1, None]), chance.choice(texts)) for _ in range(12)]

    keyed = {f"keyed_{number}": (table(), table()) for number in range(4)}
    whole = {f"whole_{number}": (bag(), bag()) for number in range(4)}
    checks = [{"name": name, "checks": [{"unique": ["id"]}]} for name in [*keyed, "whole_0"]]
    project = make({"pipelines/configs/all.yml": json.dumps({"pipelines": checks})})
    commit(project.write(**{name: query(old) for name, (old, _) in (keyed | whole).items()}))
    project.write(**{name: query(new) for name, (_, new) in (keyed | whole).items()})
    found = diff(project)["pipelines"]
    for name, versions in keyed.items():
        old, new = map(dict, versions)
        changed = sum(old[id_] != new[id_] for id_ in old.keys() & new.keys())
        assert counts(found[name]) == (len(new.keys() - old), len(old.keys() - new), changed)
    for name, versions in whole.items():
        old, new = map(Counter, versions)
        assert counts(found[name]) == ((new - old).total(), (old - new).total(), 0)
    assert "does not tell the rows" in found["whole_0"]["notes"][0]


@pytest.mark.parametrize("store", ["off", "on"])
def test_a_diff_reports_each_effect_and_changes_nothing(make, store):
    orders = "{{ source('raw', 'orders') }}"
    log = "{{ source('raw', 'log', path: 'orders.csv') }} where id > {{ watermark('raw', 'log') }}"
    days = "{{ source('raw', 'days', window_column: 'day') }}"
    project = make(
        settings(store=store)
        | {"data/days.csv": "day,n\n2026-01-01,1\n2026-01-02,2\n2026-01-02,3\n2026-01-03,4\n"}
        | sidecar("daily", partitions={"every": "day", "start": "2026-01-01"})
        | sidecar("typed", checks=[{"expression": "amount < 25"}, {"expression": "amount < 31"}]),
        noisy=f"select id, uuid() as u from {orders}",
        steady="select *, now() as t, random() as r, '{{ run_id }}' as run, 1 as one from "
        "{{ ref('noisy') }}",
        typed=f"select id, amount, date '2026-01-01' as day, customer from {orders}",
        below="select sum(amount) as total from {{ ref('typed') }}",
        increment=into(
            "t", f"select id from {log} and id > 2", strategy="append", duplicates="accept"
        ),
        daily=f"select sum(n) as n from {days}",
        fails="select 1 as n",
        held=ref("fails"),
        gone="select 1 as n",
    )
    assert commit(project).attempt(partition="2026-01-01..2026-01-03").error.code == "PZ0510"
    outputs, positions = project.files(), project.pz("state", "show").stdout
    (project.root / "pipelines/gone.sql").unlink()
    project.write(
        steady=project.text("pipelines/steady.sql").replace("1 as one", "2 - 1 as one"),
        typed="select id::decimal(5,2) as id, if(id = 3, 31, amount) as amount, "
        f"timestamp '2026-01-01' as day, 1 as extra from {orders}",
        increment=project.text("pipelines/increment.sql").replace(" and id > 2", ""),
        daily=f"select max(n)::hugeint as n from {days}",
        fails="select 1 as n,\n  nope",
        new="select 1 as n",
    )
    report = diff(project, "--partition", "2026-01-01..2026-01-02", exit_code=1)
    found = report["pipelines"]
    assert {
        name: (each["change"], each["rows"] and counts(each)) for name, each in found.items()
    } == {
        "steady": ("changed", (0, 0, 0)),
        "typed": ("changed", (1, 1, 0)),
        "below": ("downstream", (1, 1, 0)),
        "increment": ("changed", (2, 0, 0)),
        "daily": ("changed", (1, 1, 0)),
        "fails": ("changed", None),
        "held": ("downstream", None),
        "new": ("added", (1, 0, 0)),
        "gone": ("removed", (0, 1, 0)),
    }
    assert [tuple(column.values()) for column in found["typed"]["columns"]] == [
        ("id", "BIGINT", "DECIMAL(5,2)"),
        ("day", "DATE", "TIMESTAMP"),
        ("customer", "VARCHAR", None),
        ("extra", None, "INTEGER"),
    ]
    assert sampled(found["daily"]) == [(None, ["3"]), (["5"], None)]
    [error] = found["fails"]["errors"]
    assert (error["file"], error["line"]) == ("pipelines/fails.sql", 2)
    assert [(c["name"], c["violations"]) for c in report["failing_checks"]] == [
        ("check_typed_expression_amount_31", 1)
    ]
    assert (project.files(), project.pz("state", "show").stdout) == (outputs, positions)
    assert len(list((project.root / ".pz/runs").glob("2*"))) == 1


def sampled(pipeline):
    return [(each["before"], each["after"]) for each in pipeline["rows"]["samples"]]


def test_each_version_reads_a_source_by_its_own_options_and_from_its_own_tracked_files(make):
    read = "from {{ source('raw', 'codes', columns: {code: '%s'}) }}"
    files = {"data/rates/a.csv": "n\n1\n", "data/rates/b.csv": "n\n2\n", ".gitignore": "codes.csv"}
    project = make(
        settings(store="on") | files | {"data/codes.csv": "code\n1\n"},
        a=read % "int",
        b="from {{ source('raw', 'rates', path: 'rates/*.csv') }}",
        c=READ_ORDERS,
    )
    commit(project).run()
    (project.root / "data/rates/b.csv").unlink()
    changes = {"data/codes.csv": "code\n010\n", "data/rates/a.csv": "n\n3\n"}
    project.write(changes | {"data/rates/untracked.csv": "n\n9\n"}, a=read % "varchar")
    assert listed(project, "changed:main") == {"src_raw__codes", "src_raw__rates"}
    found = diff(project)["pipelines"]
    assert sampled(found["a"]) == [(None, ["010"]), (["10"], None)]
    assert sampled(found["b"]) == [(["1"], None), (["2"], None), (None, ["3"])]
    (project.root / "data/codes.csv").unlink()
    assert diff(project, exit_code=1)["errors"][0]["code"] == "PZ0312"


def test_tracked_files_are_followed_through_links_and_submodules(make, tmp_path):
    library = commit(Project(tmp_path / "library").write({"t.csv": "n\n1\n"}))
    paths = {"glob": "glob/*.csv", "file": "file.csv", "folder": "folder/t.csv", "sub": "sub/t.csv"}
    paths["absolute"] = str(tmp_path / "project/shared/t.csv")
    project = make(
        {"shared/t.csv": "n\n1\n", "v1/t.csv": "n\n1\n", "v2/t.csv": "n\n2\n"}
        | {"data/glob/plain.csv": "n\n0\n"},
        **{n: f"from {{{{ source('raw', '{n}', path: '{p}') }}}}" for n, p in paths.items()},
    )
    data = project.root / "data"
    (data / "glob/linked.csv").symlink_to("../../shared/t.csv")
    (data / "file.csv").symlink_to("../shared/t.csv")
    (data / "folder").symlink_to("../v1")
    add_submodule(project, library, "data/sub")
    commit(project).write({"shared/t.csv": "n\n2\n", "data/sub/t.csv": "n\n2\n"})
    (data / "folder").unlink()
    (data / "folder").symlink_to("../v2")
    found = diff(project)["pipelines"]
    assert "only by a relative path" in found.pop("absolute")["notes"][0]
    assert {name: sampled(each) for name, each in found.items()} == {
        name: [(["1"], None), (None, ["2"])] for name in ("glob", "file", "folder", "sub")
    }


def test_a_diff_sees_local_files_as_they_are_and_leaves_no_result_to_stand_in(make):
    project = commit(make(settings(store="on"), a="select 1 as n"))
    project.write({"data/rates.csv": "n\n2\n"}, a="from {{ source('raw', 'rates') }}")
    diff(project)
    assert project.write({"data/rates.csv": "n\n3\n"}).run(["a"])["src_raw__rates"].reused is False
    project.write({"data/rates.csv": "n\n4\n"})
    assert sampled(diff(project)["pipelines"]["a"]) == [(["1"], None), (None, ["4"])]


RETYPINGS = {
    ("0.00001", "0.00001::double"): 0,
    ("10000000000000000", "1e16"): 0,
    ("9007199254740993", "9007199254740993::double"): 1,
    ("0.1::float", "0.1::float::double"): 0,
    ("0.1::double", "0.1::float"): 1,
    ("100", "100.00"): 0,
    ("100", "1.00"): 1,
    ("0.5::decimal(2,2)", "0.5"): 0,
    ("timestamp '2026-01-01 10:00'", "timestamptz '2026-01-01 10:00'"): 0,
    ("timestamp '2026-01-01 10:00'", "date '2026-01-01'"): 1,
    ("1::variant", "'1'::variant"): 1,
    ("interval 1 month", "interval 30 days"): 1,
}


def test_a_new_type_alone_changes_no_value(make):
    def query(side):
        return "select 1 as id, " + ", ".join(f"{p[side]} as c{n}" for n, p in enumerate(RETYPINGS))

    project = commit(make(sidecar("a", checks=[{"unique": ["id"]}]), a=query(0)))
    changed = diff(project.write(a=query(1)))["pipelines"]["a"]["rows"]["changed_by_column"]
    assert {pair: changed.get(f"c{n}", 0) for n, pair in enumerate(RETYPINGS)} == RETYPINGS


def test_a_diff_says_what_it_has_not_compared_and_what_a_run_would_refuse(make):
    small = {"expression": {"name": "small", "sql": "id < 3"}}
    capped = "sync: {mode: 'incremental', cursor: 'id', initial: '0', max_window: '1'}"
    pipelines = {
        "written": into("t", f"select id from ({READ_ORDERS})"),
        "read_back": "select sum(id) as n from {{ source('lake', 't') }}",
        "empty": "select 1 as n where false",
        "capped": f"select id from {{{{ source('raw', 'log', path: 'orders.csv', {capped}) }}}}",
        "merged": into("m", f"select id from ({READ_ORDERS})", "db", strategy="merge", keys=["id"]),
        "ids": "select uuid() as k",
        "more_ids": "select uuid() as k",
        "all_ids": ref("ids"),
    }
    project = make(
        {"connections.yml": CONNECTIONS + "db: {connector: duckdb, path: x.duckdb}"}
        | sidecar("all_ids", checks=[{"unique": ["k"]}])
        | sidecar("written", checks=[small])
        | sidecar("merged", checks=[small]),
        **pipelines,
    )
    commit(project).write(
        sidecar("merged", checks=[small | {"blocking": True}]),
        written=pipelines["written"].replace("select id", "select id + 9 as id"),
        empty="select 2 as n where false",
        capped=pipelines["capped"].replace("select id", "select least(id, 1) as id"),
        merged=pipelines["merged"].replace("select id", "select nullif(id, 2) as id"),
        all_ids=f"{ref('ids')} union all {ref('more_ids')}",
    )
    report = diff(project, exit_code=1)
    found = report["pipelines"]
    assert found["read_back"]["notes"] == [
        "not compared, since it depends on lake.t, which only a run writes anew"
    ]
    assert "neither version has a row" in found["empty"]["notes"][0]
    assert [error["code"] for error in found["merged"]["errors"]] == ["PZ0521"]
    assert [check["name"] for check in report["failing_checks"]] == ["check_merged_small"]
    assert report["notes"] == [
        "check_written_small had 1 violation then, and has 3",
        "raw.log: read as by a first load, which has id from 1 to 1, "
        "and its max_window leaves out any later rows",
    ]
    assert not (project.root / "x.duckdb").exists()


def test_a_submodule_a_filter_a_new_target_and_an_edited_test(make, tmp_path):
    library = Project(tmp_path / "library").write({"lib/m.sql": "{% macro m() %}1{% endmacro %}"})
    tested = [{"name": "t", "expect": {"fixture": "rows"}}]
    project = make(
        {".gitattributes": "*.yml filter=rot13", "tests/fixtures/rows.csv": "n\n1\n"}
        | sidecar("b", unit_tests=tested),
        a="select {{ m() }} as n",
        b="select 1 as n",
    )
    add_submodule(project, commit(library), "vendor")
    for direction in ("clean", "smudge"):
        git(project.root, "config", f"filter.rot13.{direction}", "tr a-z n-za-m")
    (project.root / "macros").symlink_to("vendor/lib")
    commit(project).write(settings(targets={"ci": {}}))
    assert project.pz("ls", "-s", "changed:main", "--target", "ci").stdout == ""
    project.write(
        {"vendor/lib/m.sql": "{% macro m() %}2{% endmacro %}", "tests/fixtures/rows.csv": "n"}
    )
    assert listed(project, "changed:main") == {"a", "b"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_diff_that_is_stopped_cleans_up(make, tmp_path, number):
    project = commit(make(a="select 1")).write(a=ENDLESS)
    # Some launchers hand down that SIGTERM is ignored.
    command = ["sh", "-c", 'trap "" TERM; exec pz diff --against main']
    with started(command, cwd=project.root, log=tmp_path / "log") as process:
        while not list(project.root.glob(".pz/runs/*/staging.duckdb")):
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(30) == 130
    assert not list(project.root.glob(".pz/runs/2*"))


def test_no_format_shows_what_is_private_and_text_stays_text(make, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2's-secret")
    redacted = [{"name": "customer", "redact": True}]
    checks = [{"unique": ["id"]}, {"expression": "note = ''"}]
    project = make(
        settings(env=["TOKEN"]) | sidecar("a", columns=redacted, checks=checks),
        a=f"select id, customer, '' as note, '' as key, 1 as \"<b>@x\" from ({READ_ORDERS})",
        b="select 1 as n",
    )
    commit(project).write(
        sidecar("a", checks=checks),  # The change itself drops the redaction.
        a="select id, upper(customer) as customer, e'a|b\\n<img src=x> `@me` \\x1b[2J' as note, "
        f"'{{{{ env('TOKEN') }}}}' as key, 2 as \"<b>@x\" from ({READ_ORDERS})",
        b="select customer::int as n from {{ ref('a') }}",
        c="select t, to_json(t) as j, ['{{ env('TOKEN') }}'] as l from {{ ref('a') }} t",
        d="pivot {{ ref('a') }} on customer using sum(id) as total",
    )
    shown = {
        name: project.pz("diff", "--against", "main", "--format", name).output
        for name in ("text", "markdown", "json")
    }
    for output in shown.values():
        assert not [word for word in ("ann", "ANN", "BOB", "hunter2", "\x1b[2J") if word in output]
    assert "changed: customer in 3 rows" in shown["text"]
    assert "` a `&#124;`` b↵<img src=x> `@me` \\x1b[2J ``" in shown["markdown"]
    assert "| ` <b>@x ` |" in shown["markdown"]


@on("postgres")
def test_a_diff_and_validate_need_no_credential_beside_a_store_and_move_no_mirror(tables):
    tables.sql("create table t (id int primary key, n int)", "insert into t values (1, 1), (2, 2)")
    source = tables.source(sync={"mode": "mirror"})
    commit(tables.write(settings(store="on"), a=f"select id, n from {source}")).run()
    tables.sql("insert into t values (3, 3)")
    tables.write(a=f"select id, n + 1 as n from {source}")
    assert diff(tables, "--fresh")["pipelines"]["a"]["rows"]["after"] == 3
    tables.connect(password="${UNSET_PASSWORD}")
    assert diff(tables)["pipelines"]["a"]["rows"]["after"] == 2
    assert "its stored shape served" in tables.pz("validate", "--strict", "--connect").stderr
    assert tables.connect().run()["src_it__t"].changes.inserted == 1
