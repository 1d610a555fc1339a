"""A sensor whose runs go through the user's own assets, or have several partitionings."""

import shutil

import dagster as dg
import pyarrow as pa
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import Daemon, materialize, names
from support.projects import READ_ORDERS, into, ref, settings, sidecar
from support.python_assets import DAILY, SCORES, SUM_OF_COPY, WithPython, by_way_of_a_file, scores

SENSOR = [{"name": "s"}]
EVERYTHING = {"raw/orders", "features", "scores", "mart", "lake/mart"}
DAY_AND_MONTH = sidecar("b", partitions=DAILY) | sidecar("c", partitions=DAILY | {"every": "month"})
RATES = "{{ source('raw', 'rates') }}"
APPEND = {"strategy": "append", "duplicates": "accept"}


@pytest.fixture
def project(tmp_path):
    return WithPython(tmp_path / "project").configure(sensors=SENSOR)


def test_it_runs_the_step_between_a_sink_and_a_source_and_is_not_set_off_by_it(make):
    project, copier = by_way_of_a_file(make)
    with Daemon(project.write(settings(sensors=SENSOR)), copier) as daemon:
        assert daemon.launch(daemon.settle()).success
        assert [daemon.tick() for _ in range(3)] == [None] * 3
    assert project.output("b/*.csv") == [(60,)]


def test_it_tries_a_failed_python_asset_again_with_its_checks(project):
    outcomes = [ValueError("down"), None]

    @dg.asset(io_manager_key="pz_io")
    def scores(features: pa.Table) -> pa.Table:
        if error := outcomes.pop(0):
            raise error
        return features.rename_columns({"amount": "score"})

    @dg.asset_check(asset=scores)
    def has_rows(scores: pa.Table):
        return dg.AssetCheckResult(passed=scores.num_rows > 0)

    with Daemon(project, scores, has_rows) as daemon:
        request = daemon.settle()
        assert names(request.asset_selection) == EVERYTHING
        assert not daemon.launch(request).success
        [check] = daemon.launch(daemon.tick()).get_asset_check_evaluations()
        assert (check.passed, project.total(), daemon.tick()) == (True, 60, None)
        [sensor] = daemon.definitions().sensors
        shown = sensor.asset_selection.to_serializable_asset_selection(
            daemon.definitions().resolve_asset_graph()
        )
        assert 'key:"scores"' in str(shown).split(" or ")


def test_a_plus_in_its_selection_passes_through_python(project):
    with Daemon(project.configure(sensors=[{"name": "s", "select": "+mart"}]), scores) as daemon:
        assert names(daemon.settle().asset_selection) == EVERYTHING


class TestAPipelineAbovePythonThatNoWatchedSourceReaches:
    @pytest.fixture
    def project(self, project):
        return project.write(
            {"data/rates.csv": "rate\n1\n"},
            rate=f"from {RATES}",
            features=f"select id, amount * rate as amount from ({READ_ORDERS}), ({ref('rate')})",
        )

    def watch_orders(self, project):
        project.configure(sensors=[{"name": "s", "select": "source:raw.orders"}])

    def test_is_not_requested(self, project):
        self.watch_orders(project)
        with Daemon(project, scores) as daemon:
            request = daemon.settle()
            assert names(request.asset_selection) == EVERYTHING
            assert (daemon.launch(request).success, project.total()) == (True, 120)

    def test_nor_is_its_source_for_a_run_from_when_that_was_watched(self, project):
        with Daemon(project, scores) as daemon:
            assert "raw/rates" in names(daemon.settle().asset_selection)  # It is never launched.
            self.watch_orders(project)
            assert names(daemon.tick().asset_selection) == EVERYTHING


def test_the_load_below_python_takes_its_input_from_the_other_load(project):
    class OfTheSecondLoad(Daemon):
        def definitions(self):
            above = load_definitions(project.root, select="+features")
            return dg.Definitions.merge(above, project.definitions(scores, exclude="+features"))

        def sensor(self, defs):
            return defs.sensors[-1]

    with OfTheSecondLoad(project) as daemon:
        assert daemon.run_until_quiet() == [True]
    assert project.total() == 120


@pytest.mark.parametrize("subject", ["features", "scores"])
def test_no_retry_gets_past_the_users_own_blocking_check(project, subject):
    @dg.asset_check(asset=subject, blocking=True)
    def sane():
        return dg.AssetCheckResult(passed=False)

    with Daemon(project, scores, sane) as daemon:
        assert daemon.run_until_quiet() == [False] * 3
    assert project.files() == []


