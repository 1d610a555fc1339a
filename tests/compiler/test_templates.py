import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import pz_core
from support.projects import Outcome, into, place, ref, settings, sidecar

VARS = settings(vars={"who": "O'Neil", "xs": ["a", "it's"], "n": 3, "nothing": None, "on": True})


def test_calls_render_as_staged_relations(make):
    sql = "from {{ source('raw', 'dbo.my-t$') }}, {{ ref('a') }}, {{ this }}"
    shown = make(a="select 1", b=sql).compile().nodes["b"].query.shown
    assert shown == "from staging.src_raw__dbo_my_t_, staging.a, staging.b"


def test_entities_that_fold_to_one_name_clash(make):
    project = make(a="from {{ source('raw', 'a.b') }},\n{{ source('raw', 'A-b') }}")
    assert place(project.problem()) == ("PZ0110", "pipelines/a.sql", 2)


@pytest.mark.parametrize(
    "options",
    [
        "path: 'orders.csv', format: 'csv',\n columns: { id: 'varchar', amount: 'double' }",
        "path='orders.csv', columns={'id': 'varchar', 'amount': 'double'}",
        "path: 'xorders.csv'[1:], columns: {id: 'varchar', 'amount': 'double'}",
    ],
)
def test_options_take_colons_and_bare_keys_and_may_span_lines(make, options):
    project = make(a=f"from {{{{ source('raw', 'parts', {options}) }}}} limit 1")
    assert project.rows("a") == [("1", 10.0)]


VALUES = {
    "number": ("{{ var('n') }} + 1", 4),
    "default": ("{{ var('absent', 5) }} + {{ var('n', 100) }}", 8),
    "list": ("'it''s' in {{ var('xs') }}", True),
    "none": ("{{ var('nothing') }} is null", True),
    "bool": ("{{ var('on') }}", True),
    "in a literal": ("'{{ var('who') }}'", "O'Neil"),
    "inside a literal": ("'é%{{ var('who') }}%{{ var('who') }}'", "é%O'Neil%O'Neil"),
    "after a comment with a quote": ("/* it's */ '{{ var('who') }}'", "O'Neil"),
    "after a doubled quote": ("'a''{{ var('who') }}'", "a'O'Neil"),
    "in a dollar string": ("$${{ var('who') }}$$", "O'Neil"),
    "in an escape string": ("e'{{ var('q', 'a\\\\nb') }}'", "a\\nb"),
    "outside a literal": ("""{{ var('q', "'a' || 'b'") }}""", "ab"),
    "through set": ("{% set w = var('who') %}'{{ w }}'", "O'Neil"),
    "through for": ("'{% for x in var('xs') %}{{ x }};{% endfor %}'", "a;it's;"),
    "through a macro": ("{% macro q(x) %}'{{ x }}'{% endmacro %}{{ q(var('who')) }}", "O'Neil"),
    "literal filter": ("{{ var('who') | upper | literal }}", "O'NEIL"),
    "identifier filter": ("""{{ 'a"b' | identifier }} from (select 1 as "a""b")""", 1),
    "if": ("{% if var('n') > 5 %}1{% else %}2{% endif %}", 2),
    "raw": ("{% raw %}'{{1,2},{3,4}}'{% endraw %}", "{{1,2},{3,4}}"),
    "captured text": ("{% set s %}a\nb{% endset %}{{ s | length }}", 3),
}


@pytest.mark.parametrize(("expression", "value"), VALUES.values(), ids=list(VALUES))
def test_values_render_as_sql(make, expression, value):
    assert make(VARS, a=f"select {expression}").rows("a") == [(value,)]


@hypothesis_settings(max_examples=30)
@given(text=st.text("'\"\\\n-/*;$%{}é_ a"))
def test_any_text_in_a_literal_stays_that_text(make, text):
    project = make(a="select '<{{ var('t') }}>', {{ var('t') | literal }}, {{ [var('t')] }}")
    outcome = Outcome(pz_core.run(project.compile(t=text)))
    with project.staging(outcome) as db:
        assert db.execute("from staging.a").fetchall() == [(f"<{text}>", text, [text])]


