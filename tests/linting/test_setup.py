"""The config that `pz init` writes, and the ways in which sqlfluff is started."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import BIN, REPO, Project, copy_example

NOT_PIPELINES = [
    "macros/m.sql",
    ".pz/x.sql",
    "x.sql",
    "pipelines/configs/x.sql",
    "pipelines/.x.sql",
]


def init(folder, *options):
    return CliRunner().invoke(main, ["init", str(folder), *options], catch_exceptions=False)


def codes_by_file(report):
    return {
        file["filepath"]: [violation["code"] for violation in file["violations"]]
        for file in json.loads(report)
    }


def test_a_new_project_passes_and_only_its_pipelines_are_linted(tmp_path, sqlfluff):
    init(tmp_path)
    Project(tmp_path).write(dict.fromkeys(NOT_PIPELINES, "select  1"))
    result = sqlfluff(tmp_path, "lint", ".", "--format", "json")
    assert codes_by_file(result.output) == {
        "pipelines/customer_totals.sql": [],
        "pipelines/orders.sql": [],
    }


@pytest.mark.server
def test_all_templates_and_the_example_pass_from_above_in_two_processes(tmp_path):
    for template in ("starter", "daily", "postgres"):
        init(tmp_path / template, "--template", template)
    copy_example(tmp_path / "example").write(broken="SELECT {{ nope }}")
    command = [BIN / "sqlfluff", "lint", ".", "--processes", "2", "--format", "json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    pipelines = tmp_path.glob("*/pipelines/**/*.sql")
    expected = {str(file.relative_to(tmp_path)): [] for file in pipelines}
    assert codes_by_file(done.stdout) == expected | {"example/pipelines/broken.sql": ["TMP"]}
    assert "WARNING" not in done.stderr


def test_the_example_has_the_config_of_a_new_project(tmp_path):
    init(tmp_path)
    assert (tmp_path / ".sqlfluff").read_text() == (REPO / "example_project/.sqlfluff").read_text()


def test_an_editor_above_the_project_gets_its_buffer_fixed(linted, sqlfluff):
    buffer = "SELECT  {{ dict(a: 1).a }} AS n FROM {{ ref('b') }}\n"
    arguments = ["fix", "-", "--stdin-filename", "project/pipelines/unsaved.sql"]
    result = sqlfluff(linted.write(b="SELECT 1").root.parent, *arguments, stdin=buffer)
    assert (result.exit_code, result.output) == (0, buffer.replace("  ", " "))


def test_a_broken_file_does_not_stop_the_others(linted, sqlfluff):
    linted.write(a="SELECT {{", b="SELECT  1 AS n\n", c="SELECT FROM WHERE (\n")
    result = sqlfluff(linted.root, "lint", ".", "--format", "json")
    assert list(codes_by_file(result.output).values()) == [["TMP"], ["LT01"], ["PRS"]]


@pytest.mark.parametrize("command", ["lint", "fix"])
def test_another_file_is_skipped_even_if_no_pattern_ignores_it(linted, sqlfluff, command):
    macro = "{% macro m() %}select  1{% endmacro %}"
    linted.write({"macros/m.sql": macro})
    result = sqlfluff(linted.root, command, "macros/m.sql", "--disregard-sqlfluffignores")
    assert (result.exit_code, linted.text("macros/m.sql")) == (0, macro)
    assert "not a pipeline" in result.output


def test_plain_jinja_beside_a_project_is_left_to_sqlfluff(linted, sqlfluff):
    config = "[sqlfluff]\ndialect = ansi\n[sqlfluff:templater:jinja:context]\nname = x\n"
    (linted.root.parent / ".sqlfluff").write_text(config)
    (linted.root.parent / "other.sql").write_text("SELECT {{name}} FROM t\n")
    linted.write(a="SELECT {{dict(a: 1).a}} AS n\n")
    result = sqlfluff(linted.root.parent, "lint", ".", "--format", "json")
    assert codes_by_file(result.output) == {"other.sql": ["JJ01"], "project/pipelines/a.sql": []}


@pytest.mark.parametrize(
    ("file", "text"),
    [(".sqlfluff", "# Mine.\n"), ("pyproject.toml", "[tool.sqlfluff.core]\ndialect = 'ansi'\n")],
)
def test_init_keeps_a_config_that_is_there(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    result = init(tmp_path)
    assert result.exit_code == 0
    assert f"kept {tmp_path / file}" in result.output
    assert (tmp_path / file).read_text() == text
    assert (tmp_path / ".sqlfluff").exists() == (file == ".sqlfluff")


@pytest.mark.server
def test_pz_does_not_import_sqlfluff(tmp_path):
    code = (
        "import sys; from pz_core.cli import main\n"
        "main(['init', '.'], standalone_mode=False); main(['validate'], standalone_mode=False)\n"
        "print('sqlfluff' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.endswith("False\n")
