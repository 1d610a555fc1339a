"""One test for each thing that pz needs of Jinja and that Jinja does not document."""

import pytest

from support.projects import place, settings


def shown(project):
    return project.compile().nodes["a"].query.shown


def test_concat_of_the_environment_joins_captured_output(make):
    sql = "{% set s %}{{ var('who') }}{% endset %}select '{{ s }}', {{ s | length }}"
    assert shown(make(settings(vars={"who": "O'Neil"}), a=sql)) == "select 'O''Neil', 6"


def test_a_module_exports_its_macros_as_the_class_macro(make):
    macros = {"macros/m.sql": "{% set n = 1 %}{% macro one() %}{{ n }}{% endmacro %}"}
    assert shown(make(macros, a="select {{ one() }}")) == "select 1"
    assert "'n' is undefined" in make(a="select {{ n }}").problem().message


def test_compile_and_from_code_put_the_file_in_a_traceback(make):
    macros = {"macros/m.sql": "{% macro m() %}\n{{ 1 / 0 }}{% endmacro %}"}
    assert place(make(macros, a="select {{ m() }}").problem()) == ("PZ0104", "macros/m.sql", 2)


def test_the_sandboxs_format_method_wraps_that_of_its_text(make, monkeypatch):
    monkeypatch.setenv("KEY", "hunter{}secret")
    project = make(settings(env="KEY"), a="select '{{ env('KEY').format(2) }}'")
    assert shown(project) == "select '***'"


def test_a_wrapped_filter_is_still_given_what_it_asks_of_jinja(make):
    """`map` takes the context, `sort` the environment, and `join` the evaluation context."""
    assert shown(make(a="select {{ [-2, 1] | map('abs') | sort | join('+') }}")) == "select 1+2"


def test_a_filter_may_have_a_name_that_no_template_can_spell(make):
    sql = "select {% for i in [1, 2] %}{{ i ~ 0 }}{% endfor %}"
    assert shown(make(a=sql)) == "select 1020"


def test_the_lexer_keeps_the_names_of_its_token_types(make):
    sql = "select {{ dict(a: [1], b: {c: 2}) }}"
    assert shown(make(a=sql)) == "select {'a': [1], 'b': {'c': 2}}"
    assert "control flow" in make(a="select {{ end }}").problem().message


def test_the_message_of_an_undefined_name_quotes_it(make):
    assert "var('region')" in make(a="select {{ region }}").problem().hint


@pytest.mark.parametrize(
    ("expression", "words"), [("[nope]", "'nope' is undefined"), ("1 if false", "no else")]
)
def test_calling_an_undefined_value_raises_its_error(make, expression, words):
    assert words in make(a=f"select {{{{ {expression} }}}}").problem().message
