"""docs/reference/review.md, followed from top to bottom."""

import os
import re
import shlex
import subprocess

import yaml
from click.testing import CliRunner

from pz_core.cli import main
from support.git import GIT_SETTINGS
from support.projects import REPO, Project

PAGE = (REPO / "docs/reference/review.md").read_text()


def steady(output):
    """Without durations and the commit's id."""
    return re.sub(r"\b\d+ms\b|\([0-9a-f]{7}\)", "", output).strip()


def follow(command):
    """`pz` runs in this process, which saves its start."""
    program, *arguments = shlex.split(command)
    if program == "cd":
        return os.chdir(*arguments)
    if program == "pz":
        return CliRunner().invoke(main, arguments, catch_exceptions=False)
    return subprocess.run([program, *arguments], check=True, env=os.environ | GIT_SETTINGS)


def test_each_step_prints_what_the_page_shows_and_the_workflow_reports_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.S):
        if language == "sh":
            for command in re.split(r" && |\n", block.strip()):
                follow(command)
        elif language == "console":
            for step in block.split("$ ")[1:]:
                command, _, output = step.partition("\n")
                assert steady(follow(command).output) == steady(output)
                shown.append(command)
        elif named := re.match(r"(?:--|#) (pipelines/\S+)\n", block):
            Project(tmp_path / "shop").write({named[1]: block[named.end() :]})
        else:
            workflow = yaml.safe_load(block)
    assert shown[-1] == "pz diff --against main"

    follow("git commit -qam change")
    steps = [step.get("run", "") for step in workflow["jobs"]["review"]["steps"]]
    results = [follow(step.partition(" >> ")[0]) for step in steps if step.startswith("pz ")]
    assert [result.exit_code for result in results] == [0, 0, 1]
    assert "| changed | ` 3 ` | ` Harbour Cafe ` | ` 19.90 ` → ` 4.90 ` |" in results[-1].stdout
