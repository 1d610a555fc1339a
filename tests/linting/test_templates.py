"""What sqlfluff is shown of a template, and where it reports violations."""

import pytest

from support.projects import settings, sidecar

FILES = {
    **settings(
        env=["TOKEN"],
        vars={
            "on": True,
            "who": "O'Neil",
            "ids": [1, 2],
            "nothing": None,
            "key": "${KEY}",
            "parent": "${PARENT:-b}",
        },
    ),
    **sidecar("inlined", materialization="ephemeral"),
    "pipelines/b.sql": "SELECT 1 AS id\n",
    "pipelines/inlined.sql": "SELECT 1 AS id\n",
    "macros/m.sql": "{% macro twice(x) %}{{ x }} * 2{% endmacro %}",
}
EVERYTHING = """\
{# A note. #}
{% set factor = 3 %}
INSERT INTO [
    {{ sink('lake', 'x', strategy: 'replace') }},
    {{ sink('lake', 'y', strategy: 'replace') }}
]
SELECT
    {{ twice('o.id') }} + {{ factor }} AS {{ 'My id' | identifier }},
    '{{ var('who') }}' AS who,
    {{ var('who') | literal }} AS again,
    {{ var('nothing') }} AS nothing_at_all,
    {{ partition_start.date }} AS day,
    '{{ run_id }} of {{ this }}' AS run,
    {% for id in var('ids') %}
        o.id = {{ id }} AS is_{{ id }},
    {% endfor %}
    {% raw %}'{{ x }}'{% endraw %} AS braces
FROM {{ source('raw', 'orders',
    columns: { id: 'bigint' }) }} AS o
INNER JOIN {{ ref('inlined') }} AS i USING (id)
WHERE
    o.id > {{ watermark('raw', 'orders') }}
    {%- if not var('on') %}
        AND FALSE
    {%- else %}
        AND o.id IN {{ var('ids') }}
    {%- endif %}
"""
RENDERED = """
INSERT INTO sink SELECT o.id * 2 + 3 AS "My id", 'O''Neil' AS who, 'O''Neil' AS again,
NULL AS nothing_at_all, getvariable('partition_start.date') AS day, '<run_id> of staging.a' AS run,
o.id = 1 AS is_1, o.id = 2 AS is_2, '{{ x }}' AS braces FROM staging.src_raw__orders AS o
INNER JOIN __pz_cte__inlined AS i USING (id)
WHERE o.id > getvariable('watermark of src_raw__orders') AND o.id IN [1, 2]
"""


def test_all_that_a_template_may_hold_is_understood(linted):
    outcome = linted.write(FILES).lint(EVERYTHING)
    assert outcome.get_violations() == []
    assert outcome.templated_file.templated_str.split() == RENDERED.split()


BLOCKS = {
    "break and continue": "{% for i in range(5) %}{% if i == 1 %}{% continue %}"
    "{% elif i == 3 %}{% break %}{% endif %} {{ i }},{% endfor %} 9",
    "nested and empty loops": "{% for i in [[1, 2], []] %}{% for j in i %} {{ j }},"
    "{% else %} 0,{% endfor %}{% endfor %} 9",
    "recursive loop": "{% for i in [[[]]] recursive %}[{{ loop(i) }}]{% endfor %}",
    "captured text": "{% set x | indent(width=2) %}1\n+ 1{% endset %}{{ x }}, {{ x | length }}",
    "own macro": "{% macro m() %}({{ caller() }}){% endmacro %}{% call m() %}1{% endcall %}",
    "trimming": "1  {#- c -#}  2 , {%- raw -%}  '{{'  {%- endraw -%}  , { {{- 'k' }}: 1 }",
}


@pytest.mark.parametrize("select_list", BLOCKS.values(), ids=list(BLOCKS))
def test_sqlfluff_sees_the_sql_that_runs(linted, select_list):
    outcome = linted.lint(f"SELECT {select_list}", rules="CP01")
    assert outcome.get_violations() == []
    assert outcome.templated_file.templated_str == linted.compile().nodes["a"].query.sql


