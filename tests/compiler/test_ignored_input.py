"""What a project is given never just vanishes, or turns into other text."""

import logging

import dagster as dg
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import materialize
from support.projects import READ_ORDERS, into, place, settings, sidecar

EMPTY = settings(vars={"label": None})


@pytest.mark.parametrize(
    "text",
    [
        "'{{ var('label') }}'",
        "'a {{ var('label') }} b'",
        "1 as \"{{ var('label') }}\"",
        "{{ ('a' ~ var('label')) | literal }}",
        "'{{ var('label') | upper }}'",
        "'{{ ['a', var('label')] | join('-') }}'",
        "'{{ var('label') | string }}'",
        "'{{ '%s!' % var('label') }}'",
        "'{{ '{}!'.format(var('label')) }}'",
        "'{{ shout(var('label')) }}'",
    ],
)
def test_an_empty_var_in_a_text_is_an_error(make, text):
    macro = {"macros/m.sql": "{% macro shout(x) %}{{ x }}!{% endmacro %}"}
    problem = make(EMPTY | macro, a=f"select\n{text}").problem()
    assert place(problem) == ("PZ0104", "pipelines/a.sql", 2)
    assert "empty value" in problem.message


def test_an_empty_var_outside_a_text_is_null(make):
    query = (
        "select 'it''s', {{ var('label') }}, {{ var('label') | literal }}, "
        "'{{ var('label') or 'none' }}' -- it's {{ var('label') }}"
    )
    assert make(EMPTY, a=query).rows("a") == [("it's", None, None, "none")]


def test_a_var_that_nothing_declares_or_reads_is_warned_of(make):
    query = "select {{ var('least', 1) }} {% if false %}{{ var('later') }}{% endif %}"
    project = make(settings(vars={"region": "eu"}), a=into("t", query))
    assert project.compile(region="us", least=2, later=3).warnings == ()
    result = project.pz("run", "--vars", '{"regoin": "us"}')
    assert result.exit_code == 0
    assert "warning PZ0104: the var 'regoin'" in result.output
    assert "did you mean 'region'?" in result.output


def test_so_is_one_from_the_launchpad(make):
    project = make(settings(vars={"region": "eu"}), a=into("t", "select 1"))
    config = {"ops": {"pz_test": {"config": {"vars": {"regoin": "us"}}}}}
    with dg.DagsterInstance.ephemeral() as instance:
        result = materialize(load_definitions(project.root), run_config=config, instance=instance)
        logs = instance.all_logs(result.run_id)
    [warning] = [each.user_message for each in logs if each.level == logging.WARNING]
    assert "did you mean 'region'?" in warning


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pipelines/a.yml", "pipeline: a\nchecks:\n  - unique: [id]\n"),
        ("pipelines/config/a.yaml", "{pipeline: a, checks: [{unique: id}]}"),
        ("pipelines/marts/schema.yml", "version: 2\nmodels:\n  - name: a\n"),
    ],
)
def test_a_sidecar_in_the_wrong_folder_is_warned_of(make, file, text):
    project = make({file: text, "pipelines/notes.yml": "todo: tidy"}, a=into("t", "select 1"))
    [warning] = project.compile().warnings
    assert place(warning) == ("PZ0111", file, 1)
    assert "pipelines/configs/" in warning.hint


def test_checks_in_a_folder_that_may_not_be_opened_are_not_passed_over(make):
    project = make(sidecar("a", checks=[{"unique": ["customer"]}]), a=READ_ORDERS)
    said = project.run_while_closed("pipelines/configs")
    assert said.count("cannot read this folder") == 1, said
    assert "succeeded" not in said


def test_a_broken_link_to_a_folder_of_pipelines_is_not_passed_over(make):
    project = make(a=READ_ORDERS)
    (project.root / "pipelines/marts").symlink_to("unmounted")
    assert place(project.problem()) == ("PZ0102", "pipelines/marts", 1)
