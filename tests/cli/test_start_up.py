"""A run loads only what it uses, and what makes loading quick changes no behaviour."""

import pickle
import subprocess
import sys
from dataclasses import dataclass, field, replace

import pytest

from pz_core.frozen import Frozen
from support.projects import READ_ORDERS, into


def test_a_plain_run_imports_no_other_feature(make):
    project = make(copy=into("copy", READ_ORDERS))
    command = [sys.executable, "-X", "importtime", "-m", "pz_core", "run"]
    run = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "pz_core.engine.nodes.sink" in imported
    assert not imported & {
        *("dagster", "httpx", "jinja2", "openpyxl", "pyarrow"),
        *("pz_core.dbt", "pz_core.engine.mirrors", "pz_core.store.results"),
    }


def test_the_quick_exit_keeps_the_code_the_output_and_other_exit_handlers(make):
    project = make(broken="select error('no')")
    script = (
        "import atexit, pz_core.__main__ as pz, pz_core.sql as sql;"
        "sql.open_ahead = lambda count: atexit.register(print, 'a library cleans up', end='');"
        "pz.program()"
    )
    command = [sys.executable, "-c", script, "run"]
    run = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert run.stdout.endswith("1 failed, 0 skipped\na library cleans up")


class Quick(Frozen, kw_only=True):
    name: str
    password: str = field(default="", repr=False)
    line: int = field(default=1, compare=False)


@dataclass(frozen=True, kw_only=True)
class Usual:
    name: str
    password: str = field(default="", repr=False)
    line: int = field(default=1, compare=False)


@pytest.mark.parametrize("kind", [Quick, Usual])
def test_a_frozen_class_compares_and_prints_as_a_dataclass_does(kind):
    one = kind(name="a", password="secret")
    assert repr(one) == f"{kind.__name__}(name='a', line=1)"
    assert {one, replace(one, line=2), pickle.loads(pickle.dumps(one))} == {one}
    assert one not in (replace(one, password=""), ("a", "secret"))
    with pytest.raises(TypeError):
        kind("a")
