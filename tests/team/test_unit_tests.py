"""`pz test --unit`. One project holds many cases, since each command has a fixed cost."""

import json
import re

import pytest

from support.projects import CONNECTIONS, Project, copy_example, into, settings

PAYMENTS = "source('erp', 'payments')"
EVENTS = "source('erp', 'events')"
LOOSE = "source('erp', 'loose')"
ERP = """
erp:
  connector: postgres
  host: ${UNSET_HOST}
  database: d
  user: u
  password: ${UNSET_PASSWORD}
  entities:
    payments:
      read: {columns: {customer: bigint, cents: "decimal(9,2)", day: date, note: varchar}}
    synced:
      read: {sync: {mode: incremental, cursor: id, initial: 1, max_window: 3}}
    daily:
      read: {window_column: day}
"""
PIPELINES = {
    "paid": "with kept as (from {{ source('erp', 'payments') }} where cents > {{ var('least') }})\n"
    "select customer, sum(cents) as cents, max(note) as note from kept group by all order by 1",
    "top": "select customer, cents::varchar as shown from {{ ref('paid') }} where cents > 5",
    "eph": "select customer, cents * 2 as twice from {{ source('erp', 'payments') }}",
    "over_eph": "with x as (from {{ ref('eph') }}) select sum(twice) as total from x",
    "same": "from {{ source('erp', 'loose') }}",
    "sparse": "select a.id, year(a.born) as y, date_trunc('day', b.seen) as d, upper(nick) as n\n"
    "from {{ source('erp', 'loose') }} a\n"
    "left join {{ source('erp', 'events') }} b using (id, shop)",
    "clock": "select now() as n, current_date as d, localtimestamp as l, ago('1 day') as a, "
    "'{{ run_started_at }}' as r, '{{ env('UNSET_REGION') }}' as e",
    "increment": "from {{ source('erp', 'log') }} where id > {{ watermark('erp', 'log') }} - 1",
    "synced": "from {{ source('erp', 'synced') }}",
    "daily": "select count(*) n, {{ partition_start.date }} d from {{ source('erp', 'daily') }}",
    "wide": "with p as (pivot {{ source('erp', 'loose') }} on k using sum(val)) from p",
    "doubles": 'select 0.1::double + 0.2 as d, \'{"b": 1, "a": 2}\'::json as j',
    "limited": "from {{ source('erp', 'loose') }} where id < {{ env('UNSET_REGION') }}",
    "narrower": "select {'a': s.a} as s from {{ source('erp', 'loose') }}",
    "broken": "with c as (select 1 where false) select 1 as a,\n  nope "
    "from {{ source('erp', 'payments') }}",
}
SIDECAR_KEYS = {
    "eph": "materialization: ephemeral",
    "daily": "partitions: {every: day, start: 2026-01-01}",
}
FIXTURES = {
    "tests/fixtures/excel.csv": '\ufeffcustomer;cents;note\r\n1;5;"a;""b""\r\nc"\r\n\r\n2;6;""\r\n',
    "tests/fixtures/query.sql": "select 3 as customer, 7.5 as cents;\n",
    "tests/fixtures/misfit.csv": "customer,cents\n1,5\n2,0.001\n",
}


def given(rows, of=PAYMENTS, more=""):
    return f'{{input: "{of}", rows: {rows}{more}}}'


def case(pipeline, inputs, expect, overrides="{}"):
    return pipeline, f"given: [{inputs}], overrides: {overrides}, expect: {{{expect}}}"