def test_violations_are_where_they_stand_in_the_file(linted):
    sql = (
        "SELECT {{ twice('id') }} as n\n"
        "FROM {{ source('raw', 'orders',\n"
        "    columns: { id: 'bigint' }) }} where {% for i in [1, 2] %} id > {{ i }} and\n"
        "{% endfor %} {% if false %} x or {% else %} not {% endif %} TRUE\n"
    )
    found = linted.write(FILES).violations(sql, rules="CP01")
    assert found == [("CP01", 1, 26), ("CP01", 3, 35), ("CP01", 3, 76), ("CP01", 4, 45)]


MISTAKES = {
    "second tag of a line": ("SELECT\n    {{ 1 }}, {{ nope }}\n", 2, 14, "'nope' is undefined"),
    "unknown ref": ("SELECT *\nFROM {{ ref('ordrs') }}\n", 2, 6, "no pipeline 'ordrs'"),
    "within a long tag": ("SELECT {{ [1,\n  var('x')] }}\n", 2, 3, "no var 'x'"),
    "syntax": ("SELECT\n  1 + {{ 1 + }}\n", 2, 7, "PZ0104"),
    "open block": ("SELECT\n  {% if true %} 1\n", 2, 3, "endif"),
    "sink on two lines": ("INSERT INTO {{ sink('lake',\n'x') }} SELECT 1\n", 1, 13, "one line"),
    "misplaced sink": ("SELECT *\nFROM {{ sink('lake', 'x') }}\n", 2, 6, "only in the INSERT"),
    "undeclared variable": ("SELECT {{ env('HOME') }}\n", 1, 8, "does not declare"),
    "in a macro": ("SELECT\n{{ twice(nope) }}\n", 1, 1, "macros/m.sql:1"),
    "empty file": ("", 1, 1, "there is no query"),
}


@pytest.mark.parametrize(("sql", "line", "column", "words"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_a_violation_at_its_place(linted, sql, line, column, words):
    [violation] = linted.write(FILES).lint(sql).get_violations()
    assert violation.check_tuple() == ("TMP", line, column)
    assert words in violation.desc()


@pytest.mark.parametrize(
    ("file", "text", "use"),
    [("macros/m.sql", "{% macro m( %}", "m()"), ("project.yml", "vars: [", "var('x')")],
)
def test_a_broken_shared_file_stops_only_the_pipelines_that_need_it(linted, file, text, use):
    linted.write({file: text, "connections.yml": "raw: ["})
    assert linted.violations("SELECT 1 AS n\n") == []
    [violation] = linted.lint("SELECT {{ " + use + " }} AS n\n").get_violations()
    assert violation.desc().startswith(f"{file}:")


def test_changes_to_the_project_are_seen_by_the_same_process(linted):
    sql = "SELECT * FROM {{ ref('b') }}\n"
    assert linted.violations(sql) == [("TMP", 1, 15)]
    assert linted.write(b="SELECT 1").violations(sql) == []


def test_the_target_chooses_the_vars(linted, monkeypatch):
    linted.write(settings(vars={"n": 1}, targets={"dev": {"vars": {"n": 2}}}))
    monkeypatch.setenv("PZ_TARGET", "dev")
    assert str(linted.lint("SELECT {{ var('n') }}", rules="CP01").templated_file) == "SELECT 2"


@pytest.mark.parametrize("is_set", [False, True])
def test_no_environment_value_is_needed_or_shown(linted, sqlfluff, monkeypatch, is_set):
    sql = "SELECT '{{ env('TOKEN') | upper }}', {{ var('key') }} FROM {{ ref(var('parent')) }}"
    linted.write(FILES, a=sql)
    if is_set:
        monkeypatch.setenv("TOKEN", "hunter2")
        linted.write({".env": "KEY=hunter3\nPARENT=hunter4\n"})
    result = sqlfluff(linted.root, "render", "pipelines/a.sql")
    assert result.output == "SELECT 'ENV_VALUE', env_value FROM staging.b\n"


def test_an_environment_variable_is_a_number_where_it_has_to_be(linted):
    sql = "SELECT * FROM t USING SAMPLE {{ env('TOKEN') }} ROWS\n"
    outcome = linted.write(FILES).lint(sql, rules="CP01")
    assert outcome.get_violations() == []
    assert "SAMPLE 1 ROWS" in str(outcome.templated_file)
