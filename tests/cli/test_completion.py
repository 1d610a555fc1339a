"""What a shell offers at the Tab key."""

import os
import subprocess

import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import BIN, READ_ORDERS, into, ref, settings, sidecar


@pytest.fixture
def project(make):
    files = settings(targets={"dev": {}, "prod": {}})
    files |= sidecar("orders", checks=[{"not_null": ["id"]}])
    return make(files, orders=READ_ORDERS, order_totals=into("totals", ref("orders")))


def offered(line):
    """For a line that ends where the cursor is."""
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    result = CliRunner().invoke(main, prog_name="pz", env={"_PZ_COMPLETE": "bash_complete"} | words)
    assert (result.exit_code, result.stderr) == (0, "")
    return [offer.removeprefix("plain,") for offer in result.stdout.splitlines() if offer]


OFFERS = {
    "pz pr": ["preview"],
    "pz state r": ["rollback"],
    "pz run --fr": ["--fresh"],
    "pz run ord": ["order_totals", "orders"],
    "pz run orders la": ["lake.totals"],
    "pz preview src": ["src_raw__orders"],
    "pz test --select check": ["check_orders_not_null_id"],
    "pz ls -s +order_": ["+order_totals"],
    "pz plan --exclude tag:daily,2+order_": ["tag:daily,2+order_totals"],
    "pz run --target ": ["default", "dev", "prod"],
    "pz state clear ": ["raw.orders"],
    "pz state show --sink ": ["lake.totals"],
    "pz schema accept r": ["raw.orders"],
    "pz cdc drop r": ["raw.orders"],
    "pz run nothing": [],
}


@pytest.mark.parametrize(("line", "offers"), OFFERS.items())
def test_each_argument_has_its_offers(project, monkeypatch, line, offers):
    monkeypatch.chdir(project.root)
    assert offered(line) == offers
    assert not (project.root / ".pz").exists()


def test_the_flags_on_the_line_choose_the_project(project, monkeypatch):
    monkeypatch.chdir(project.root.parent)
    monkeypatch.setenv("HOME", str(project.root.parent))
    assert offered("pz run la") == offered("pz run --target ") == []
    assert offered("pz run --project project la") == ["lake.totals"]
    assert offered("pz run --project ~/project la") == ["lake.totals"]


def test_a_broken_project_still_offers_its_pipelines(project, monkeypatch):
    monkeypatch.chdir(project.write(order_lines=ref("misspelt")).root)
    assert offered("pz run ord") == ["order_lines", "order_totals", "orders"]


def test_a_name_that_the_shell_would_act_on_is_not_offered(project, monkeypatch):
    monkeypatch.chdir(project.write({"pipelines/order$(date).sql": "select 1"}).root)
    assert offered("pz run ord") == ["order_totals", "orders"]


def test_bash_completes_with_the_printed_script(project):
    script = """
        eval "$(pz completion bash)"
        COMP_WORDS=(pz run ord) COMP_CWORD=2
        _pz_completion pz
        echo "${COMPREPLY[@]}"
    """
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    shell = subprocess.run(
        ["bash", "-c", script], cwd=project.root, env=environment, capture_output=True, check=True
    )
    assert (shell.stdout, shell.stderr) == (b"order_totals orders\n", b"")
