"""The manual's examples run, its links lead somewhere, and it lists every code."""

import re
import runpy

import pytest
from click.testing import CliRunner

from pz_core.cli import main
from pz_core.errors import Code
from support.dagster_runs import materialize
from support.manual import PAGES, files_in
from support.projects import REPO, Project

# These are followed step by step, or need servers or another package, and have tests of their own.
TESTED_ELSEWHERE = (
    "docs/getting-started.md",
    "docs/guides/api.md",
    "docs/guides/deploy.md",
    "docs/guides/dev-and-prod.md",
    "docs/guides/history.md",
    "docs/guides/landing-folder.md",
    "docs/guides/postgres.md",
    "docs/guides/test-and-review.md",
    "docs/reference/deployment.md",
    "docs/reference/review.md",
    "docs/reference/connectors/README.md",
    "docs/reference/connectors/adbc.md",
    "docs/reference/connectors/azure.md",
    "docs/reference/connectors/gcs.md",
    "docs/reference/connectors/iceberg.md",
    "docs/reference/connectors/sftp.md",
)


def path_of(page):
    return page.relative_to(REPO).as_posix()


def scripts_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if path_of(p) not in TESTED_ELSEWHERE and (files_in(p) or scripts_in(p))],
    ids=path_of,
)
def test_a_pages_examples_run_on_the_starter_project(page, tmp_path, monkeypatch):
    CliRunner().invoke(main, ["init", str(tmp_path / "demo")], catch_exceptions=False)
    project = Project(tmp_path / "demo")
    monkeypatch.chdir(project.root)
    for name, text in files_in(page):
        if name == "connections.yml" and "\nlake:" not in text:
            kept = project.text(name)
            text += kept[kept.index("\nlake:" if "\nraw:" in f"\n{text}" else "\nraw:") :]
        project.write({name: text})
    for number, script in enumerate(scripts_in(page)):
        project.write({f"script_{number}.py": script})
        if defs := runpy.run_path(f"script_{number}.py").get("defs"):
            assert materialize(defs).success
    result = project.pz("run", "--all")
    assert result.exit_code == 0, result.output
    if "unit_tests:" in page.read_text():
        assert "1 passed, 0 failed" in project.pz("test", "--unit").stdout


def test_every_error_code_is_listed_and_no_other():
    listed = re.findall(r"^\| (PZ\d{4}) ", (REPO / "docs/reference/errors.md").read_text(), re.M)
    assert listed == sorted(code.value for code in Code)


def test_every_command_is_listed():
    listed = set(re.findall(r"^\| `pz (\w+)", (REPO / "docs/reference/cli.md").read_text(), re.M))
    assert listed == set(main.list_commands(None))


def test_every_link_leads_to_a_page_and_every_page_is_linked():
    linked = {REPO / "README.md"}
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = (page.parent / target).resolve() if target else page
            assert file.is_file(), f"{page.name}: {target}"
            linked.add(file)
            if anchor:
                headings = re.findall("^#+ (.*)", file.read_text(), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"
    assert linked >= set(PAGES)
