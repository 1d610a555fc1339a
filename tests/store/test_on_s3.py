"""Machines with nothing local in common share a store in a bucket."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import yaml

from support.killing import run_killed
from support.places import QUICK_RETRIES
from support.projects import CONNECTIONS, READ_ORDERS, into, ref
from support.stores import LARGE, ORDERS, SOURCE, Storing, ran, warned

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("s3")]
NOTES = "select count(distinct note) from {{ ref('large') }}"


@pytest.fixture
def machine(bucket, tmp_path):
    def build(name, store=None, **changes):
        connection = bucket.s3_connection() | {"retry": QUICK_RETRIES} | changes
        project = Storing(tmp_path / name).configure({"connection": "s3"} | (store or {}))
        connections = CONNECTIONS + yaml.safe_dump({"s3": connection})
        return project.write({"connections.yml": connections}, a=READ_ORDERS, large=LARGE)

    return build


def data_keys(bucket):
    return [key for key in bucket.keys() if "/data/" in key]  # noqa: SIM118


def copies(project):
    return list(project.root.glob(".pz/store/copies/*/*"))


def test_another_machine_reuses_it_and_fetches_only_what_it_needs(machine, bucket):
    machine("first").run()
    second = machine("second").orders(999)
    assert (ran(second.run(["a", "large"])), copies(second)) == (set(), [])
    assert ran(second.write(b=NOTES).run(["b"])) == {"b"}
    assert len(copies(second)) == 2
    assert machine("third").write(b=NOTES).query(
        "select *, (select sum(amount) from a) from b"
    ) == [(150000, 60)]
    assert not any(b"s3cr@t" in bucket.get(key) for key in bucket.keys())  # noqa: SIM118


@pytest.mark.parametrize("folder", ["/data/", "/index/"])
def test_a_damaged_object_or_copy_is_made_again(machine, bucket, folder):
    first = machine("first")
    first.run()
    for copy in copies(first):
        copy.write_bytes(b"junk")
    assert warned(first.write(b=NOTES).run(["b"])) == []
    for key in filter(lambda key: folder in key, bucket.keys()):
        bucket.put(key, bucket.get(key)[::-1])
    second = machine("second").write(b=NOTES)
    assert set(warned(second.run())) == {"PZ0540"}
    assert (second.query("from b"), ran(second.run())) == ([(150000,)], set())


def test_a_bucket_that_is_down_or_read_only_is_one_warning(machine, bucket, closed_port):
    down = machine("down", endpoint=f"127.0.0.1:{closed_port}").write(b=into("t", NOTES))
    assert (warned(down.run()), down.output("t/*.csv")) == (["PZ0540"], [(150000,)])
    assert (down.pz("query", "from a").exit_code, down.pz("clean", "--store").exit_code) == (3, 3)
    machine("first").run()
    reader = machine("reader", **bucket.key_that_may("s3:GetObject"))
    assert reader.query("select count(*) from a") == [(3,)]


def test_overlapping_machines_sweep_without_harm(machine, bucket):
    def run(number):
        project = machine(str(number), {"max_size": "1KB"}).orders(number)
        outcome = project.write(
            b=into("t", f"select max(amount) from ({ref('a')}), ({NOTES})")
        ).run()
        assert "PZ0540" not in warned(outcome)
        return project.output("t/*.csv")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(6))) == [[(number,)] for number in range(6)]
    run(6)
    assert len(data_keys(bucket)) == 4
    machine("last").pz("clean", "--store")
    assert data_keys(bucket) == []


def test_cleaning_reaches_past_the_first_page_of_a_listing(machine, bucket):
    project = machine("first")
    project.run()
    stored = data_keys(bucket)[0]
    for number in range(1001):
        bucket.put(f"{stored}{number}", b"")
    assert (project.pz("clean", "--store").exit_code, data_keys(bucket)) == (0, [])


def test_objects_are_proved_by_their_etags_as_a_source_and_as_a_sink(machine, bucket):
    bucket.put("lake/in.csv", b"n\n1\n")
    copy = into("t", "from {{ source('s3', 'in', path: 'in.csv') }}", "s3", strategy="replace")
    project = machine("first").write(b=copy)
    project.run("+b")
    assert ran(machine("second").write(b=copy).run("+b")) == set()
    bucket.put("lake/t.parquet", b"someone else's")
    assert ran(project.run("+b")) == {"s3.t"}
    bucket.put("lake/in.csv", b"n\n2\n")
    assert len(ran(project.run("+b"))) == 3


def test_a_kill_at_any_step_leaves_nothing_wrong(machine):
    for step in count(1):
        project, other = (machine(f"{name} {step}", {"path": f"p{step}"}) for name in "ab")
        for each in (project, other):
            each.write(a=into("t", f"select amount from {ORDERS}"), large="select 1").orders(1)
        project.run()
        if not run_killed(project.orders(2), step):
            break
        assert warned(other.run("a")) == [], step
        assert other.output("t/*.csv") == other.query(f"select amount from {SOURCE}"), step
        project.run()
        assert project.output("t/*.csv") == [(2,)], step
    assert step > 12
