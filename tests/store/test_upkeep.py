"""The store is a cache: it mends itself, and keeps to its size."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest

import pz_core
from pz_core import disk
from support.killing import run_killed
from support.processes import wait_until
from support.projects import CONNECTIONS, ENDLESS, READ_ORDERS, Outcome, into, place, ref
from support.stores import LARGE, ORDERS, SOURCE, Storing, ran, warned

NOISE = "select md5((range + {{ var('v', 0) }} * 1e6)::varchar) as text from range(3000)"
"""About 100 KB, which no compression shrinks."""


def flip(file):
    content, before = bytearray(file.read_bytes()), file.stat()
    for offset in range(len(content) // 3, len(content), 4096):
        content[offset] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "missing": lambda file: file.unlink(),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "empty": lambda file: file.write_bytes(b""),
    "flipped": flip,
}


@pytest.mark.parametrize("folder", ["data", "index"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))
def test_what_is_damaged_is_made_again_with_a_warning(storing, damage, folder):
    storing.write(a=READ_ORDERS, large=LARGE).run()
    for file in storing.stored(folder):
        damage(file)
    both = "select sum(amount), (select count(distinct note) from {{ ref('large') }})"
    outcome = storing.write(b=into("t", f"{both} from {{{{ ref('a') }}}}")).run("b")
    assert storing.output("t/*.csv") == [(60, 150000)]
    is_traceless = folder == "index" and damage is DAMAGE["missing"]
    assert warned(outcome) == ([] if is_traceless else ["PZ0540"] * 3)
    again = storing.run()
    assert (ran(again), warned(again)) == (set(), [])


def test_a_fault_of_the_disk_itself_fails_one_run_and_is_mended_by_the_next(storing, monkeypatch):
    storing.write(large=LARGE).run()
    [file] = storing.stored("data")
    stamp, real = disk.stamp(file), disk.stamp
    flip(file)
    monkeypatch.setattr(
        disk, "stamp", lambda path: real(path) and (stamp if path == file else real(path))
    )
    storing.write(b="select count(distinct note) from {{ ref('large') }}")
    assert storing.attempt().error.code == "PZ0540"
    assert (warned(storing.run()), storing.query("from b")) == (["PZ0540"], [(150000,)])


def test_a_copy_of_the_store_serves(storing, tmp_path):
    storing.write(a=READ_ORDERS, large=LARGE).run()
    copy = Storing(shutil.copytree(storing.root, tmp_path / "copy", copy_function=shutil.copy))
    shutil.rmtree(copy.root / "data")
    assert ran(copy.run(["a", "large"])) == set()


def test_a_store_that_cannot_be_written_is_one_warning(storing):
    storing.write({".pz/store": "a file is in the way"}, a=into("t", READ_ORDERS))
    storing.write(b=into("u", f"select count(*) from ({ref('large')})"), large=LARGE)
    assert warned(storing.run()) == ["PZ0540"]
    assert (len(storing.output("t/*.csv")), storing.output("u/*.csv")) == (3, [(150000,)])


def test_two_work_folders_share_the_store_of_a_connection(storing, monkeypatch, tmp_path):
    storing.configure({"connection": "lake", "path": "kept"}).write(a=READ_ORDERS).run()
    monkeypatch.setenv("PZ_WORK_DIR", str(tmp_path / "another machine"))
    assert ran(storing.run()) == set()
    storing.write({"out/kept/mine.txt": "not the store's"}).pz("clean", "--store")
    assert (ran(storing.run()), storing.text("out/kept/mine.txt")) == (
        {SOURCE, "a"},
        "not the store's",
    )


@pytest.mark.parametrize(
    ("store", "code"),
    [
        ("maybe", "PZ0101"),
        ("{max_size: 20}", "PZ0101"),
        ("{max_sise: 1GB}", "PZ0101"),
        ("{connection: nope}", "PZ0203"),
        ("{connection: duck}", "PZ0203"),
    ],
)
def test_a_wrong_setting_points_at_its_line(make, store, code):
    connections = CONNECTIONS + "duck: {connector: duckdb, path: d.duckdb}"
    files = {"project.yml": f"name: t\nversion: 1\nstore: {store}", "connections.yml": connections}
    project = make(files, a=into("t", READ_ORDERS))
    assert place(project.problem()) == (code, "project.yml", 3)
    assert project.pz("clean", "--store").exit_code == 2


def start_until_finished(stack, project, node):
    """Returns the node's result. The run stays live, in `slow`, until the stack closes."""
    events = stack.enter_context(closing(iter(pz_core.run(project.compile(), [node, "slow"]))))
    finished = (event for event in events if isinstance(event, pz_core.NodeFinished))
    return next(event for event in finished if event.name == node)


