"""Real Dagster runs: in this process, and under `dagster dev`."""

import json
import os
import urllib.request
from contextlib import contextmanager, suppress
from functools import cache

import dagster as dg
from alembic.script import ScriptDirectory

from pz_dagster import load_definitions
from support.processes import free_port, started, wait_until
from support.projects import BIN, REPO, SITE

# Each new instance would import all of Dagster's migrations again, only to learn the latest's name.
ScriptDirectory.from_config = cache(ScriptDirectory.from_config)

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

INSTANCE = """
run_retries: {enabled: true, max_retries: 0}
run_queue: {dequeue_interval_seconds: 1}
"""
# No setting shortens the 30 seconds that the daemon sleeps between two looks at a backfill,
# and pz's automation sensor has Dagster's own interval, which is as long.
# Dagster logs a run's failure before it sets its status, and a daemon that looks in between never
# retries it. Looking each second makes that likely, so the daemon pauses once it has seen an event.
# Importing is most of a small run's time, so each is forked from a process that has done so.
IMPATIENCE = """
import sys
import time

if "dagster._daemon" in sys.orig_argv:
    from dagster._daemon import controller

    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 1

    from dagster._daemon import asset_daemon

    asset_daemon.is_under_min_interval = lambda *_, **__: False

    from dagster._daemon.auto_run_reexecution import event_log_consumer

    def after_a_pause(cursor, event_ids, original=event_log_consumer.get_new_cursor):
        time.sleep(2 if event_ids else 0)
        return original(cursor, event_ids)

    event_log_consumer.get_new_cursor = after_a_pause

if "grpc" in sys.orig_argv:
    import multiprocessing

    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["dagster._grpc.server", "pz_dagster"])
    multiprocessing.get_context = lambda method=None: forking
"""


def key(text):
    return dg.AssetKey(text.split("/"))


def names(keys):
    return {each.to_user_string() for each in keys}


def specs(defs):
    return {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}


def parents(defs):
    return {
        name: {dep.asset_key.to_user_string() for dep in spec.deps}
        for name, spec in specs(defs).items()
    }


def materialize(defs, selection=None, run_config=None, **options):
    if isinstance(selection, list):
        selection = dg.AssetSelection.assets(*map(key, selection))
    job = dg.Definitions.merge(defs, dg.Definitions(jobs=[dg.define_asset_job("j", selection)]))
    return job.resolve_job_def("j").execute_in_process(
        raise_on_error=False, run_config=QUIET | (run_config or {}), **options
    )


def with_assets(defs, *assets):
    return dg.Definitions.merge(defs, dg.Definitions(assets=list(assets)))


def days(first, last):
    """The tags of one run over a range of partitions."""
    prefix = "dagster/asset_partition_range"
    return {f"{prefix}_start": first, f"{prefix}_end": last}


def by_partition(result, asset):
    """Each of its materializations' metadata."""
    found = (event.materialization for event in result.get_asset_materialization_events())
    return {
        m.partition: {k: v.value for k, v in m.metadata.items()}
        for m in found
        if m.asset_key == key(asset)
    }


def logged(instance, result):
    return "\n".join(entry.user_message for entry in instance.all_logs(result.run_id))


def materialized(result):
    """Each materialization's metadata by asset key, in the order reported."""
    found = (event.materialization for event in result.get_asset_materialization_events())
    return {
        m.asset_key.to_user_string(): {k: v.value for k, v in m.metadata.items()} for m in found
    }


def observed(result):
    return {event.asset_key.to_user_string() for event in result.get_asset_observation_events()}


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error.to_string()


class DevServer:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/graphql", body, headers)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)["data"]

    def is_up(self):
        with suppress(OSError):
            return self.ask("{ version }")
        return None

    def assets(self):
        nodes = self.ask("{ assetNodes { assetKey { path } } }")["assetNodes"]
        return {"/".join(node["assetKey"]["path"]) for node in nodes}

    def runs(self):
        query = "{ runsOrError { ... on Runs { results { runId status tags { key value } } } } }"
        return self.ask(query)["runsOrError"]["results"]

    def finished_runs(self):
        return [run for run in self.runs() if run["status"] in ("SUCCESS", "FAILURE", "CANCELED")]


def dagster_home(folder, extra=""):
    folder.mkdir(exist_ok=True)
    text = "telemetry: {enabled: false}\nnux: {enabled: false}\n"
    (folder / "dagster.yaml").write_text(text + extra)
    return {"DAGSTER_HOME": str(folder)}


@contextmanager
def dev_server(command, cwd, log, env=None):
    """`command` is given the port to listen on."""
    port = free_port()
    with started(command(port), cwd=cwd, log=log, env=env) as process:
        server = DevServer(port)
        wait_until(lambda: server.is_up() or process.poll() is not None, every=0.5)
        assert process.poll() is None
        yield server


def impatient_dev_server(project, folder):
    """For the project's definitions.py, with a daemon that looks at everything each second."""

    def command(port):
        return [BIN / "dagster", "dev", "-f", "definitions.py", "-h", "127.0.0.1", "-p", port]

    (folder / "sitecustomize.py").write_text((SITE / "sitecustomize.py").read_text() + IMPATIENCE)
    home = dagster_home(folder / "home", INSTANCE) | {
        "PYTHONPATH": os.pathsep.join([str(folder), str(REPO)]),
        "DAGSTER_EVENT_LOG_CONSUMER_DAEMON_INTERVAL_SECONDS": "1",
    }
    return dev_server(command, project.root, folder / "log", home)


class Daemon:
    """Ticks a project's one sensor by hand. Only the cursor survives from tick to tick."""

    def __init__(self, project, *assets):
        self.project = project
        self.assets = assets
        self.instance = dg.DagsterInstance.ephemeral()
        self.cursor = self.said = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.instance.dispose()

    def definitions(self):
        return with_assets(load_definitions(self.project.root), *self.assets)

    def sensor(self, defs):
        [sensor] = (s for s in defs.sensors if not s.name.endswith("_automation"))
        return sensor

    def tick(self):
        defs = self.definitions()
        sensor = self.sensor(defs)
        with dg.build_sensor_context(self.instance, self.cursor, definitions=defs) as context:
            data = sensor.evaluate_tick(context)
        self.cursor, self.said = data.cursor, data.skip_message
        [request] = data.run_requests or [None]
        return request

    def settle(self):
        assert self.tick() is None
        return self.tick()

    def launch(self, request):
        selection = dg.AssetSelection.assets(*request.asset_selection).without_checks()
        if request.asset_check_keys:
            selection |= dg.AssetSelection.checks(*request.asset_check_keys)
        options = {"tags": request.tags, "partition_key": request.partition_key}
        return materialize(self.definitions(), selection, instance=self.instance, **options)

    def run_until_quiet(self):
        """Whether each run that it has asked for has succeeded."""
        outcomes = []
        while request := self.tick() or self.tick():
            outcomes.append(self.launch(request).success)
            assert len(outcomes) < 10
        return outcomes

    def queue(self, request):
        return self.instance.add_run(dg.DagsterRun("waiting", tags=request.tags))

    @contextmanager
    def kept_waiting(self, request):
        """What changes in the block has settled by the time that the request's run has ended."""
        waiting = self.queue(request)
        yield
        assert self.tick() is None
        self.instance.delete_run(waiting.run_id)
