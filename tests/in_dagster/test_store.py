"""Assets that last."""

import os
import shutil

import dagster as dg
import pytest
import yaml

from pz_dagster import (
    PzConfig,
    PzProject,
    PzProjectComponent,
    PzResource,
    load_definitions,
    pz_assets,
)
from support.dagster_runs import (
    QUIET,
    Daemon,
    checks,
    failure,
    key,
    materialize,
    materialized,
    observed,
    specs,
)
from support.increments import NEW_EVENTS, appending
from support.places import QUICK_RETRIES
from support.projects import CONNECTIONS, READ_ORDERS, into, ref, sidecar
from support.stores import ORDERS, SOURCE

TOTAL = "select sum(amount) as total from {{ ref('orders') }}"
DEV = {"dev": {"connections": {"lake": {"root": "out/dev"}}}}
ON_WORKERS = """
from pathlib import Path

import dagster as dg

from pz_dagster import load_definitions


def one_mart():
    executor = dg.in_process_executor.configured({}, name="celery")
    job = dg.define_asset_job("one_mart", "lake/one", executor_def=executor)
    defs = dg.Definitions.merge(load_definitions(Path(__file__).parent), dg.Definitions(jobs=[job]))
    return defs.resolve_job_def("one_mart")
"""


def versions(result):
    found = (event.materialization for event in result.get_asset_materialization_events())
    return {each.asset_key.to_user_string(): each.tags["dagster/data_version"] for each in found}


def log_of(result, instance):
    return "\n".join(entry.user_message for entry in instance.all_logs(result.run_id))


def rate(value):
    return {"data/rates.csv": f"rate\n{value}\n"}


def reused(result):
    return {name for name, metadata in materialized(result).items() if metadata.get("reused")}


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as ephemeral:
        yield ephemeral


@pytest.fixture
def marts(storing):
    return storing.write(
        sidecar("orders", checks=[{"unique": "id"}]),
        orders=READ_ORDERS,
        one=into("one", TOTAL),
        two=into("two", TOTAL),
    )


def test_a_reused_asset_says_so_and_keeps_its_version_and_its_page(marts, instance):
    first = materialize(load_definitions(marts.root), instance=instance)
    second = materialize(load_definitions(marts.root), instance=instance)
    assert (reused(first), reused(second)) == (set(), set(materialized(first)))
    assert versions(second) == versions(first)
    for name in ("raw/orders", "one", "lake/one"):
        before, after = materialized(first)[name], materialized(second)[name]
        assert before.keys() < after.keys()
        assert (after["preview"], after["dagster/row_count"]) == (
            before["preview"],
            before["dagster/row_count"],
        )
    assert checks(second)["unique_id"].metadata["reused"].value is True
    third = materialize(load_definitions(marts.orders(1).root), instance=instance)
    assert not versions(third).items() & versions(first).items()


def test_an_ancestor_gets_an_event_only_if_it_ran_and_one_line_says_what_did(marts, instance):
    defs = load_definitions(marts.root)
    assert observed(materialize(defs, ["one"], instance=instance)) == {"raw/orders", "orders"}
    result = materialize(defs, ["two", "lake/two"], instance=instance)
    assert (observed(result), list(materialized(result))) == (set(), ["two", "lake/two"])
    assert "raw/orders: not selected" in materialized(result)["lake/two"]["stored inputs"]
    [line] = [e.user_message for e in instance.all_logs(result.run_id) if not e.dagster_event]
    assert line.startswith(
        "Read nothing. Built two. Wrote lake/two. Reused raw/orders (not selected"
    )
    assert line.endswith("ago), orders.")


def test_an_append_that_a_retry_leaves_out_counts_as_reused(storing, instance):
    defs = load_definitions(storing.write(a=appending("log", READ_ORDERS)).root)
    tags = {"pz/retry_of": materialize(defs, instance=instance).run_id}
    assert "Wrote nothing." in log_of(materialize(defs, instance=instance, tags=tags), instance)


