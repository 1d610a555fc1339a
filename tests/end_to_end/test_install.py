"""The package, installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.dagster_runs import dagster_home, dev_server
from support.projects import BIN, REPO

pytestmark = pytest.mark.server


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(source):
    call(sys.executable, "-m", "build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


def from_git(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        call(*git, *command)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_a_new_project_runs_and_loads_in_dagster(tmp_path, package):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in ("pz_core", "pz_dagster"):
        shutil.copytree(REPO / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPO / name, source)
    python = venv / "bin/python"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package(source))
    shutil.rmtree(source)
    # The dependencies are borrowed, to save minutes. A plain path skips the editable install.
    [site] = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert call(python, "-c", "import pz_core; print(pz_core.__file__)", cwd=venv).startswith(
        str(venv)
    )

    call(venv / "bin/pz", "init", "demo", cwd=tmp_path)
    assert "0 failed" in call(venv / "bin/pz", "run", "--all", cwd=tmp_path / "demo")

    def dagster_dev(port):
        return [python, BIN / "dagster", "dev", "--host", "127.0.0.1", "--port", port]

    home = dagster_home(tmp_path / "home")
    with dev_server(dagster_dev, tmp_path / "demo", tmp_path / "log", home) as server:
        assert server.assets() == {
            "raw/orders",
            "orders",
            "customer_totals",
            "lake/customer_totals",
        }
