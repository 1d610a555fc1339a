"""The selector `changed:` and `pz diff`, on real repositories."""

import json
import random
from collections import Counter

import pytest

import pz_core
from support.git import commit, git
from support.projects import READ_ORDERS, Project, into, ref, settings, sidecar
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
    assert [(s["before"], s["after"]) for s in found["daily"]["rows"]["samples"]] == [
        (None, ["3"]),
        (["5"], None),
    ]
    [error] = found["fails"]["errors"]
    assert (error["file"], error["line"]) == ("pipelines/fails.sql", 2)
    assert [(c["name"], c["violations"]) for c in report["failing_checks"]] == [
        ("check_typed_expression_amount_31", 1)
    ]
    assert (project.files(), project.pz("state", "show").stdout) == (outputs, positions)
    assert len(list((project.root / ".pz/runs").glob("2*"))) == 1


def test_a_source_whose_options_changed_is_read_by_each_version(make):
    read = "from {{ source('raw', 'orders', columns: {id: 'int', amount: '%s'}) }}"
    project = commit(make(settings(store="on"), a=read % "int"))
    project.run()
    project.write({"data/orders.csv": "id,amount\n7,010\n"}, a=read % "varchar")
    report = diff(project)
    samples = report["pipelines"]["a"]["rows"]["samples"]
    assert [(each["before"], each["after"]) for each in samples] == [
        (["7", "10"], None),
        (None, ["7", "010"]),
    ]
    assert [each["name"] for each in report["other_changes"]] == ["src_raw__orders"]
    (project.root / "data/orders.csv").unlink()
    assert diff(project, exit_code=1)["errors"][0]["code"] == "PZ0312"


def test_no_format_shows_what_is_private_and_text_stays_text(make, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-secret")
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