def test_fresh_uses_nothing_stored(marts):
    defs = load_definitions(marts.root)
    materialize(defs)
    marts.orders(5)
    result = materialize(
        defs, ["one", "lake/one"], {"ops": {"pz_test": {"config": {"fresh": True}}}}
    )
    assert (observed(result), marts.output("one/*.csv")) == ({"raw/orders", "orders"}, [(5,)])


def test_a_failure_and_a_check_name_what_stood_in(marts):
    materialize(load_definitions(marts.root), ["raw/orders"])
    marts.write(sidecar("orders", checks=[{"unique": "customer", "blocking": True}]))
    result = materialize(load_definitions(marts.root), ["orders"])
    assert "Its stored inputs: raw/orders: not selected" in failure(result)
    assert "raw/orders" in checks(result)["unique_customer"].metadata["stored inputs"].value


def test_what_a_partial_load_leaves_out_is_brought_up_to_date(storing):
    storing.write(stamp="select uuid() as made", a=into("t", f"{ref('stamp')}, {ORDERS}"))
    defs = load_definitions(storing.root, select="a")
    outputs = []
    for amount in (1, 2):
        storing.orders(amount)
        materialize(defs)
        outputs += storing.output("t/*.csv", "made, amount")
    [(first_stamp, _), (second_stamp, amount)] = outputs
    assert (amount, first_stamp == second_stamp) == (2, False)


@pytest.mark.parametrize("is_shared", [False, True])
def test_nothing_stands_in_if_each_worker_has_its_own_store(marts, is_shared):
    module = f"definitions_{os.urandom(4).hex()}"  # Dagster keeps a job by its module's name.
    marts.configure(state={"durable": is_shared}).write({f"{module}.py": ON_WORKERS}).run()
    job = dg.build_reconstructable_job(
        module, "one_mart", reconstructor_working_directory=str(marts.orders(1).root)
    )
    with dg.instance_for_test() as instance, dg.execute_job(job, instance, QUIET) as result:
        assert ("PZ0531" in log_of(result, instance)) != is_shared
    assert marts.output("one/*.csv") == [(60 if is_shared else 1,)]


def test_a_schedules_run_repeats_the_warning_of_a_source_that_none_selects(marts, instance):
    marts.configure(schedules=[{"name": "s", "cron": "@daily", "select": "one"}])
    for tags, is_warned in (({}, False), ({"dagster/schedule_name": "s"}, True)):
        result = materialize(load_definitions(marts.root), ["one"], instance=instance, tags=tags)
        log = " ".join(entry.user_message for entry in instance.all_logs(result.run_id))
        assert ("PZ0252" in log) == is_warned


def test_two_marts_agree_however_the_source_has_changed_between_them(marts):
    defs = load_definitions(marts.root)
    materialize(defs, ["one", "lake/one"])
    marts.orders(1)
    materialize(defs, ["two", "lake/two"])
    assert marts.output("one/*.csv") == marts.output("two/*.csv") == [(60,)]


def test_an_api_is_fetched_once_for_any_number_of_looks_and_may_then_be_down(storing, http_api):
    http_api.page_size = 1
    http_api.add("orders", {"amount": 1}, {"amount": 2}, {"amount": 3})
    api = {"connector": "http", "base_url": http_api.url, "retry": QUICK_RETRIES}
    api["entities"] = {"orders": {"read": {"pagination": {"strategy": "link_header"}}}}
    storing.write({"connections.yml": CONNECTIONS + yaml.safe_dump({"api": api})})
    storing.write(
        orders="select payload.amount::int as amount from {{ source('api', 'orders') }}",
        total=TOTAL,
    )
    for _ in range(2):
        assert (
            "6"
            in materialized(materialize(load_definitions(storing.root), ["total"]))["total"][
                "preview"
            ]
        )
    assert len(http_api.calls) == 3
    http_api.shutdown()
    http_api.server_close()
    edited = load_definitions(storing.write(total=TOTAL.replace("sum", "max")).root)
    assert "3" in materialized(materialize(edited, ["total"]))["total"]["preview"]
    assert storing.pz("preview", "total").stdout.split() == ["total", "3"]
    assert "PZ0310" in failure(materialize(edited, ["api/orders"]))


