"""The set-up of docs/deployment.md: Celery, Redis, Postgres, and two work folders."""

import os
import re
import signal
from contextlib import ExitStack, closing

import dagster as dg
import pytest
import yaml

from support.dagster_runs import dagster_home
from support.increments import appending
from support.processes import free_port, is_listening, require_program, started, wait_until
from support.projects import BIN, REPO, settings

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

FLOWS = ("a", "b")


def test_a_killed_worker_loses_and_repeats_no_row(make, postgres_place, tmp_path):
    database, port = postgres_place, free_port()
    [definitions] = re.findall(
        r"```python\n# definitions.py\n(.*?)```", (REPO / "docs/deployment.md").read_text(), re.S
    )
    project = make(settings(state={"backend": "postgres", "connection": "pg"}))
    project.write(
        {
            "connections.yml": yaml.safe_dump({"pg": database.connection}),
            "definitions.py": definitions,
        }
    )
    for flow in FLOWS:
        database.sql(
            f"create table {flow} as select generate_series(1, 500) as id",
            f"create table {flow}_copy (id int)",
        )
        read = (
            f"from {{{{ source('pg', '{flow}') }}}} where id > {{{{ watermark('pg', '{flow}') }}}}"
        )
        project.write(**{flow: appending(f"{flow}_copy", read, "pg")})
    project.run()
    database.sql(*(f"insert into {flow} select generate_series(501, 1000)" for flow in FLOWS))
    env = dagster_home(tmp_path / "home") | {
        "BROKER_URL": f"redis://127.0.0.1:{port}/0",
        "C_FORCE_ROOT": "1",
    }
    (tmp_path / "celery.yaml").write_text(
        yaml.safe_dump(
            {"execution": {"celery": dict.fromkeys(["broker", "backend"], env["BROKER_URL"])}}
        )
    )

    with ExitStack() as running, closing(database.open()) as blocker:

        def start(name, *command, stop_with=signal.SIGKILL, **more):
            how = {"log": tmp_path / f"{name}.log", "env": env | more, "cwd": project.root}
            return running.enter_context(started(command, stop_with=stop_with, **how))

        def launch(name):
            return start(
                name,
                BIN / "dagster",
                "job",
                "execute",
                "-f",
                "definitions.py",
                "-j",
                "everything",
            )

        redis = require_program("redis-server", "redis-server")
        start("redis", redis, "--bind", "127.0.0.1", "--port", port, "--save", "")
        wait_until(lambda: is_listening(port))
        instance = running.enter_context(dg.DagsterInstance.from_config(env["DAGSTER_HOME"]))
        worker = [
            BIN / "dagster-celery",
            "worker",
            "start",
            "-A",
            "dagster_celery.app",
            "-y",
            tmp_path / "celery.yaml",
            "-n",
        ]
        workers = {
            name: start(
                name,
                *worker,
                name,
                "--",
                "--concurrency=1",
                PZ_WORK_DIR=str(tmp_path / name),
            )
            for name in ("one", "two")
        }
        wait_until(
            lambda: all("ready" in (tmp_path / f"{name}.log").read_text() for name in workers)
        )

        blocker.execute("begin; lock table a_copy, b_copy in exclusive mode")
        first = launch("first")
        wait_until(
            lambda: database.sql("select count(*) from pg_locks where not granted") == [(2,)]
        )
        assert [len(list(tmp_path.glob(f"{name}/test/runs/*/*"))) for name in workers] == [1, 1]
        os.killpg(workers["one"].pid, signal.SIGKILL)
        blocker.execute("rollback")

        def rows():
            return [
                database.sql(f"select count(*), count(distinct id) from {flow}_copy")[0]
                for flow in FLOWS
            ]

        wait_until(lambda: sorted(rows()) == [(500, 500), (1000, 1000)])
        first.send_signal(signal.SIGINT)  # Dagster would wait for the dead worker for good.
        first.wait(timeout=60)
        assert launch("second").wait(timeout=120) == 0
        assert [run.is_success for run in instance.get_runs()] == [True, False]
        assert rows() == [(1000, 1000)] * 2
