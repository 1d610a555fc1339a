from collections import Counter

import dagster as dg
import pytest

import pz_core
from pz_dagster import PzProjectComponent, load_definitions
from support.dagster_runs import checks, failure, materialize, materialized, parents
from support.increments import NEW_EVENTS, appending
from support.projects import READ_ORDERS, into, ref, settings, sidecar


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
        {"steps": "group"},  # The store is off.
        {"step_options": [{"pol": "x"}]},
        {"step_options": {"pool": "x"}},
        {"step_options": [{"select": "tag:no"}]},
    ],
)
def test_wrong_step_options_are_refused(project, options):
    with pytest.raises(pz_core.ProjectError):
        load_definitions(project.root, **options)


def in_folders(project, **pipelines):
    """A name is as in staging__orders, for pipelines/staging/orders.sql."""
    files = {f"pipelines/{name.replace('__', '/')}.sql": sql for name, sql in pipelines.items()}
    return project.write(files)


def step_of_each_asset(result):
    events = result.get_asset_materialization_events()
    return {e.asset_key.to_user_string(): e.step_key.removeprefix("pz_test__") for e in events}


def reads(result):
    """How often each source was read."""
    fresh = [name for name, shown in materialized(result).items() if not shown.get("reused")]
    again = [event.asset_key.to_user_string() for event in result.get_asset_observation_events()]
    return Counter(name for name in fresh + again if name.startswith(("raw/", "lite/")))


class TestAStepForEachGroup:
    @pytest.fixture
    def feed(self, feed):
        feed.sql("lite", "create table customers as select 'ann' as customer")
        return in_folders(
            feed.add(1, 2).write(settings(store="on", group_by_folder=True)),
            staging__orders=READ_ORDERS,
            staging__customers="select *, random() as r from {{ source('lite', 'customers') }}",
            finance__total=into("total", f"select sum(amount) from ({ref('orders')})"),
            crm__eu__list=into("list", ref("customers")),
            crm__eu__again=into("again", ref("customers")),
        )

    def test_the_steps_pass_results_through_the_store(self, feed):
        same = {
            "custom_sql": {"name": "same", "sql": f"from {{{{ this }}}} except {ref('customers')}"}
        }
        feed.write(sidecar("list", checks=[same]) | sidecar("again", group="other"))
        result = materialize(load_definitions(feed.root, steps="group"))
        steps = step_of_each_asset(result)
        assert [steps[name] for name in ("raw/orders", "lake/total", "list", "again")] == [
            "staging",
            "finance",
            "crm_eu",
            "other",
        ]
        assert reads(result) == {"raw/orders": 1, "lite/customers": 1}
        assert checks(result)["same"].passed
        assert feed.output("list/*.csv") == feed.output("again/*.csv")

    def test_a_failure_holds_back_only_the_groups_below_it(self, feed):
        in_folders(
            feed,
            finance__total="select error('broken')",
            reports__finance=into("finance", ref("total")),
            mail__letters=into("letters", ref("list")),
        )
        result = materialize(load_definitions(feed.root, steps="group"))
        assert "total failed" in failure(result)
        assert [file.stem for file in sorted(feed.root.glob("out/*/*"))] == [
            "again",
            "letters",
            "list",
        ]

    def test_an_incremental_source_shares_a_step_with_all_that_it_meets(self, feed):
        joined = f"select id from ({ref('events')}), ({ref('customers')})"
        in_folders(feed, staging__events=NEW_EVENTS, finance__log=appending("log", joined))
        result = materialize(load_definitions(feed.root, steps="group"))
        assert reads(result) == {"raw/orders": 1, "raw/events": 1, "lite/customers": 1}
        assert step_of_each_asset(result)["lake/log"] == "with_src_raw__events"
        assert feed.delivered("lake.log") == [1, 2]

    def test_every_reader_of_a_sinks_old_rows_sees_them(self, feed):
        old = "from {{ source('lake', 'count', columns: {'n': 'bigint'}) }}"
        in_folders(
            feed,
            finance__count=into("count", f"select coalesce(max(n), 0) + 1 as n {old}"),
            mail__both=into("both", f"select count(*), (select n from ({ref('count')})) {old}"),
        )
        assert materialize(load_definitions(feed.root, steps="group")).success
        assert feed.output("both/*.csv") == [(0, 1)]

    def test_a_source_that_is_gone_holds_back_only_its_readers(self, feed):
        gone = "from {{ source('raw', 'gone') }}"
        in_folders(feed, a__one=gone, b__two=gone, c__copy=into("copy", READ_ORDERS))
        assert not materialize(load_definitions(feed.root, steps="group")).success
        assert (feed.output("total/*.csv"), len(feed.output("copy/*.csv"))) == ([(60,)], 3)

    def test_a_later_step_reads_what_an_earlier_one_made_with_its_own_settings(self, feed):
        feed.write(settings(store="on", group_by_folder=True, vars={"least": 0}))
        in_folders(feed, staging__orders=READ_ORDERS + " where amount >= {{ var('least') }}")
        ops = {
            "pz_test__staging": {"config": {"vars": {"least": 30}}},
            "pz_test__crm_eu": {"config": {"fresh": True}},
        }
        result = materialize(load_definitions(feed.root, steps="group"), run_config={"ops": ops})
        assert reads(result) == {"raw/orders": 1, "lite/customers": 1}
        assert feed.output("total/*.csv") == [(30,)]