@pytest.mark.server
@pytest.mark.xdist_group("postgres")
def test_a_new_csv_does_not_extract_postgres_again(storing, postgres_place):
    postgres_place.sql("create table rates as select 2 as rate")
    triggers = {
        "sensors": [{"name": "files", "select": "source:raw.orders"}],
        "schedules": [{"name": "nightly", "cron": "@daily"}],
    }
    storing.configure(**triggers).write(
        {"connections.yml": CONNECTIONS + yaml.safe_dump({"pg": postgres_place.connection})},
        a=into("t", f"select sum(amount * rate) from {ORDERS}, {{{{ source('pg', 'rates') }}}}"),
    )
    with Daemon(storing) as daemon:
        assert materialize(load_definitions(storing.root), instance=daemon.instance).success
        assert daemon.settle() is None  # It knows that Dagster has loaded this very file.
        postgres_place.sql("drop table rates")
        storing.orders(4)
        result = daemon.launch(daemon.settle())
    assert (result.success, observed(result), storing.output("t/*.csv")) == (True, set(), [(8,)])


def test_a_dev_run_in_the_same_checkout_takes_no_rows_from_prod(storing):
    storing.configure(targets=DEV).write(a=appending("log", NEW_EVENTS))
    prod, dev = load_definitions(storing.root), load_definitions(storing.root, target="dev")
    for defs, rows in ((prod, "1"), (dev, "1\n2"), (prod, "1\n2\n3")):
        storing.write({"data/events.csv": f"id\n{rows}\n"})
        assert materialize(defs).success
    assert storing.output("log/*.csv") == [(1,), (2,), (3,)]
    assert storing.output("dev/log/*.csv") == [(1,), (2,)]
    assert specs(dev).keys() == specs(prod).keys()


def test_every_way_of_loading_takes_a_target_and_refuses_a_sink_of_default(storing, monkeypatch):
    storing.configure(targets=DEV | {"careless": {}}).write(a=into("t", READ_ORDERS))
    assert "/out/dev/" in PzProject(storing.root, target="dev").address("lake.t")
    attributes = {"project_dir": str(storing.root), "target": "dev"}
    component = PzProjectComponent.from_attributes_dict(attributes=attributes)
    assert materialize(component.build_defs(dg.ComponentTree.for_test().load_context)).success
    monkeypatch.setenv("PZ_TARGET", "careless")
    assert "PZ0207" in failure(materialize(load_definitions(storing.root)))
    assert storing.files() == ["out/dev/t/t.csv"]


class TestTargetsThatShareADagsterInstance:
    @pytest.fixture
    def daemon(self, storing):
        storing.configure(targets=DEV, sensors=[{"name": "files"}])
        with Daemon(storing.orders(1).write(a=into("t", f"select amount from {ORDERS}"))) as daemon:
            yield daemon

    def test_each_gets_every_change(self, daemon, storing, monkeypatch):
        for amount in (2, 3):
            storing.orders(amount)
            for target in ("dev", "default"):
                monkeypatch.setenv("PZ_TARGET", target)
                assert daemon.launch(daemon.settle()).success
                assert daemon.tick() is None
            assert storing.output("t/*.csv") == storing.output("dev/t/*.csv") == [(amount,)]

    def test_a_run_that_waited_is_not_done_under_another(self, daemon, storing, monkeypatch):
        request = daemon.settle()
        monkeypatch.setenv("PZ_TARGET", "dev")
        assert "is for the target default" in failure(daemon.launch(request))
        monkeypatch.delenv("PZ_TARGET")
        daemon.launch(daemon.tick())
        assert storing.output("t/*.csv") == [(1,)]


