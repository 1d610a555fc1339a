import dagster as dg
import pytest

import pz_core
from pz_dagster import PzProjectComponent, load_definitions
from support.dagster_runs import materialize, materialized, parents
from support.projects import READ_ORDERS, into, ref, sidecar


@pytest.fixture
def project(make):
    days = sidecar("c", partitions={"every": "day", "start": "2026-01-01"})
    files = sidecar("a", tags="big", checks=[{"unique": "id"}]) | days
    return make(files, a=READ_ORDERS, b=into("t", ref("a")), c="select 1", z=into("z", "select 1"))


def test_each_flow_is_a_step_with_its_own_pool_and_tags(project):
    rules = [
        {"op_tags": {"team": "x"}},
        {"select": "tag:big", "pool": "big", "op_tags": {"q": "y"}},
    ]
    defs = load_definitions(project.root, steps="flow", step_options=rules)
    steps = {each.op.name: each for each in defs.assets}
    assert {name: (each.op.pool, set(each.op.tags)) for name, each in steps.items()} == {
        "pz_test__a": ("big", {"team", "q"}),
        "pz_test__c": (None, {"team"}),
        "pz_test__z": (None, {"team"}),
    }
    assert steps["pz_test__c"].backfill_policy == dg.BackfillPolicy.multi_run(1)
    assert parents(defs) == parents(load_definitions(project.root))
    result = materialize(defs, partition_key="2026-01-01")
    assert (len(result.get_step_success_events()), len(materialized(result))) == (3, 7)


def test_the_component_takes_them_too(project):
    attributes = {
        "project_dir": str(project.root),
        "steps": "flow",
        "step_options": [{"pool": "p"}],
    }
    component = PzProjectComponent.from_attributes_dict(attributes=attributes)
    defs = component.build_defs(dg.ComponentTree.for_test().load_context)
    assert [each.op.pool for each in defs.assets] == ["p"] * 3


@pytest.mark.parametrize(
    "options",
    [
        {"steps": "flows"},
        {"step_options": [{"pol": "x"}]},
        {"step_options": {"pool": "x"}},
        {"step_options": [{"select": "tag:no"}]},
    ],
)
def test_wrong_step_options_are_refused(project, options):
    with pytest.raises(pz_core.ProjectError):
        load_definitions(project.root, **options)