def test_macros_come_from_their_folder_and_see_the_calling_pipeline(make):
    project = make(
        {
            "macros/a.sql": "{% macro m() %}{{ top(ref('base')) }} /* {{ this }} */{% endmacro %}",
            "macros/b.sql": "{% macro top(t, n=1) %}from {{ t }} limit {{ n }}{% endmacro %}",
        },
        base="from range(5)",
        one="{{ m() }}",
        two="{{ m() }}",
    )
    nodes = project.compile().nodes
    assert nodes["one"].upstream == nodes["two"].upstream == ("base",)
    assert nodes["two"].query.shown.endswith("/* staging.two */")
    assert project.rows("one") == [(0,)]


def test_a_mistake_in_a_macro_points_at_the_macro_once(make):
    macro = {"macros/m.sql": "{% macro m() %}\n\n{{ nope }}{% endmacro %}"}
    project = make(macro, a="select {{ m() }}", b="select {{ m() }}")
    assert place(project.problem()) == ("PZ0104", "macros/m.sql", 3)
    project.write({"macros/m.sql": "\n{% macro m( %}"})
    assert place(project.problem()) == ("PZ0104", "macros/m.sql", 2)


BROKEN = {
    "unknown var": ("{{ var('whoo') }}", "'who'"),
    "undefined name": ("{{ who }}", "var('who')"),
    "undefined argument": ("* from {{ ref(orders) }}", "'orders'"),
    "undefined option": ("* from {{ source('raw', 'x', format: csv) }}", "'csv'"),
    "wrong arguments": ("* from {{ source('orders') }}", "source('connection', 'entity'"),
    "include": ("{% include 'project.yml' %}", "macros/"),
    "import": ("{% import 'x' as x %}", "macros/"),
    "python object": ("{{ ''.__class__.__mro__ }}", "no access"),
    "call's globals": ("{{ ref.__self__.project }}", "no access"),
    "uncalled function": ("{{ ref }}", "call it"),
    "original's if": ("{{ if x && y }} 1 {{ end }}", "{% if"),
    "like pattern": ("1 where 'a' like '{%'", "{% raw %}"),
    "nested array": ("'{{1,2},{3,4}}'", "{% raw %}"),
    "flat array": ("'{{1,2}}'", "{% raw %}"),
    "arithmetic": ("{{ 1 / 0 }}", "correct"),
    "dbt's config": ("{{ config(materialized='view') }}", "sidecar"),
}