class TestOneRunSeesOneVersion:
    def test_across_its_steps_whatever_others_store_and_sweep(self, storing):
        after = "{{ source('late', 'orders') }}"
        late = "late: {connector: localfiles, root: data, entities: {orders: {deps: [between]}}}"
        storing.configure({"max_size": "1KB"}).orders(1).write(
            {"connections.yml": CONNECTIONS + late},
            stamped=f"select amount, uuid() as made from {ORDERS}",
            one=into("one", ref("stamped")),
            two=into("two", f"select s.* from {{{{ ref('stamped') }}}} as s, {after}"),
        )

        @dg.asset(deps=[key("lake/one")])
        def between():
            for amount in (2, 3):
                storing.orders(amount).run([SOURCE, "stamped"])

        defs = dg.Definitions.merge(load_definitions(storing.root), dg.Definitions([between]))
        assert len(materialize(defs).get_step_success_events()) == 3
        assert storing.output("one/*.csv") == storing.output("two/*.csv")
        assert storing.output("two/*.csv", "amount") == [(1,)]
        storing.run([SOURCE, "stamped"])
        assert len(storing.stored("data")) == 5  # One for each node: the pins have been let go.

    def test_but_for_what_a_later_step_joins_with_an_increment(self, storing):
        late = "late: {connector: localfiles, root: data, entities: {orders: {deps: [between]}}}"
        known = f"select id from ({NEW_EVENTS}) semi join {ORDERS} using (id)"
        storing.orders(1).write(
            {"connections.yml": CONNECTIONS + late, "data/events.csv": "id\n1\n"},
            one=into("one", READ_ORDERS),
            two=appending("log", known + " where exists (from {{ source('late', 'orders') }})"),
        )

        @dg.asset(deps=[key("lake/one")])
        def between():
            storing.orders(1, 2).write({"data/events.csv": "id\n1\n2\n"})

        defs = dg.Definitions.merge(load_definitions(storing.root), dg.Definitions([between]))
        assert len(materialize(defs).get_step_success_events()) == 3
        assert storing.output("log/*.csv") == [(1,), (2,)]

    def test_across_its_retries(self, marts):
        shop = PzProject(marts.root)

        @pz_assets(shop, retry_policy=dg.RetryPolicy(max_retries=1))
        def assets(context: dg.AssetExecutionContext, pz: PzResource, config: PzConfig):
            results = list(pz.run(shop, context, config))
            if context.retry_number == 0:
                marts.orders(1).run([SOURCE])
                shutil.rmtree(marts.root / "out/two")
                raise OSError
            yield from results

        assert materialize(dg.Definitions([assets], resources={"pz": PzResource()})).success
        assert marts.output("one/*.csv") == marts.output("two/*.csv") == [(60,)]
        materialize(load_definitions(marts.root))
        assert marts.output("two/*.csv") == [(1,)]

    @pytest.mark.parametrize("was_fresh", [False, True])
    def test_unless_the_retry_is_fresh(self, marts, instance, was_fresh):
        def config(is_fresh):
            return {"ops": {"pz_test": {"config": {"fresh": is_fresh}}}}

        defs = load_definitions(marts.write({"out/two": "in the way"}).root)
        failed = materialize(defs, None, config(was_fresh), instance=instance)
        (marts.orders(1).root / "out/two").unlink()
        tags = {"pz/retry_of": failed.run_id}
        assert materialize(defs, None, config(True), instance=instance, tags=tags).success
        assert marts.output("two/*.csv") == [(1,)]

    def test_and_a_retry_takes_no_older_one_if_the_store_has_missed_it(self, marts, instance):
        materialize(load_definitions(marts.root), ["raw/orders"], instance=instance)
        marts.orders(1).configure("off").write({"out/two": "in the way"})
        failed = materialize(load_definitions(marts.root), instance=instance)
        (marts.configure().root / "out/two").unlink()
        tags = {"pz/retry_of": failed.run_id}
        materialize(load_definitions(marts.root), ["lake/two"], instance=instance, tags=tags)
        assert marts.output("one/*.csv") == marts.output("two/*.csv") == [(1,)]

    @pytest.mark.parametrize("first", [None, ["lake/one", "lake/two"]])
    @pytest.mark.parametrize("is_lost", [False, True])
    def test_or_a_retry_warns_that_it_is_gone(self, marts, instance, first, is_lost):
        defs = load_definitions(marts.write({"out/two": "in the way"}).root)
        failed = materialize(defs, first, instance=instance)
        if is_lost:
            marts.pz("clean", "--store")
        retry = materialize(defs, first, instance=instance, tags={"pz/retry_of": failed.run_id})
        assert ("first saw is gone" in log_of(retry, instance)) == is_lost

    @pytest.mark.parametrize("is_lost", [False, True])
    def test_or_a_later_step_warns_that_it_is_gone(self, storing, instance, is_lost):
        late = "late: {connector: localfiles, root: data, entities: {orders: {deps: [between]}}}"
        storing.write(
            {"connections.yml": CONNECTIONS + late},
            one=into("one", READ_ORDERS),
            two=into("two", f"select o.* from {ORDERS} as o, {{{{ source('late', 'orders') }}}}"),
        )

        @dg.asset(deps=[key("lake/one")])
        def between():
            if is_lost:
                storing.pz("clean", "--store")

        defs = dg.Definitions.merge(load_definitions(storing.root), dg.Definitions([between]))
        result = materialize(defs, instance=instance)
        assert ("first saw is gone" in log_of(result, instance)) == is_lost

    def test_and_a_retry_reads_no_source_that_was_never_selected(self, storing, instance):
        known = f"select id from ({NEW_EVENTS}) semi join {ORDERS} using (id)"
        storing.write({"data/events.csv": "id\n1\n"}, a=appending("log", known)).run([SOURCE])
        (storing.root / "data/orders.csv").unlink()
        never_started = instance.add_run(dg.DagsterRun("lost"))
        tags = {"pz/retry_of": never_started.run_id}
        defs = load_definitions(storing.root)
        assert materialize(defs, ["lake/log"], instance=instance, tags=tags).success

    def test_across_a_sensors_attempts(self, marts):
        marts.configure(sensors=[{"name": "files"}]).write({"out/two": "in the way"})
        with Daemon(marts) as daemon:
            assert not daemon.launch(daemon.settle()).success
            (marts.root / "out/two").unlink()
            again = daemon.tick()
            marts.orders(1)
            assert daemon.launch(again).success
            assert marts.output("one/*.csv") == marts.output("two/*.csv") == [(60,)]
            daemon.launch(daemon.settle())
        assert marts.output("one/*.csv") == marts.output("two/*.csv") == [(1,)]


