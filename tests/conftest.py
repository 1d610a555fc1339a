import gc
import os
import signal
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from support.increments import Feed
from support.projects import SITE, Project
from support.reading import Reader
from support.stores import Storing
from support.tables import Tables

pytest_plugins = [
    f"support.servers.{file.stem}"
    for file in sorted(Path(__file__).parent.glob("support/servers/[a-z]*.py"))
]

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", DAGSTER_DISABLE_TELEMETRY="1"
)
# Delta has a thread for each core, and a test of two writes at once keeps one of them waiting.
os.environ["TOKIO_WORKER_THREADS"] = "2"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
for name in ("PZ_WORK_DIR", "DAGSTER_HOME"):
    os.environ.pop(name, None)
# If the launcher ignores SIGTERM, our children would too, and sqlfluff's pool could not end them.
signal.signal(signal.SIGTERM, signal.SIG_DFL)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking whole runs takes minutes.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def make(tmp_path):
    """Builds a project. A keyword is a pipeline's SQL; `files` holds any other file."""

    def build(files=None, /, **pipelines):
        return Project(tmp_path / "project").write(files, **pipelines)

    return build


@pytest.fixture
def storing(tmp_path):
    return Storing(tmp_path / "project")


@pytest.fixture
def instance():
    import dagster  # Most tests do without it.

    with dagster.DagsterInstance.ephemeral() as opened:
        yield opened


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path / "project")


@pytest.fixture
def read(make):
    return Reader(make())


@pytest.fixture
def tables(request, tmp_path):
    """For a test that is marked with `support.tables.on`."""
    return Tables(request.param, request, tmp_path)


@pytest.fixture
def closed_port():
    """It refuses connections, and is held so that no other program can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def pytest_collection_finish():
    # Dagster's modules stay until the exit, so looking among them for garbage is time lost.
    gc.freeze()
    gc.set_threshold(50_000)  # Each run makes many objects, and few of them in cycles.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PZ_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which PZ_TEST_NO_SKIPS forbids: {report.longrepr}"
    return report
