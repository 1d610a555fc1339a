"""The manual's pages, the project files that they show, and a reader who follows them."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

from click.testing import CliRunner

from pz_core.cli import main
from support.git import GIT_SETTINGS
from support.projects import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]

# A fenced block: the last line of prose above it, its language and its text.
BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)(?=```)", re.S)
VARYING = re.compile(
    r"""
    \b\d+ms\b | \b\d+\.\ds\b                    # a duration
    | \d{8}T\d{6}Z-[0-9a-f]{8}                  # a run's id
    | \([0-9a-f]{7}\)                           # a commit's id
    | [\d-]{10}\ \d\d:\d\d\ UTC,\ \d+\ \w+\ ago  # when a source was read
    """,
    re.X,
)


def files_in(page):
    """Each block that opens with a comment which names its path, as (path, text)."""
    return re.findall(
        r"```(?:sql|yaml)\n(?:--|#) ([\w/]+\.(?:sql|yml))\n(.*?)```", page.read_text(), re.S
    )


def block_with(text, words):
    """The one fenced block that has these words."""
    [found] = (body for _, _, body in BLOCK.findall(text) if words in body)
    return found


def follow(text):
    """Do what a tutorial says, from top to bottom, starting in the current folder.

    Each block that names a file is written. Each command of a `console` block is run, and must
    print what the page shows. `sh` blocks, which install or serve something, are left out.
    """
    start, commands = str(Path.cwd()), 0
    for lead, language, body in BLOCK.findall(text):
        if language == "console":
            for command, shown in commands_in(body):
                printed = execute(command).replace(start, "/path/to")
                assert steady(command, printed) == steady(command, shown), f"$ {command}\n{printed}"
                commands += 1
        elif path := file_named_by(lead, language, body):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(body)
    assert commands, "the page has no command to run"


def file_named_by(lead, language, body):
    """A block's opening comment names its file. CSV and JSON have none, so the line above does."""
    if language in ("csv", "json"):
        named = re.search(r"`([\w/.-]+)`:$", lead)
    else:
        named = re.match(r"(?:--|#) ([\w/.-]*\.\w+)\n", body)
    return Path(named[1]) if named else None


def commands_in(console):
    """Each command of a block, with the output that is shown below it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, re.M)


def execute(command):
    """What the command prints. `pz` runs in this process, which saves its start."""
    program, *arguments = shlex.split(command)
    if program == "cd":
        os.chdir(*arguments)
        return ""
    if program == "pz":
        time.sleep(0.03)  # pz reads a file again if it last read it within 20 ms of a change.
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output
    return subprocess.check_output(["sh", "-c", command], env=os.environ | GIT_SETTINGS, text=True)


def steady(command, output):
    """The output's lines, without what differs from one run to the next."""
    lines = [line.rstrip() for line in VARYING.sub("~", output).strip().splitlines()]
    if command.startswith(("pz run", "pz retry", "pz test")):
        return sorted(lines)  # Nodes that run side by side finish in any order.
    return lines