TWO = given("[{customer: 1, cents: 5}, {customer: 1, cents: -2}, {customer: 2, cents: 6}]")
IDS = "[{id: 1}, {id: 2}, {id: 3}, {id: 4}, {id: 5}]"
DAYS = given("[{day: 2026-01-02}, {day: 2026-01-03}, {day: 2026-01-03}]", "source('erp', 'daily')")
PASSING = {
    "any order": case("paid", TWO, "rows: [{customer: 2, cents: 6}, {customer: 1, cents: 5.000}]"),
    "in order": case("paid", TWO, "ordered: true, rows: [{customer: 1}, {customer: 2}]"),
    "left out is null": case("paid", TWO, "rows: [{note: null}, {note: null}]"),
    "a cte": case("paid", TWO, "ctes: {KEPT: {rows: [{cents: 5}, {cents: 6}]}}"),
    "a var": case("paid", TWO, "rows: [{cents: 3}, {cents: 6}]", "{vars: {least: -9}}"),
    "no rows": case("paid", given("[]"), "rows: []"),
    "a file": case(
        "paid",
        f'{{input: "{PAYMENTS}", fixture: excel}}',
        r"""rows: [{note: "a;\"b\"\nc"}, {note: ""}]""",
    ),
    "a query": case(
        "paid", f'{{input: "{PAYMENTS}", fixture: query}}', "format: sql, rows: select 7.5 as cents"
    ),
    "a chain": case("top", TWO, "rows: [{customer: 2, shown: '6.00'}]"),
    "a parent's own types": case(
        "top", given("[{cents: 7}]", "ref('paid')"), "rows: [{shown: '7.00'}]"
    ),
    "a stated type": case(
        "top",
        given("[{cents: 7}]", "ref('paid')", ", columns: {cents: int}"),
        "rows: [{shown: '7'}]",
    ),
    "an ephemeral": case("eph", TWO, "rows: [{twice: 10}, {twice: -4}, {twice: 12}]"),
    "through one": case("over_eph", TWO, "rows: [{total: 18}]"),
    "given one": case(
        "over_eph",
        given("[{twice: 1}]", "ref('eph')"),
        "rows: [{total: 1}], ctes: {x: {rows: [{}]}}",
    ),
    "types of values": case(
        "same",
        given(
            "[{i: 1, f: 1.10, z: 007, b: true, d: 2026-01-02, t: '2026-01-02T03:04:05+02:00', "
            "l: [1, 2], s: {a: x}, q: '1', e: 1e3, big: 12345678901234567890123}]",
            LOOSE,
        ),
        "columns: {i: bigint, f: 'decimal(38,2)', z: varchar, b: boolean, d: date, t: timestamptz, "
        "l: 'int[]', s: 'struct(a varchar)', q: varchar, e: double}, rows: [{z: '007', "
        "t: '2026-01-02 01:04:05', l: [1, 2], s: {a: x}, big: 12345678901234567890123}]",
    ),
    "unknown columns": case(
        "sparse",
        f"{given('[{id: 1}]', LOOSE)}, {given('[]', EVENTS)}",
        "rows: [{id: 1, y: null, d: null, n: null}]",
    ),
    "the clock": case(
        "clock",
        "",
        "rows: [{n: 2020-02-03 23:30, d: 2020-02-03, l: 2020-02-03 23:30, a: 2020-02-02 23:30, "
        "r: '2020-02-03T23:30:00.000Z', e: eu}]",
        "{now: '2020-02-04 00:30+01:00', env_vars: {UNSET_REGION: eu}}",
    ),
    "the real clock afterwards": case(
        "clock",
        "",
        "format: sql, rows: \"select system.main.today() as d, '__unset_UNSET_REGION' as e\"",
    ),
    "a first load": case("increment", given(IDS, "source('erp', 'log')"), f"rows: {IDS}"),
    "a watermark": case(
        "increment",
        given(IDS, "source('erp', 'log')"),
        "rows: [{id: 4}, {id: 5}]",
        "{watermark: 4}",
    ),
    "a sync": case(
        "synced", given(IDS, "source('erp', 'synced')"), "rows: [{id: 2}, {id: 3}, {id: 4}]"
    ),
    "a window": case("daily", DAYS, "rows: [{n: 2, d: 2026-01-03}]", "{window: 2026-01-03}"),
    "the latest window": case("daily", DAYS, "rows: [{n: 1}]", "{now: 2026-01-03 05:00}"),
    "a pivot": case(
        "wide",
        given("[{k: a, val: 1}, {k: a, val: 2}]", LOOSE),
        "rows: [{a: 3.0}], ctes: {p: {rows: [{a: 3}]}}",
    ),
    "doubles and json": case("doubles", "", "rows: [{d: 0.3, j: {a: 2.0, b: 1}}]"),
}
FAILING = {
    "rounding": (
        case("paid", TWO, "rows: [{cents: 5.001}, {cents: 6}]"),
        "5.001, but got 5.00",
    ),
    "a row twice": (case("paid", TWO, "rows: [{note: null}]"), "1 extra row"),
    "none expected": (case("paid", TWO, "rows: []"), "2 extra rows"),
    "null for a value": (
        case("paid", TWO, "rows: [{customer: 1, cents: 5}, {customer: 2}]"),
        "1 changed",
    ),
    "text for null": (case("paid", TWO, "rows: [{note: ''}, {note: 'NULL'}]"), "2 missing rows"),
    "order": (
        case("paid", TWO, "ordered: true, rows: [{customer: 2}, {customer: 1}]"),
        "another order",
    ),
    "the cte": (case("paid", TWO, "ctes: {kept: {rows: []}}"), "the CTE kept has 2 extra rows"),
    "no such column": (case("paid", TWO, "rows: [{cent: 1}]"), "paid has no column 'cent'"),
    "a type": (
        case("paid", given("[]"), "rows: [], columns: {customer: int}"),
        "is BIGINT in paid",
    ),
    "a double": (case("doubles", "", "rows: [{d: 0.3000000000001}]"), "1 changed row"),
    "an unset number": (case("limited", given(IDS, LOOSE), "rows: []"), "UNSET_REGION is not set"),
    "a number in json": (
        case("doubles", "", "rows: [{j: {a: 2.00000000000000000001, b: 1}}]"),
        "1 changed row",
    ),
    "a dropped field": (
        case("narrower", given("[{s: {a: 1, b: 2}}]", LOOSE), "rows: [{s: {a: 1, b: 2}}]"),
        "1 changed row",
    ),
    "a misspelt field": (
        case(
            "narrower", given("[{s: {z: 1}}]", LOOSE, ", columns: {s: struct(a int)}"), "rows: []"
        ),
        "does not fit 's'",
    ),
    "a left-out struct": (case("narrower", given("[]", LOOSE), "rows: []"), "state its type"),
    "a misspelling in one row": (
        case("wide", given("[{k: a, val: 1}, {k: a, vall: 2}]", LOOSE), "rows: []"),
        "did you mean 'val'?",
    ),
    "another kind of watermark": (
        case(
            "increment", given(IDS, "source('erp', 'log')"), "rows: []", "{watermark: 2026-01-01}"
        ),
        "does not suit 'id'",
    ),
    "a broken query after its cte": (case("broken", given("[]"), "ctes: {c: {rows: []}}"), "nope"),
    "a misspelt input": (case("paid", given("[{cent: 1}]"), "rows: []"), "has no column 'cent'"),
    "no date": (case("paid", given("[{day: 2026-02-30}]"), "rows: []"), "does not fit 'day'"),
    "a fraction": (case("paid", given("[{customer: 1.5}]"), "rows: []"), "does not fit 'customer'"),
    "a misfit in a file": (
        case("paid", f'{{input: "{PAYMENTS}", fixture: misfit}}', "rows: []"),
        "does not fit 'cents', which is DECIMAL(9,2) (tests/fixtures/misfit.csv:3)",
    ),
    "broken sql": (case("broken", given("[]"), "rows: []"), "(pipelines/broken.sql:2)"),
}
MALFORMED = {
    "unknown ref": (case("top", given("[]", "ref('payd')"), "rows: []"), "PZ0201", "'paid'"),
    "no ancestor": (case("top", f"{TWO}, {given('[]', LOOSE)}", "rows: []"), "PZ0201", "not read"),
    "hidden": (
        case("top", f"{TWO}, " + given("[]", "ref('paid')"), "rows: []"),
        "PZ0201",
        "another",
    ),
    "no input": (case("top", "", "rows: []"), "PZ0601", PAYMENTS),
    "twice": (case("paid", f"{TWO}, {TWO}", "rows: []"), "PZ0601", "is given on line"),
    "no call": (case("paid", given("[]", "payments"), "rows: []"), "PZ0601", "no call"),
    "expects nothing": (case("paid", TWO, ""), "PZ0601", "no `rows`"),
    "unknown cte": (case("paid", TWO, "ctes: {kep: {rows: []}}"), "PZ0601", "'kept'"),
    "unknown var": (case("paid", TWO, "rows: []", "{vars: {lest: 1}}"), "PZ0601", "'least'"),
    "no time": (case("paid", TWO, "rows: []", "{now: noon}"), "PZ0601", "no time"),
    "no increment": (case("paid", TWO, "rows: []", "{watermark: 1}"), "PZ0601", "incrementally"),
    "no partitions": (case("paid", TWO, "rows: []", "{window: 2026-01}"), "PZ0601", "partitioned"),
    "no window": (case("daily", DAYS, "rows: []"), "PZ0601", "names no window"),
    "many windows": (case("daily", DAYS, "rows: []", "{window: 2026-01}"), "PZ0601", "31 windows"),
    "no file": (case("paid", TWO, "fixture: exel"), "PZ0602", "'excel'"),
    "no map": (case("paid", TWO, "rows: [1]"), "PZ0602", "must be a map"),
    "no space": (case("paid", TWO, "rows: [{cents:1}]"), "PZ0602", "after the colon"),
    "a comma in a number": (case("paid", TWO, "rows: [{cents: 12,50}]"), "PZ0602", "a comma"),
    "a macro": (case("paid", TWO, "rows: []", "{macros: {m: 1}}"), "PZ0601", "replace a macro"),
    "a name twice": (case("paid", TWO, "rows: 'a,A'"), "PZ0602", "there twice"),
    "open quote": (case("paid", TWO, """rows: 'a,"b'"""), "PZ0602", "a quote"),
}


