import os
import subprocess

import pytest
from dagster.components.testing import create_defs_folder_sandbox

from pz_dagster import PzProjectComponent
from support.dagster_runs import materialize, materialized, specs
from support.projects import BIN, READ_ORDERS, REPO, SITE, into, settings


def test_defs_yaml_takes_what_load_definitions_does(make):
    project = make(
        settings(sensors=[{"name": "watch"}]),
        a=into("t", READ_ORDERS + " limit {{ var('n', 9) }}"),
        b="select 1",
    )
    attributes = {
        "project_dir": str(project.root),
        "vars": {"n": 1},
        "exclude": "b",
        "key_prefix": "shop",
        "preview_rows": 0,
        "translation": {"group_name": "{{ node.kind | lower }}"},
    }
    contents = {"type": "pz_dagster.PzProjectComponent", "attributes": attributes}
    with create_defs_folder_sandbox() as sandbox:
        path = sandbox.scaffold_component(PzProjectComponent, defs_yaml_contents=contents)
        with sandbox.load_component_and_build_defs(path) as (_, defs):
            groups = {name: spec.group_name for name, spec in specs(defs).items()}
            found = materialized(materialize(defs))
    assert groups == {
        "shop/raw/orders": "sourceload",
        "shop/a": "pipeline",
        "shop/lake/t": "sinkwrite",
    }
    assert (found["shop/a"]["dagster/row_count"], "preview" in found["shop/a"]) == (1, False)
    assert len(defs.sensors) == 1


@pytest.mark.server
def test_dg_scaffolds_and_lists_it(make, tmp_path):
    make(a=into("t", READ_ORDERS))
    (tmp_path / "app/defs").mkdir(parents=True)
    for package in ("app", "app/defs"):
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "app/definitions.py").write_text(
        "import pathlib, dagster\n"
        "defs = dagster.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)\n"
    )
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "app"\n[tool.dg]\ndirectory_type = "project"\n'
        '[tool.dg.project]\nroot_module = "app"\n[tool.dg.cli.telemetry]\nenabled = false\n'
    )

    def dg(*arguments):
        env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(REPO), str(SITE)])}
        done = subprocess.run(
            [BIN / "dg", *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    dg("scaffold", "defs", "pz_dagster.PzProjectComponent", "shop", "--project-dir", "project")
    assert "project_dir: ../../../project" in (tmp_path / "app/defs/shop/defs.yaml").read_text()
    assert '"lake/t"' in dg("list", "defs", "--json")
