"""`sqlfluff fix` changes no tag and no result."""

import re
from contextlib import suppress

import duckdb
import pytest

from pz_core import ProjectError
from support.projects import DB, settings

ROWS = "(VALUES (1, 2, 'ab'), (2, NULL, 'b'), (NULL, 3, 'c')) AS t (a, b, s)"
SINK = "{{sink('lake','x',strategy:'replace',  format:'csv')}}"


def result(sql):
    with DB.cursor() as db:
        relation = db.sql(sql)
        return relation.columns, relation.types, sorted(relation.fetchall(), key=repr)


def results(project):
    """What the pipeline `a` gives, whichever branches it takes."""
    graphs = [project.compile(on=on) for on in (True, False)]
    return [(set(graph.nodes), result(graph.nodes["a"].query.sql)) for graph in graphs]


def tags(sql):
    return re.findall(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", sql, re.S)


def assert_fixed_with_no_harm(project, sql):
    project.write(settings(vars={"on": False}))
    outcome = project.lint(sql, fix=True)
    assert {"TMP", "PRS"}.isdisjoint(each.rule_code() for each in outcome.violations)
    before = results(project)
    fixed, is_changed = outcome.fix_string()
    assert is_changed
    assert tags(fixed) == tags(sql)
    assert results(project.write({"pipelines/a.sql": fixed.encode()})) == before
    return fixed


def test_a_pipeline_is_laid_out_around_its_tags(linted):
    sql = f"INSERT into {SINK}\nSELECT 1+{{{{1}}}} n,2 m\n{{% if true %}}\nlimit 1\n{{% endif %}}"
    assert assert_fixed_with_no_harm(linted, sql) == (
        f"INSERT INTO {SINK}\nSELECT\n    1 + {{{{1}}}} AS n,\n    2 AS m\n"
        "{% if true %}\n    LIMIT 1\n{% endif %}\n"
    )


UNTIDY = {
    "long sinks": f"insert into [{SINK},{SINK.replace('x', 'y' * 100)}] SELECT 1 a,2 b",
    "tags in a text": "SELECT 'a {% if not var('on') %} b,c{% endif %} {# d #}' x,1 y",
    "captured text": "{% set x %}1  ,2{% endset %}\nSELECT '{{ x }}' x,1 y",
    "empty value": "SELECT 1 {{ 'IS NULL' if var('on') else '' }},2 y",
    "bare functions": "select lower('a') x, CURRENT_USER, Current_Schema, Current_Role, USER, "
    "Session_User, Current_Catalog, Current_Date > LocalTimestamp, LocalTime IS NULL, "
    "CURRENT_TIME IS NULL, CURRENT_TIMESTAMP IS NULL",
    "misread tokens": "SELECT 'ab' ^@ 'a',n'x', extract(Epoch from DATE '2020-01-01')",
}


@pytest.mark.parametrize("sql", UNTIDY.values(), ids=list(UNTIDY))
def test_an_untidy_pipeline_keeps_its_result(linted, sql):
    assert_fixed_with_no_harm(linted, sql)


# Each is changed or broken by the fix of its rule.
HARMED = {
    "AL05": "WITH t AS (SELECT 1 AS a) SELECT z FROM t AS z",
    "AL09": f"SELECT B AS B FROM {ROWS}",
    "AM03": f"SELECT list(a ORDER BY a DESC, b) FROM {ROWS}",
    "AM05": f"SELECT * FROM {ROWS} {{% if var('on') %}}LEFT {{% endif %}}JOIN range(1) ON false",
    "CP02": "SELECT 1 AS one, 2 AS Two",
    "CP05": "SELECT 1::INT, '1'::json",
    "CV03": "SELECT 1 AS a, {% if var('on') %} -2 AS b {% endif %} FROM range(1)",
    "CV04": "SELECT count(1)",
    "CV05": f"SELECT a FROM {ROWS} WHERE b = NULL",
    "CV11": "SELECT 1::INT AS a, CAST(12 AS TEXT)[1] AS b",
    "RF03": f"SELECT t.a + 1 AS c, b + 1 FROM {ROWS}",
    "RF06": 'SELECT "anti" FROM (SELECT 1 AS "anti")',
    "ST01": "SELECT CASE WHEN false THEN 1 ELSE NULL {% if var('on') %} IS NULL {% endif %} END",
    "ST02": f"SELECT CASE WHEN a > 1 THEN true ELSE false END FROM {ROWS}",
    "ST04": "SELECT CASE WHEN false THEN 1 ELSE CASE WHEN true THEN 2 END END",
    "ST05": f"SELECT * FROM {ROWS} JOIN (SELECT b + 1 AS c) AS u ON true",
    "ST06": f"SELECT a + 1 AS c, b FROM {ROWS}",
    "ST07": "SELECT * FROM (SELECT 1 AS a) AS t JOIN (SELECT 1 AS a) AS u USING (a)",
    "ST08": f"SELECT count(DISTINCT(a, b)) AS n FROM {ROWS}",
    "ST09": f"SELECT (SELECT count(*) FROM {ROWS} JOIN range(2) AS u ON u.range < t.a)",
}


@pytest.mark.server
@pytest.mark.parametrize(("rule", "sql"), HARMED.items(), ids=list(HARMED))
def test_a_rule_that_does_harm_is_off(linted, rule, sql):
    assert_fixed_with_no_harm(linted, sql)
    before = results(linted)
    harmed, _ = linted.lint(sql, fix=True, rules=rule, exclude_rules="").fix_string()
    with suppress(duckdb.Error, ProjectError):  # A broken query is harm too.
        assert results(linted.write(a=harmed)) != before


def test_each_rule_that_may_fix_has_been_looked_at(linted):
    """A new release of sqlfluff may bring a rule that changes results."""
    from sqlfluff.core import FluffConfig, Linter

    rules = Linter(FluffConfig.from_path(str(linted.root))).get_rulepack().rules
    fixing = {rule.code for rule in rules if rule.is_fix_compatible}
    layout = {f"LT{number:02}" for number in range(1, 16)}
    spelling = {"AL01", "AL02", "CP01", "CP03", "CP04", "CV01", "CV02", "CV06", "CV07", "ST12"}
    idle_on_duckdb = {"AL07", "AM02", "CV10", "JJ01", "OR01", "TQ02", "TQ03", "TQ04"}
    assert fixing - layout - spelling - idle_on_duckdb == set()
    assert layout <= fixing


DAMAGED = {
    "comma into a branch": "SELECT\n    1 {% if true %}IS NULL{% endif %}\n    , 2\n",
    "loop written twice": "SELECT CASE\n{% for i in [1, 2] %} WHEN\n{{ i }}  THEN\n"
    "    1 {% endfor %}\nWHEN 3 THEN 2 END\n",
}


@pytest.mark.parametrize("sql", DAMAGED.values(), ids=list(DAMAGED))
def test_a_file_that_a_fix_would_damage_is_reported_and_left_alone(linted, sqlfluff, sql):
    linted.write({"pipelines/a.sql": sql.encode()})
    outcome = sqlfluff(linted.root, "fix")
    assert (outcome.exit_code, linted.text("pipelines/a.sql")) == (1, sql)
    assert "could change what this template means" in " ".join(outcome.output.split())


def test_such_a_file_is_still_linted_and_is_safe_in_an_editor(linted, sqlfluff):
    sql = DAMAGED["comma into a branch"]
    assert {("TMP", 2, 32), ("LT04", 3, 5)} <= set(linted.violations(sql))
    arguments = ["fix", "-", "--stdin-filename", "pipelines/a.sql"]
    assert sqlfluff(linted.root, *arguments, stdin=sql).stdout == sql


def test_files_as_editors_save_them(linted, sqlfluff):
    latin = "SELECT 'café'  AS a\n".encode("latin-1")
    wide = "SELECT 1  AS a\n".encode("utf-16")
    marked = "\ufeff-- é\r\nSELECT '{{ 'é' }}'  AS a\r\n".encode()
    linted.write(latin=latin, wide=wide, marked=marked)
    outcome = sqlfluff(linted.root, "fix")
    assert outcome.output.count("not UTF-8") == 2
    assert (linted.root / "pipelines/latin.sql").read_bytes() == latin
    assert (linted.root / "pipelines/wide.sql").read_bytes() == wide
    assert linted.text("pipelines/marked.sql") == "\ufeff-- é\nSELECT '{{ 'é' }}' AS a\n"