def project_with(folder, cases):
    files = settings(vars={"least": 0}, env=["UNSET_REGION"]) | FIXTURES
    files["connections.yml"] = CONNECTIONS + ERP
    for pipeline in PIPELINES:
        tests = [
            f"- {{name: {json.dumps(n)}, {body}}}"
            for n, (p, body) in cases.items()
            if p == pipeline
        ]
        lines = [f"pipeline: {pipeline}", SIDECAR_KEYS.get(pipeline, ""), "unit_tests:", *tests]
        files[f"pipelines/configs/{pipeline}.yml"] = "\n".join(lines)
    encoded = {name: text.encode() for name, text in files.items()}
    return Project(folder).write(encoded, **PIPELINES)


def by_test(output):
    """What is printed for each."""
    blocks = re.findall(r"^((?:ok|FAIL) \w+: (.*) \d+ms\n(?:  .*\n)*)", output, re.M)
    return {name: block for block, name in blocks}


def test_each_case_passes_or_fails_with_no_connection_and_leaves_nothing(tmp_path):
    failing = {name: case for name, (case, _) in FAILING.items()}
    project = project_with(tmp_path, PASSING | failing)
    result = project.pz("test", "--unit")
    assert result.exit_code == 1, result.output
    printed = by_test(result.stdout)
    assert [printed[name] for name in PASSING if not printed[name].startswith("ok")] == []
    for name, (_, words) in FAILING.items():
        assert printed[name].startswith("FAIL"), name
        assert words in printed[name]
    assert "took shop, born, nick for NULL" in printed["unknown columns"]
    assert result.stdout.endswith(f"{len(PASSING)} passed, {len(FAILING)} failed\n")
    assert not (tmp_path / ".pz").exists()