class TestAMartOfScoresAndRates:
    is_down = False

    @pytest.fixture
    def daemon(self, project):
        @dg.asset(io_manager_key="pz_io")
        def scores(features: pa.Table) -> pa.Table:
            assert not self.is_down
            return features.rename_columns({"amount": "score"})

        project.write(
            {"data/rates.csv": "rate\n1\n"},
            between=f"from {SCORES}",
            mart=into("mart", f"select sum(score * rate) from ({ref('between')}), {RATES}"),
        )
        with Daemon(project, scores) as daemon:
            assert daemon.run_until_quiet() == [True]
            project.orders(1000)
            yield daemon

    def total_after_new_rates(self, daemon):
        self.is_down = False
        daemon.project.write({"data/rates.csv": "rate\n20\n"})
        assert daemon.run_until_quiet() == [True]
        return daemon.project.total()

    @pytest.mark.parametrize("by_hand", [[], ["between", "mart", "lake/mart"]])
    def test_new_rates_take_along_the_python_that_was_given_up(self, daemon, by_hand):
        self.is_down = True
        assert daemon.run_until_quiet() == [False] * 3
        if by_hand:
            assert materialize(daemon.definitions(), by_hand, instance=daemon.instance).success
        assert self.total_after_new_rates(daemon) == 20_000

    def test_and_that_of_a_cancelled_run_but_only_once(self, daemon):
        daemon.instance.report_run_canceled(daemon.queue(daemon.settle()))
        assert daemon.run_until_quiet() == []
        assert self.total_after_new_rates(daemon) == 20_000
        daemon.project.write({"data/rates.csv": "rate\n300\n"})
        assert names(daemon.settle().asset_selection) == {"raw/rates", "mart", "lake/mart"}

    def test_a_retry_that_another_run_has_overtaken_is_followed_up(self, daemon):
        self.is_down = True
        assert not daemon.launch(daemon.settle()).success
        self.is_down = False
        daemon.project.orders(5000)
        assert materialize(daemon.definitions(), instance=daemon.instance).success
        assert (daemon.run_until_quiet(), daemon.project.total()) == ([True, True], 5000)

    @pytest.mark.parametrize("options", ["", ", columns: {'score': 'bigint'}"])
    def test_and_so_is_one_of_the_sink_alone(self, daemon, options):
        project, folder = daemon.project, daemon.project.root / "out/mart"
        shutil.rmtree(folder)
        read = f"from {{{{ source('py', 'scores'{options}) }}}}"
        project.write({"out/mart": "in the way"}, between=read)
        assert not daemon.launch(daemon.settle()).success
        folder.unlink()
        project.orders(5000)
        assert materialize(daemon.definitions(), instance=daemon.instance).success
        assert (daemon.run_until_quiet(), project.total()) == ([True, True], 5000)

    def test_python_is_not_tried_again_below_a_failed_blocking_check(self, daemon):
        small = {"expression": {"sql": "amount < 500", "blocking": True}}
        daemon.project.write(sidecar("features", checks=[small]))
        assert (daemon.run_until_quiet(), daemon.project.total()) == ([False], 60)


class TestAnOvertakenRetryIsFollowedUp:
    def overtake(self, daemon, sink):
        """The sink fails, someone runs all on new orders, and then the sensor tries again."""
        project = daemon.project.write({f"out/{sink}": "in the way"})
        request = daemon.settle()
        assert not daemon.launch(request).success
        (project.root / "out" / sink).unlink()
        project.orders(5000)
        by_hand = {"instance": daemon.instance, "partition_key": request.partition_key}
        assert materialize(daemon.definitions(), **by_hand).success
        assert daemon.run_until_quiet() == [True, True]

    def test_where_a_later_step_reads_the_source_again_for_new_rows(self, project):
        events = "{{ source('raw', 'events') }} where id > {{ watermark('raw', 'events') }}"
        new = f"select id, (select sum(amount) from ({ref('features')})) as total from {events}"
        project.write({"data/events.csv": "id\n1\n"}, new=into("new", new, **APPEND))
        with Daemon(project, scores) as daemon:
            self.overtake(daemon, "new")
        assert (project.total(), len(project.output("new/*.csv"))) == (10_000, 1)

    @pytest.mark.parametrize("features", [READ_ORDERS, "from {{ source('lake', 'copy') }}"])
    def test_in_the_latest_window(self, project, features):
        total = f"select sum(score), {{{{ partition_start.date }}}} as day from {SCORES}"
        project.write(
            sidecar("mart", partitions=DAILY),
            copy=into("copy", READ_ORDERS),
            features=features,
            mart=into("mart", total, window_column="day"),
        )
        with Daemon(project, scores) as daemon:
            self.overtake(daemon, "mart")
        assert [total for total, _ in project.output("mart/*.csv")] == [10_000]