def test_a_sensor_writes_the_append_that_a_later_change_has_unblocked(storing):
    unknown = f"from {{{{ this }}}} anti join ({ref('rates')}) on amount = rate"
    known = {"custom_sql": {"name": "known", "blocking": True, "sql": unknown}}
    storing.configure(sensors=[{"name": "files"}]).orders(1).write(
        rate(1) | sidecar("a", checks=[known]),
        a=appending("log", f"select amount from {ORDERS}"),
        rates="from {{ source('raw', 'rates') }}",
    )
    with Daemon(storing) as daemon:
        assert daemon.launch(daemon.settle()).success
        storing.orders(2)
        request = daemon.settle()
        assert not daemon.launch(request).success
        with daemon.kept_waiting(request):
            storing.write(rate(2))
        assert daemon.launch(daemon.tick()).success
    assert storing.output("log/*.csv") == [(1,), (2,)]


class TestASensorOverTwoSources:
    @pytest.fixture
    def daemon(self, storing):
        query = f"select sum(amount * rate) from {ORDERS}, {{{{ source('raw', 'rates') }}}}"
        storing.configure(sensors=[{"name": "files"}]).orders(1)
        with Daemon(storing.write(rate(1), a=into("t", query))) as daemon:
            daemon.launch(daemon.settle())
            yield daemon

    def test_reads_one_that_has_changed_and_not_yet_settled(self, daemon, storing):
        storing.orders(2)
        daemon.tick()
        storing.write(rate(10))
        daemon.launch(daemon.tick())
        assert storing.output("t/*.csv") == [(20,)]

    def test_reads_again_one_that_was_read_unsettled_and_changed_back(self, daemon, storing):
        rates = storing.root / "data/rates.csv"
        before = rates.stat()
        storing.orders(2)
        daemon.tick()
        storing.write(rate(10))
        daemon.launch(daemon.tick())
        storing.write(rate(1))
        os.utime(rates, ns=(before.st_atime_ns, before.st_mtime_ns))
        daemon.launch(daemon.settle())
        assert storing.output("t/*.csv") == [(2,)]

    def test_reads_one_that_is_joined_with_an_increment(self, daemon, storing):
        new = f"select id, rate from {ORDERS}, {{{{ source('raw', 'rates') }}}}"
        new += " where id > {{ watermark('raw', 'orders') }}"
        storing.orders(2).write(a=appending("log", new))
        request = daemon.settle()
        storing.write(rate(10))
        daemon.launch(request)
        assert storing.output("log/*.csv") == [(1, 10)]

    def test_reads_one_whose_own_run_was_cancelled_and_then_leaves_it_alone(self, daemon, storing):
        storing.write(rate(10))
        daemon.instance.report_run_canceled(daemon.queue(daemon.settle()))
        storing.orders(2)
        daemon.launch(daemon.settle())
        assert storing.output("t/*.csv") == [(20,)]
        storing.orders(3)
        assert key("raw/rates") not in daemon.settle().asset_selection

    def test_writes_again_a_sink_that_was_written_from_an_older_version(self, daemon, storing):
        storing.orders(2)
        request = daemon.settle()
        shutil.rmtree(storing.root / "out/t")
        storing.write({"out/t": "in the way"})
        assert not daemon.launch(request).success
        (storing.root / "out/t").unlink()
        retry = daemon.tick()
        # Its files are as the sensor has seen them, so only the store knows of the newer rates.
        rates = storing.root / "data/rates.csv"
        seen = rates.stat()
        storing.write(rate(5)).run(["src_raw__rates"])
        os.utime(rates, ns=(seen.st_atime_ns, seen.st_mtime_ns))

        notes = materialized(daemon.launch(retry))["lake/t"]["notes"]
        assert ("newer version of raw.rates" in notes, storing.output("t/*.csv")) == (True, [(2,)])
        follow_up = daemon.tick()
        assert set(follow_up.asset_selection) == {key("a"), key("lake/t")}
        daemon.launch(follow_up)
        assert (storing.output("t/*.csv"), daemon.tick()) == ([(10,)], None)

    def test_also_if_the_newer_run_reports_its_write_last(self, daemon):
        for metadata in ({"rows left for another run": True}, {}):
            event = dg.AssetMaterialization(key("lake/t"), metadata=metadata)
            daemon.instance.report_runless_asset_event(event)
        assert daemon.launch(daemon.tick()).success
        assert daemon.tick() is None

    def test_repeats_no_append_when_it_does(self, daemon, storing):
        storing.write(b=appending("log", "from {{ source('lake', 't', format: 'csv') }}"))
        defs = load_definitions(storing.write({"out/log": "in the way"}).root)
        failed = materialize(defs, instance=daemon.instance)
        (storing.root / "out/log").unlink()
        rates = storing.root / "data/rates.csv"
        seen = rates.stat()
        storing.write(rate(5)).run(["src_raw__rates"])
        os.utime(rates, ns=(seen.st_atime_ns, seen.st_mtime_ns))
        materialize(defs, instance=daemon.instance, tags={"pz/retry_of": failed.run_id})

        daemon.launch(daemon.tick())
        assert (storing.output("t/*.csv"), storing.output("log/*.csv")) == ([(5,)], [(1,)])
