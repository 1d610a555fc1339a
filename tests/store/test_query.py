"""`pz query`."""

import pytest

import pz_core
from support.processes import wait_until
from support.projects import ENDLESS, READ_ORDERS, ref, sidecar
from support.stores import SOURCE


@pytest.fixture
def project(storing):
    storing.write(a=READ_ORDERS).run()
    return storing


def test_a_result_has_its_bare_name_and_its_name_in_staging(project):
    joined = f"select count(*) from A join staging.{SOURCE} using (id); -- and a comment"
    assert project.query(joined) == [(3,)]
    assert project.query("show tables") == [("a",), (SOURCE,)]


def test_each_format_keeps_every_value(project):
    query = (
        "select 12345678901234567890123.10 as d, 0.5::decimal(1,1) as h, 'nan'::double as f, "
        "'' as e, null as n, 'a,\"b\"\n\x1b' as \"t\"\"\", [{'x': 1}] as l, true as b"
    )
    assert project.pz("query", query, "--format", "json").stdout == (
        '{"d": 12345678901234567890123.10, "h": 0.5, "f": "nan", "e": "", "n": null, '
        '"t\\"": "a,\\"b\\"\\n\\u001B", "l": [{"x":1}], "b": true}\n'
    )
    assert project.pz("query", query, "--format", "csv").stdout == (
        'd,h,f,e,n,"t""",l,b\n'
        '12345678901234567890123.10,.5,nan,"",,"a,""b""\n\x1b",[{\'x\': 1}],true\n'
    )
    assert "\x1b" not in project.pz("query", query).stdout


def test_a_nested_number_that_json_lacks_is_text(project):
    query = """select {'a': ['nan'::double, '-inf'::double], 'NaN': 'a \\" NaN'}, null::int[]"""
    nested = {"a": ["NaN", "-Infinity"], "NaN": 'a \\" NaN'}
    assert project.query(query) == [(nested, None)]


def test_a_result_that_is_out_of_date_has_a_note(project):
    def note():
        return project.pz("query", "from b").stderr

    project.write(b=ref("a")).run()
    assert "out of date" not in note()
    project.orders(7).run([SOURCE])
    assert f"b is out of date, since a was built from another version of {SOURCE}" in note()
    project.run()
    project.write(a=f"{READ_ORDERS} where id > 0")
    assert "b is out of date, since a was built with other SQL" in note()


def test_the_windows_of_a_result_keep_their_collation(project):
    days = {"every": "day", "start": "2026-01-01"}
    project.write(sidecar("b", partitions=days), b="select 'a' collate nocase as c")
    project.run("b", partition="2026-01-01..2026-01-02")
    assert project.query("select count(*) from b where c = 'A'") == [(2,)]


def test_a_table_is_cut_with_a_note_and_the_other_formats_never_are(project):
    table = project.pz("query", "from range(5000)")
    assert (len(table.stdout.splitlines()), "4,000 more rows" in table.stderr) == (1001, True)
    assert len(project.query("from range(5000)")) == 5000


def test_a_redacted_column_is_masked(project):
    project.write(sidecar("a", columns=[{"name": "customer", "redact": True}]))
    assert project.query(f"from {SOURCE} limit 1") == [(1, "***", 10)]


def test_a_mistyped_name_gets_the_nearest_node(project):
    assert f"did you mean '{SOURCE}'?" in project.pz("query", "from staging.raw_orders").output


@pytest.mark.parametrize(
    ("query", "code", "exit_code"),
    [
        ("drop view a", "PZ0401", 2),
        ("copy a to 'a.csv'", "PZ0401", 2),
        ("select 1; delete from a", "PZ0107", 2),
        ("", "PZ0107", 2),
        ("selec 1", "PZ0401", 2),
        ("select nope from a", "PZ0501", 1),
        ("select customer::int from a", "PZ0501", 1),
        ("from never_run", "PZ0542", 1),
    ],
)
def test_a_mistake_is_an_error_that_changes_nothing(project, query, code, exit_code):
    before = project.write(never_run=ref("a")).artifacts()
    result = project.pz("query", query)
    assert (f"error {code}" in result.stderr, result.exit_code) == (True, exit_code)
    assert (result.stdout, project.artifacts()) == ("", before)


def test_with_the_store_off_it_says_how_to_turn_it_on(project):
    assert "store: on" in project.configure("off").pz("query", "from a").output


def test_it_sees_what_a_run_that_is_still_going_has_stored(project):
    project.write(b=f"select count(*) from {{{{ ref('a') }}}}, ({ENDLESS})").orders(7)
    with pz_core.run(project.compile()) as run:
        events = iter(run)
        next(event for event in events if getattr(event, "name", None) == "b")
        wait_until(lambda: project.query("select amount from a") == [(7,)])