@pytest.mark.parametrize("store", ["on", "off"])
def test_a_file_that_a_failed_run_has_written_is_no_new_change(make, store):
    project, copier = by_way_of_a_file(make)
    project.write(settings(sensors=SENSOR, store=store), c=into("c", SUM_OF_COPY))
    with Daemon(project.write({"out/c": "in the way"}), copier) as daemon:
        assert not daemon.launch(daemon.settle()).success
        (project.root / "out/c").unlink()
        assert daemon.run_until_quiet() == [True]
    assert project.output("b/*.csv") == project.output("c/*.csv") == [(60,)]


def test_a_file_whose_maker_has_failed_halfway_is_not_loaded(make):
    project, copier = by_way_of_a_file(make, then=lambda: 1 / 0)
    with Daemon(project.write(settings(sensors=SENSOR)), copier) as daemon:
        assert daemon.run_until_quiet() == [False] * 3
    assert project.files() == ["out/a/a.csv"]


def test_a_file_that_someone_else_has_made_and_loaded_is_a_change_also_after_a_failure(make):
    project, copier = by_way_of_a_file(make)
    project.write(settings(sensors=SENSOR, store="on") | {"out/b": "in the way"})
    with Daemon(project, copier) as daemon:
        assert daemon.run_until_quiet() == [False] * 3
        (project.root / "out/b").unlink()
        project.write({"made/copy.csv": "amount\n300\n"})
        assert materialize(daemon.definitions(), ["made/copy"], instance=daemon.instance).success
        assert daemon.run_until_quiet() == [True]
    assert project.output("b/*.csv") == [(300,)]


def test_each_partitioning_below_such_a_file_is_run_once(make):
    project, copier = by_way_of_a_file(make)
    project.write(
        settings(sensors=SENSOR, store="on") | DAY_AND_MONTH,
        b=into("b", SUM_OF_COPY, **APPEND),
        c=into("c", SUM_OF_COPY, **APPEND),
    )
    with Daemon(project, copier) as daemon:
        assert daemon.run_until_quiet() == [True, True]
    assert project.output("b/*.csv") == project.output("c/*.csv") == [(60,)]


def test_a_partitioning_that_keeps_failing_does_not_hold_back_another(make):
    project = make(
        settings(sensors=SENSOR, store="on") | DAY_AND_MONTH | {"out/b": "in the way"},
        a=READ_ORDERS,
        b=into("b", ref("a"), **APPEND),
        c=into("c", ref("a"), **APPEND),
    )
    with Daemon(project) as daemon:
        assert daemon.run_until_quiet() == [False, False, False, True]
    assert len(project.output("c/*.csv")) == 3


class TestAFailureOfTheData:
    @pytest.fixture
    def daemon(self, make):
        small = {"expression": {"sql": "amount < 30", "blocking": True}}
        files = settings(sensors=SENSOR) | sidecar("a", checks=[small])
        with Daemon(make(files, a=into("a", READ_ORDERS), b=into("b", READ_ORDERS))) as daemon:
            yield daemon

    def test_is_not_tried_again_and_its_mend_gets_one_run(self, daemon):
        request = daemon.settle()
        assert not daemon.launch(request).success
        assert daemon.tick() is None
        assert "Gave up on raw/orders after 1 failed run, since it would fail" in daemon.said
        daemon.project.write({"data/orders.csv": "id,amount\n1,1\n"})
        assert daemon.launch(request).success  # Someone re-executes it.
        assert [daemon.tick(), daemon.tick(), daemon.said] == [None, None, "No source has changed."]

    def test_is_left_out_of_the_retry_of_another_failure(self, daemon):
        daemon.project.write({"out/b": "in the way"})
        assert not daemon.launch(daemon.settle()).success
        (daemon.project.root / "out/b").unlink()
        retry = daemon.tick()
        assert "lake/a" not in names(retry.asset_selection)
        assert daemon.launch(retry).success
        assert daemon.project.files() == ["out/b/b.csv"]