class TestTheSweep:
    def test_takes_the_oldest_results_first_and_keeps_to_the_size(self, storing):
        storing.configure({"max_size": "350KB"}).write(noise=NOISE, a=READ_ORDERS)
        for number in range(6):
            assert warned(storing.run_with(v=number)) == []
            assert storing.stored_bytes() <= 350_000
        assert [ran(storing.run_with(v=number)) for number in (4, 5, 0)] == [
            set(),
            set(),
            {"noise"},
        ]

    def test_never_takes_a_latest_result_and_says_when_they_are_too_large(self, storing):
        storing.configure({"max_size": "1KB"}).write(noise=NOISE).run()
        outcome = storing.run()
        assert (ran(outcome), warned(outcome)) == (set(), ["PZ0541"])
        assert "PZ0541" in storing.pz("run").output

    def test_takes_the_result_of_a_node_that_is_gone(self, storing):
        storing.configure({"max_size": "150KB"}).write(noise=NOISE).run()
        (storing.root / "pipelines/noise.sql").rename(storing.root / "pipelines/renamed.sql")
        assert (warned(storing.run()), len(storing.stored("data"))) == ([], 1)

    def test_takes_old_versions_of_a_source_long_before_the_store_is_full(self, storing):
        storing.write(a=f"select count(*) > 0 from {ORDERS}")
        for number in range(8):
            storing.orders(*range(number, number + 20_000)).run([SOURCE])
        assert len(storing.stored("data")) <= 3

    def test_leaves_what_a_live_run_has_looked_up(self, storing):
        storing.configure({"max_size": "1KB"}).write(noise=NOISE).run()
        [looked_up] = storing.stored("data")
        storing.write(slow=ENDLESS, b="from {{ ref('noise') }}, {{ ref('slow') }}")
        with pz_core.run(storing.compile()) as live:
            events = iter(live)
            next(event for event in events if getattr(event, "reused", False))
            storing.run_with(["noise"], v=1)
            assert "may be using them" in storing.pz("clean", "--store").output
            assert looked_up.exists()
        storing.run_with(["noise"], v=2)
        assert len(storing.stored("data")) == 1

    @pytest.mark.parametrize("how", ["swept", "replaced"])
    def test_leaves_a_file_that_an_earlier_sweep_met_before_its_record(self, storing, how):
        storing.configure({"max_size": "1KB"}).write(noise=NOISE, slow=ENDLESS, other="select 1")
        with ExitStack() as maker, ExitStack() as reader:
            start_until_finished(maker, storing, "noise")
            wait_until(lambda: storing.stored("index"))
            [file], [record] = storing.stored("data"), storing.stored("index")
            unwritten = record.rename(storing.root / "record")
            storing.run(["other"])
            unwritten.rename(record)

            assert start_until_finished(reader, storing, "noise").reused
            if how == "swept":
                storing.run_with(["noise"], v=1)
            else:  # As when an overlapping run records a file of its own under the same key.
                record.unlink()
            maker.close()
            assert file.exists()
        storing.run(["other"])
        assert not file.exists()

    def test_forgets_the_pins_of_old_runs(self, storing):
        storing.configure({"max_size": "1KB"}).write(a=f"select nope from {ORDERS}").attempt()
        for file in storing.stored("runs"):
            os.utime(file, (time.time() - 8 * 86400,) * 2)
        for number in range(25):
            storing.run([SOURCE], run_id=f"run {number}", step="step")
        assert len({file.parent for file in storing.stored("runs")}) == 20


def test_clean_empties_the_store_only_when_asked(storing):
    storing.write(a=into("t", READ_ORDERS)).run()
    storing.pz("clean")
    assert ran(storing.run()) == set()
    storing.pz("clean", "--store")
    assert storing.stored("data") == storing.stored("index") == []
    assert (storing.files(), len(ran(storing.run()))) == (["out/t/t.csv"], 3)


def test_overlapping_runs_with_sweeps_each_see_their_own_rows(storing):
    large = "select range + {{ var('v') }} as n, 'x' as pad from range(110000)"
    storing.configure({"max_size": "1KB"}, vars={"v": 0}).write(
        large=large,
        low="select min(n) as n from {{ ref('large') }}",
        high="select max(n) - 109999 as n from {{ ref('large') }}",
        both="from {{ ref('low') }}, {{ ref('high') }}",
    )

    def run(number):
        outcome = Outcome(pz_core.run(storing.compile(v=number % 3), preview_rows=1))
        assert (outcome.errors, set(warned(outcome))) == ([], {"PZ0541"})
        return outcome["both"].sample.rows

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(16))) == [((str(n % 3),) * 2,) for n in range(16)]
    storing.run()
    assert len(storing.stored("data")) == 4


@pytest.mark.server
def test_a_kill_at_any_step_of_storing_or_sweeping_leaves_nothing_wrong(tmp_path):
    def outputs():
        return project.output("t/*.csv") + project.output("u/*.csv")

    for step in count(1):
        project = Storing(tmp_path / str(step)).configure(
            {"max_size": "1KB"}, engine={"threads": 1}
        )
        project.orders(1).write(
            large=f"select amount, range from {ORDERS}, range(110000)",
            t=into("t", "select max(amount) from {{ ref('large') }}"),
            u=into("u", f"select [[amount]] from {ORDERS}"),  # Not kept as Parquet.
        ).run()
        if not run_killed(project.orders(2), step):
            break
        [(stored,)] = project.query(f"select amount from {SOURCE}")
        assert "PZ0540" not in warned(project.run(["lake.t", "lake.u"])), step
        assert outputs() == [(stored,), (f"[[{stored}]]",)], step
        project.run()
        assert outputs() == [(2,), ("[[2]]",)], step
        left_over = list(project.root.glob(".pz/store/v1/visits/*/"))
        assert (len(project.stored("data")), left_over) == (4, []), step
    assert step - 1 == 47
