"""The set-up of docs/reference/deployment.md: Celery, Redis, Postgres, S3, and no shared file."""

import os
import re
import shutil
import signal
import sys
from contextlib import ExitStack, closing
from urllib.parse import quote

import dagster as dg
import pytest
import yaml

from support.dagster_runs import dagster_home
from support.increments import appending
from support.processes import free_port, is_listening, require_program, started, wait_until
from support.projects import BIN, REPO, ref, settings
from support.servers.databases import PASSWORD, new_database

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

PYTHON_ASSET = """
import duckdb

@dg.asset(io_manager_key="pz_io")
def doubled(orders: duckdb.DuckDBPyRelation):
    return orders.project("2 * id as id")

defs = dg.Definitions.merge(defs, dg.Definitions(assets=[doubled]))

def everything():
    return defs.resolve_job_def("everything")
"""
# Each machine finds the code in its own folder.
LAUNCH = """
import sys
import dagster as dg

job = dg.build_reconstructable_job("definitions", "everything", reconstructor_working_directory=".")
with dg.DagsterInstance.get() as instance:
    again = dg.ReexecutionOptions.from_failure(sys.argv[1], instance) if sys.argv[1:] else None
    sys.exit(not dg.execute_job(job, instance, reexecution_options=again).success)
"""
INSTANCE = """
storage: {{postgres: {{postgres_url: "{url}"}}}}
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""
WORKERS = ("one", "two")
ONE_AT_A_TIME = ("--concurrency=1", "--disable-prefetch")


class Cluster:
    def __init__(self, project, storage, folder, running):
        self.folder, self.running, port = folder, running, free_port()
        self.broker = f"redis://127.0.0.1:{port}/0"
        celery = {"execution": {"celery": {"broker": self.broker, "backend": self.broker}}}
        project.write({"celery.yaml": yaml.safe_dump(celery)})
        user = f"pz:{quote(PASSWORD, safe='')}"
        url = f"postgresql+psycopg2://{user}@127.0.0.1:{storage.port}/{storage.connection['database']}"
        for machine in ("launcher", *WORKERS):
            shutil.copytree(project.root, folder / machine)
            dagster_home(folder / machine / "home", INSTANCE.format(url=url))
        redis = require_program("redis-server", "redis-server")
        self.start("launcher", redis, "--bind", "127.0.0.1", "--port", port, "--save", "")
        wait_until(lambda: is_listening(port))
        worker = [BIN / "dagster-celery", "worker", "start", "-A", "dagster_celery.app"]
        self.workers = {
            name: self.start(name, *worker, "-y", "celery.yaml", "-n", name, "--", *ONE_AT_A_TIME)
            for name in WORKERS
        }
        home = str(folder / "launcher/home")
        self.instance = running.enter_context(dg.DagsterInstance.from_config(home))
        wait_until(lambda: all("ready" in (folder / name / "log").read_text() for name in WORKERS))

    def start(self, machine, *command):
        folder = self.folder / machine
        env = {"DAGSTER_HOME": str(folder / "home"), "BROKER_URL": self.broker, "C_FORCE_ROOT": "1"}
        how = {"log": folder / "log", "env": env, "cwd": folder, "stop_with": signal.SIGKILL}
        return self.running.enter_context(started(command, **how))

    def launch(self, *retried):
        return self.start("launcher", sys.executable, "-c", LAUNCH, *retried)

    def steps_run_by(self, worker):
        found = (self.folder / worker).glob(".pz/runs/*/pz_test__*")
        return {folder.name.removeprefix("pz_test__").partition("-")[0] for folder in found}


@pytest.fixture
def project(make, postgres_place, bucket):
    [definitions] = re.findall(
        r"```python\n# definitions.py\n(.*?)```",
        (REPO / "docs/reference/deployment.md").read_text(),
        re.S,
    )
    connections = {
        "pg": postgres_place.connection,
        "s3": bucket.s3_connection(),
        "py": {"connector": "dagster"},
    }
    state = {"backend": "postgres", "connection": "pg"}
    after_python = f"select d.id from {{{{ source('py', 'doubled') }}}} d, ({ref('orders')}) o"
    return make(
        settings(state=state, store={"connection": "s3"}, group_by_folder=True)
        | {
            "connections.yml": yaml.safe_dump(connections),
            "definitions.py": definitions + PYTHON_ASSET,
            "pipelines/staging/orders.sql": "from {{ source('pg', 'orders') }}",
            "pipelines/finance/a.sql": appending("a", ref("orders"), "pg"),
            "pipelines/crm/b.sql": appending("b", f"{after_python} where d.id = 2 * o.id", "pg"),
        }
    )


def test_one_flow_runs_on_two_workers_and_survives_the_death_of_one(
    project, postgres_place, tmp_path
):
    database = postgres_place
    database.sql(
        "create table orders as select generate_series(1, 500) as id",
        "create table a (id int)",
        "create table b (id int)",
    )

    def written():
        return [database.sql(f"select count(*), sum(id) from {table}")[0] for table in "ab"]

    with ExitStack() as running:
        storage = running.enter_context(new_database("postgres", database.port))
        cluster = Cluster(project, storage, tmp_path, running)
        blocker = running.enter_context(closing(database.open()))
        blocker.execute("begin; lock table a, b in exclusive mode")
        first = cluster.launch()
        waiting = """select count(*) from pg_stat_activity
            where datname = current_database() and wait_event_type = 'Lock'"""
        wait_until(lambda: database.sql(waiting) == [(2,)])
        marts = [cluster.steps_run_by(name) - {"staging"} for name in WORKERS]
        assert marts in ([{"finance"}, {"crm"}], [{"crm"}, {"finance"}])

        # The survivor has to fetch what the other was working on, since the source is gone too.
        [dying] = (name for name in WORKERS if "crm" in cluster.steps_run_by(name))
        os.killpg(cluster.workers[dying].pid, signal.SIGKILL)
        shutil.rmtree(tmp_path / dying / ".pz")
        database.sql("drop table orders")
        blocker.execute("rollback")
        wait_until(lambda: written() == [(500, 125250), (0, None)])
        first.send_signal(signal.SIGINT)  # Dagster would wait for the dead worker for good.
        first.wait(timeout=60)

        [failed] = cluster.instance.get_runs()
        assert cluster.launch(failed.run_id).wait(timeout=120) == 0
        assert written() == [(500, 125250), (500, 250500)]