def test_each_malformed_test_is_reported_at_once_and_a_run_ignores_them(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSET_REGION", "eu")
    project = project_with(tmp_path, {name: case for name, (case, _, _) in MALFORMED.items()})
    result = project.pz("test", "--unit", "--log-format", "json")
    errors = [e for e in map(json.loads, result.stdout.splitlines()) if e["event"] == "error"]
    assert (result.exit_code, len(errors)) == (2, len(MALFORMED))
    for name, ((pipeline, _), code, words) in MALFORMED.items():
        file = f"pipelines/configs/{pipeline}.yml"
        line = project.text(file).partition(f'"{name}"')[0].count("\n") + 1
        [error] = [each for each in errors if (each["file"], each["line"]) == (file, line)]
        assert (error["code"], words in error["message"] + error["hint"]) == (code, True), error
    assert "PZ0602" in project.pz("validate").stderr
    assert project.rows("doubles")


SIDECAR = """\
pipeline: a
checks: [{unique: [id]}]
unit_tests:
  - name: t
    given:
      - input: source('raw', 'orders')
        rows: [{id: 1, amount: 5}, {id: 2, amount: 6, customer: " x"}, {id: 4, amount: 0}]
    expect:
      format: csv
      rows: |
        id,amount,customer
        1,5,
        2,7,x
        3,0,
"""


def test_a_failure_shows_its_rows_and_the_checks_run_after_it(make):
    project = make(
        {"pipelines/configs/a.yml": SIDECAR}, a=into("t", "from {{ source('raw', 'orders') }}")
    )
    result = project.pz("test")
    lines = result.stdout.splitlines()
    assert lines[1:8] == [
        "  error PZ0603: a has 1 missing row, 1 extra row, 1 changed row "
        "(pipelines/configs/a.yml:11)",
        "    hint: correct the SQL or the test",
        "             line  id  amount        customer",
        "    changed  13    2   7, but got 6  x, but got ' x'",
        "    missing  14    3   0             NULL",
        "    extra          4   0             NULL",
        "unit tests: 0 passed, 1 failed",
    ]
    assert (result.exit_code, project.files()) == (1, [])
    assert "ok check_a_unique_id" in result.stdout
    assert "check_a" not in project.pz("test", "--fail-fast").stdout
    misspelt = project.write({"pipelines/configs/a.yml": SIDECAR.replace("amount: 0", "amont: 0")})
    assert "names 'amont', which src_raw__orders lacks" in misspelt.pz("validate").stderr
    ragged = project.write({"pipelines/configs/a.yml": SIDECAR.replace("2,7,x", "2")}).pz("test")
    assert "has 1 value, and the header 3 (pipelines/configs/a.yml:13)" in ragged.stderr


def test_types_come_from_the_store_and_from_a_contract(make):
    test = {"name": "t", "expect": {"rows": [{"types": "DOUBLE VARCHAR SMALLINT"}]}}
    test["given"] = [{"input": f"ref('{name}')", "rows": [{"n": 1}]} for name in "ab"]
    sidecars = [
        {"name": "b", "columns": [{"name": "n", "type": "smallint"}]},
        {"name": "c", "unit_tests": [test]},
    ]
    project = make(
        settings(store="on") | {"pipelines/configs/all.yml": json.dumps({"pipelines": sidecars})},
        a="select amount / 2 as n, customer from {{ source('raw', 'orders') }}",
        b="select 1::smallint as n from {{ source('raw', 'other') }}",
        c="select concat_ws(' ', typeof(a.n), typeof(customer), typeof(b.n)) as types "
        "from {{ ref('a') }} a, {{ ref('b') }} b",
    )
    assert 'but got BIGINT "NULL" SMALLINT' in project.pz("test", "--unit").stdout
    project.run(["src_raw__orders"])
    assert project.pz("test", "--unit").stdout.endswith("1 passed, 0 failed\n")


@pytest.mark.parametrize(("select", "count"), [("*", 3), ("sales", 1), ("stg_products", 0)])
def test_the_examples_tests_pass(tmp_path, select, count):
    result = copy_example(tmp_path / "shop").pz("test", "--unit", "--select", select)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (
        0,
        f"unit tests: {count} passed, 0 failed",
    )