@pytest.mark.parametrize(("expression", "hint"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_template_names_its_line_and_the_cure(make, expression, hint):
    problem = make(VARS, a=f"-- one\nselect\n{expression}\n").problem()
    assert place(problem) == ("PZ0104", "pipelines/a.sql", 3)
    assert hint in problem.hint


def test_one_run_has_one_id_and_start(make):
    sql = "select '{{ run_id }}', '{{ run_started_at }}', '{{ run_started_at[:4] }}'"
    project = make(a=sql, b=sql)
    before = datetime.now(UTC).replace(microsecond=0)
    outcome = project.run()
    with project.staging(outcome) as db:
        [(run_id, started, year)] = db.execute("from staging.a union from staging.b").fetchall()
    assert run_id == outcome.run_id
    assert re.fullmatch(rf"{year}-\d\d-\d\dT[\d:.]+Z", started)
    assert before <= datetime.fromisoformat(started) <= datetime.now(UTC)


class TestEnvironment:
    def test_it_must_be_declared_and_set(self, make, monkeypatch):
        monkeypatch.setenv("REGION", "north")
        project = make(a="select\n'{{ env('REGION') }}'")
        assert place(project.problem()) == ("PZ0103", "pipelines/a.sql", 2)
        for declaration in ({"env": ["REGION"]}, {"vars": {"r": "${REGION:-x}"}}):
            assert project.write(settings(**declaration)).rows("a") == [("north",)]
        monkeypatch.delenv("REGION")
        assert place(project.problem()) == ("PZ0103", "pipelines/a.sql", 2)

    def test_vars_expand_it(self, make, monkeypatch):
        monkeypatch.setenv("A", "shell")
        variables = {"v": ["${A}/${B}", "${C:-fallback}", "$${A}"]}
        files = settings(vars=variables) | {".env": "A=file\nB='p$w ${A}'\n"}
        project = make(files, a="select {{ var('v') }}")
        assert project.rows("a") == [(["shell/p$w ${A}", "fallback", "${A}"],)]
        project.write({".env": ""})
        assert place(project.problem()) == ("PZ0103", "project.yml", 4)

    @pytest.mark.parametrize("materialization", ["table", "view", "ephemeral"])
    @pytest.mark.parametrize(
        "use",
        [
            "'{{ env('KEY') }}'",
            "{{ env('KEY') | literal }}",
            "{{ env('KEY') | reverse | literal }}",
            "{{ ('x' ~ env('KEY')) | literal }}",
            "'{{ var('key') }}'",
        ],
    )
    def test_no_artifact_holds_its_value(self, make, monkeypatch, use, materialization):
        monkeypatch.setenv("KEY", "hunter'2secret")
        files = settings(env=["KEY"], vars={"key": "${KEY}"})
        files |= sidecar("a", materialization=materialization)
        project = make(files, a=f"select length({use}) as n", b=ref("a"))
        assert project.pz("compile").exit_code == 0
        assert project.rows("b")[0][0] >= 14
        assert b"***" in project.artifacts()
        assert not re.search(b"2secret|terces2", project.artifacts())

    @pytest.mark.parametrize(
        "use",
        [
            "('k=' ~ env('KEY')) | urlencode",
            "('k=' + env('KEY')) | reverse",
            "('k=%s' % env('KEY')).replace('/', '_')",
            "'k={}'.format(env('KEY'))[:-1]",
            "'k={key}'.format(key=env('KEY')).split('/') | join('|')",
            "['k', env('KEY')] | join('=') | escape",
            "'%.11s' % env('KEY')",
            "[env('KEY')] | tojson",
            "{'k': [env('KEY')]} | tojson",
        ],
    )
    def test_it_stays_secret_when_it_is_combined_and_then_changed(self, make, monkeypatch, use):
        monkeypatch.setenv("KEY", "hunter2/se&cret")
        project = make(settings(env=["KEY"]), a=f"select '{{{{ {use} }}}}' as a")
        query = project.compile().nodes["a"].query
        assert re.search("hunter2|2retnuh", query.sql)
        assert not re.search("hunter2|2retnuh", query.shown)

    def test_the_text_around_it_is_shown_while_it_is_whole(self, make, monkeypatch):
        monkeypatch.setenv("KEY", "hunter2secret")
        sql = "select {{ (' k=' ~ env('KEY')) | trim | upper | literal }}"
        sql += ", {{ ['1', env('KEY')] | first }}"
        shown = make(settings(env=["KEY"]), a=sql).compile().nodes["a"].query.shown
        assert shown == "select 'K=***', 1"

    def test_an_unreadable_file_of_variables_is_the_only_problem(self, make):
        files = settings(vars={"v": "${ONLY_IN_FILE}"}) | {".env": b"ONLY_IN_FILE=caf\xe9"}
        assert make(files, a="select {{ var('v') }}").problem().file == ".env"

    def test_short_values_are_masked_in_sql_and_the_taken_branch_is_shown(self, make, monkeypatch):
        monkeypatch.setenv("N", "1")
        sql = "select 1 {% if env('N') == '1' %}limit {{ env('N') }}{% endif %}"
        shown = make(settings(env=["N"]), a=sql).compile().nodes["a"].query.shown
        assert shown == "select 1 limit ***"

    def test_messages_are_scrubbed_and_data_is_not(self, make, monkeypatch):
        monkeypatch.setenv("KEY", "hunter2secret")
        project = make(
            settings(env=["KEY"]),
            a=into("t", "select '{{ env('KEY') }}' as k"),
            b="select '{{ env('KEY') }}'::int",
        )
        assert "'***'" in project.attempt().error.message
        assert project.output("t/t.csv") == [("hunter2secret",)]
        project.write(b="select 1 as a {{ env('KEY') }}")
        assert "hunter2" not in project.problem().render()


@pytest.mark.parametrize("value", ["var('n')", "var('n') | literal", "0 - 5"])
def test_a_negative_number_opens_no_comment(make, value):
    sql = f"select 10-{{{{ {value} }}}}, '-{{{{ {value} }}}}'"
    assert make(settings(vars={"n": -5}), a=sql).rows("a") == [(15, "--5")]


def test_captured_text_reads_as_written_and_is_quoted_where_it_lands(make):
    sql = """{% set s %}{{ var('who') }}{% endset %}{% set q %} '{{ s }}' {% endset %}
        select '{{ s }}', {{ s | length }}, {{ s == "O'Neil" }}, '{{ s[2:] }}', {{ q | trim }}"""
    assert make(VARS, a=sql).rows("a") == [("O'Neil", 6, True, "Neil", "O'Neil")]


@pytest.mark.parametrize(
    "piece", ["e.split('@')[0]", "e[:9]", "e[:9] ~ '!'", "e | replace('@host', '')"]
)
def test_pieces_of_an_environment_value_are_secret_too(make, monkeypatch, piece):
    monkeypatch.setenv("URL", "hunter2xy@host")
    sql = f"{{% set e = env('URL') %}}select '{{{{ {piece} }}}}'::int"
    project = make(settings(env=["URL"]), a=sql)
    assert "hunter2xy" not in project.compile().nodes["a"].query.shown
    assert "hunter2xy" not in project.attempt().error.render()


@pytest.mark.parametrize(
    "expression",
    [
        "['a'] | map('upper') | literal",
        "'x' ~ ['a'] | unique",
        "'x' ~ ['a'] | reverse",
        "'%s' % (['a'] | select)",
        "[['a'] | map('upper')]",
        "[['a'] | map('upper')] | join",
        "['a'] | map('upper') | string",
        "'x' ~ 'a'.upper",
        "'x' ~ ref",
        "{'a': 1}.keys() | literal",
    ],
)
def test_pythons_own_text_for_an_object_never_reaches_sql(make, expression):
    problem = make(a=f"select\n'{{{{ {expression} }}}}'").problem()
    assert place(problem) == ("PZ0104", "pipelines/a.sql", 2)
    assert "cannot be written into SQL" in problem.message


def test_an_undefined_argument_of_a_text_method_is_named(make):
    assert "var('nope')" in make(a="select {{ 'a'.replace('a', nope) }}").problem().hint


@pytest.mark.parametrize(("value", "kind"), [("var('who')", "str"), ("[1] | unique", "generator")])
def test_a_message_names_no_class_of_pz(make, value, kind):
    problem = make(VARS, a=f"select {{{{ ({value}).nope }}}}").problem()
    assert problem.message == f"'{kind} object' has no attribute 'nope'"


def test_a_list_can_be_extended_with_a_filter_of_itself(make):
    sql = "{% set l = ['a'] %}{% do l.extend(l | map('upper')) %}select {{ l }}"
    assert make(a=sql).rows("a") == [(["a", "A"],)]


def test_a_no_break_space_after_the_query_is_no_statement(make):
    assert make(a="select 1;\u00a0").rows("a") == [(1,)]
