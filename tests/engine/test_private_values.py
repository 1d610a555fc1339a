"""Redacted columns and secrets stay out of messages and names."""

import pytest

from pz_dagster import load_definitions
from support.dagster_runs import materialize, materialized
from support.increments import ALL_CONNECTIONS, Feed
from support.projects import READ_ORDERS, into, ref, settings, sidecar

PEOPLE = {"data/people.csv": "id,email,card,note\n1,o'hara@example.com,4111111111111111,oops\n"}
READ = "from {{ source('raw', 'people') }}"
REDACTED = sidecar("a", columns=[{"name": name, "redact": True} for name in ("email", "card")])


def is_private(problem):
    return not any(word in problem.render().lower() for word in ("example", "4111"))


@pytest.mark.parametrize(
    "expression",
    [
        "email::int",
        "upper(email)::date",
        "strptime(email, '%Y')",
        "email::json",
        "card::int",
        "card * card",
        "error(email)",
    ],
)
def test_a_redacted_value_that_sql_fails_on_is_masked(make, expression):
    error = (
        make(PEOPLE | REDACTED, a=READ, b=f"select {expression} from ({ref('a')})").attempt().error
    )
    assert (error.file, is_private(error), "***" in error.message) == (
        "pipelines/b.sql",
        True,
        True,
    )


def test_other_values_and_names_are_still_shown(make):
    project = make(PEOPLE | REDACTED, a=f"select email, note::int {READ}")
    assert "'oops'" in project.attempt().error.message
    assert '"emial"' in project.write(a=f"select emial {READ}").attempt().error.message


def test_a_redacted_value_that_its_declared_type_refuses_is_masked(make):
    project = make(PEOPLE | REDACTED, a=READ.replace("')", "', columns: {email: 'int'})"))
    error = project.attempt().error
    assert (error.code, error.line, "'email'" in error.message) == ("PZ0332", 2, True)
    assert is_private(error)
    assert "example" not in project.pz("validate").output


@pytest.mark.parametrize("column", ["email integer", "email varchar unique"])
def test_a_redacted_value_that_a_table_refuses_is_masked(tmp_path, column):
    feed = Feed(tmp_path).write(PEOPLE | REDACTED | {"connections.yml": ALL_CONNECTIONS})
    feed.sql("duck", f"create table t ({column})")
    feed.write(a=into("t", f"select email {READ}, range(2)", "duck"))
    assert is_private(feed.attempt().error)


@pytest.mark.parametrize("salt", ["s3cr'et-salt", "xyz"])
def test_a_secret_is_in_no_column_name(make, monkeypatch, salt):
    monkeypatch.setenv("SALT", salt)
    hashed = "md5(customer || '{{ env('SALT') }}')"
    check = {"custom_sql": {"name": "c", "sql": f"select {hashed} from {{{{ this }}}}"}}
    project = make(
        settings(env="SALT") | sidecar("a", checks=[check | {"severity": "warn"}]),
        a=into("t", f"select customer, {hashed}, {hashed} from ({READ_ORDERS})"),
    )
    outcome = project.run()
    shown = [
        project.text("out/t/t.csv"),
        outcome,
        materialized(materialize(load_definitions(project.root))),
    ]
    assert salt[:3] not in repr(shown)
    assert salt.encode() not in project.artifacts().replace(b"''", b"'")
    assert outcome["lake.t"].columns[1].name == "md5((customer || '***'))"


def test_a_name_that_the_user_wrote_stays(make, monkeypatch):
    monkeypatch.setenv("REGION", "europe")
    query = """select '{{ env('REGION') }}' as {{ env('REGION') }}, 1 as "Sales in europe" """
    columns = make(settings(env="REGION"), a=query).run()["a"].columns
    assert [column.name for column in columns] == ["europe", "Sales in europe"]
