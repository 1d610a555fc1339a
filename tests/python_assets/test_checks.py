"""A blocking check holds Python back as it does SQL, in whichever run it fails."""

import dagster as dg
import pytest

from support.dagster_runs import checks, failure, materialize, materialized
from support.projects import CONNECTIONS, sidecar
from support.python_assets import scores, taking

SMALL = {"expression": {"sql": "amount < 30", "blocking": True}}
LOW = "{scores: {checks: [{expression: {name: low, sql: score < 50, blocking: true}}]}}"
CHECKED = {"connections.yml": f"{CONNECTIONS}py: {{connector: dagster, entities: {LOW}}}"}


def test_one_that_failed_earlier_still_holds_python_back(project):
    project.write(sidecar("features", checks=[SMALL]))
    assert "scores" not in materialized(project.materialize(scores))
    assert "PZ0510" in failure(project.materialize(scores, selection=["scores"]))
    assert project.orders(1).materialize(scores).success


def test_one_that_is_not_selected_is_run_all_the_same(project):
    project.write(sidecar("features", checks=[SMALL]))
    result = project.materialize(scores, selection=dg.AssetSelection.all().without_checks())
    assert not result.success
    assert "scores" not in materialized(result)


def test_one_that_is_newer_than_the_stored_result_is_run_on_it(project):
    project.run("+features")
    project.write(sidecar("features", checks=[SMALL]))
    assert "PZ0510" in failure(project.materialize(scores, selection=["scores"]))


@pytest.mark.parametrize("steps", ["project", "flow", "group"])
def test_the_project_can_check_a_python_asset(project, steps):
    defs = project.write(CHECKED).definitions(scores, steps=steps)
    result = materialize(defs)
    assert (checks(result)["low"].asset_key, checks(result)["low"].passed) == (scores.key, False)
    assert project.files() == []
    project.orders(1)
    assert checks(materialize(defs))["low"].passed
    assert project.total() == 2


def test_that_check_guards_another_python_asset_too(project):
    project.write(CHECKED).materialize(scores)
    taker, given = taking(name="scores")
    assert "PZ0510" in failure(project.materialize(scores, taker, selection=["taker"]))
    assert given == []
