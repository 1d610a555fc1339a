"""A connector from another package: the one that docs/reference/connectors/README.md shows."""

import os
import re
import subprocess
import sys

from support.projects import BIN, REPO


def pz(project, *arguments, path):
    environment = os.environ | {"PYTHONPATH": str(path)}
    return subprocess.run(
        [BIN / "pz", *arguments], cwd=project.root, env=environment, capture_output=True, text=True
    )


def test_an_installed_connector_is_listed_runs_and_can_be_debugged(make, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "pz_counter-1.0.dist-info").mkdir(parents=True)
    [module] = re.findall(
        r"```python\n# pz_counter.py\n(.*?)```",
        (REPO / "docs/reference/connectors/README.md").read_text(),
        re.S,
    )
    (site / "pz_counter.py").write_text(module)
    (site / "pz_counter-1.0.dist-info/METADATA").write_text("Name: pz-counter\nVersion: 1.0\n")
    points = "[pz.connectors]\ncounter = pz_counter:Counter\nbroken = pz_gone:Gone\n"
    points += "bare = pz_core:Connector\n"
    (site / "pz_counter-1.0.dist-info/entry_points.txt").write_text(points)
    project = make(
        {"connections.yml": "n: {connector: counter, start: 5}"},
        a="from {{ source('n', 'few', rows: 2) }}",
    )
    assert pz(project, "preview", "a", path=site).stdout.split() == ["n", "5", "6"]
    # Of another length, or Python could take its cached bytecode for current.
    (site / "pz_counter.py").write_text(module.replace("options.start", "options.beginning"))
    assert "set PZ_DEBUG=1" in pz(project, "run", path=site).stdout
    monkeypatch.setenv("PZ_DEBUG", "1")
    assert re.search(r'pz_counter.py", line \d+, in read', pz(project, "run", path=site).stdout)
    listing = pz(project, "connectors", path=site).stdout
    assert re.search(r"counter +in full +no\n", listing)
    assert re.search("broken .*does not load", listing)
    assert re.search("bare .*has no `abilities`", listing)


def test_a_missing_extra_gives_the_install_command(make, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    problem = make({"connections.yml": "\ndb: {connector: postgres}"}).problem()
    assert (problem.code, problem.line, "[postgres]" in problem.hint) == ("PZ0306", 2, True)
