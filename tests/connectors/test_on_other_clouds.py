"""Delta tables and the store, on Azure and on Google Cloud Storage."""

import pytest
import yaml

from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.registry import build_connector
from pz_core.store.location import open_store
from support.increments import NEW_EVENTS
from support.places import QUICK_RETRIES, Place, Trial
from support.projects import CONNECTIONS, READ_ORDERS
from support.stores import Storing, ran, warned

THREE = "select range as id, 'old' as note from range(3)"


@pytest.fixture(
    params=[
        pytest.param(fixture, marks=[pytest.mark.server, pytest.mark.xdist_group(group)])
        for fixture, group in (("container", "azureblob"), ("gcs_bucket", "gcs"))
    ]
)
def cloud(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def delta(cloud, tmp_path):
    return Trial(tmp_path / "project", Place(cloud.deltalake_connection()))


@pytest.fixture
def machine(cloud, tmp_path):
    def build(name):
        connection = cloud.connection() | {"retry": QUICK_RETRIES}
        project = Storing(tmp_path / name).configure({"connection": "it"})
        connections = CONNECTIONS + yaml.safe_dump({"it": connection})
        return project.write({"connections.yml": connections}, a=READ_ORDERS)

    return build


def test_a_table_is_written_merged_and_read(delta):
    delta.put(THREE, "replace", partition_by="note")
    delta.put("select 2::bigint as id, 'a b' as note", "merge", keys="id")
    delta.put("select 3::bigint as id, 'old' as note")  # It lists the log from its second entry.
    assert delta.get() == [(0, "old"), (1, "old"), (2, "a b"), (3, "old")]
    assert delta.get("count(distinct note)", version=0) == [(1,)]


def test_a_commit_whose_answer_is_lost_adds_its_rows_once(delta, cloud):
    delta.write({"data/events.csv": "id\n1\n"}).put(NEW_EVENTS, duplicates="accept")
    cloud.proxy.cut(on=b'"commitInfo"', times=2)
    delta.write({"data/events.csv": "id\n1\n2\n"}).put(NEW_EVENTS, duplicates="accept")
    assert (cloud.proxy.cuts, delta.get()) == (2, [(1,), (2,)])


def test_of_two_commits_of_one_version_the_second_does_not_overwrite_the_first(delta):
    from deltalake import write_deltalake

    delta.put(THREE)
    connector = build_connector(delta.compile().project, "it")
    location = TableLocation.below_root(connector.options, delta.root, "t")
    stale = location.open()
    delta.put(THREE)
    write_deltalake(stale, location.open(0).scan(), mode="append")
    assert delta.get("count(*)") == [(9,)]


def test_a_wrong_host_a_wrong_key_and_a_missing_table_are_told_apart(delta, cloud, closed_port):
    def failure(**changes):
        error = delta.connect(retry={"max_attempts": 1}, **changes).attempt().error
        return f"{error.code} {error.message}"

    scheme = delta.place.connection["root"][:2]
    delta.write(r=f"from {delta.source()}")
    assert failure().startswith("PZ0312 there is no Delta table")
    assert failure(root=f"{scheme}://not-there").endswith(" 'not-there'")
    nobody = f"127.0.0.1:{closed_port}"
    assert failure(endpoint=f"http://{nobody}") == (
        f"PZ0310 cannot reach {nobody}: no such host, or nothing listens there"
    )
    if scheme == "az":
        wrong, damaged = {"account_key": "hunter22"}, {"account_key": "hunter22?"}
    else:
        key = cloud.key("other")
        wrong, damaged = {"key_json": key}, {"key_json": key.replace("BEGIN", "hunter22")}
    for key in wrong, damaged:
        said = failure(**key)
        assert (said[:6], "hunter22" in said) == ("PZ0311", False), said


def test_machines_share_a_store_and_can_clean_it(machine, cloud):
    machine("first").run()
    second = machine("second").orders(999)
    assert ran(second.run(["a"])) == set()
    assert second.query("select sum(amount) from a") == [(60,)]
    data = [key for key in cloud.keys() if "/data/" in key]  # noqa: SIM118
    for key in data:
        cloud.put(key, cloud.get(key)[::-1])
    third = machine("third").write(b="select count(*) from {{ ref('a') }}")
    assert set(warned(third.run())) == {"PZ0540"}
    assert third.pz("clean", "--store").exit_code == 0
    assert [key for key in cloud.keys() if "/data/" in key] == []  # noqa: SIM118


def test_no_update_of_a_stores_record_is_lost(machine):
    def add(letter):
        def change(content):
            if rivals[letter]:  # Between this one's read and its write.
                add(rivals[letter].pop())
            return (content or b"") + letter

        shelf.update("record", change)

    shelf = open_store(machine("first").compile().project).shelf
    rivals = {b"a": [b"c", b"b"], b"b": [], b"c": []}
    add(b"a")
    assert shelf.read("record") == b"bca"
