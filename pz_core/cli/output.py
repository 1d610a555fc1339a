"""Plain text and JSON for the terminal."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import click

from pz_core.engine.events import Sample, timestamp
from pz_core.errors import Problem
from pz_core.graph import Kind

EXIT_NODE_FAILED = 1
EXIT_INVALID = 2
EXIT_FATAL = 3

NOUNS: dict[Kind, str] = {
    "SourceLoad": "source",
    "Pipeline": "pipeline",
    "Check": "check",
    "SinkWrite": "sink",
}

_JSON = "pz.json"
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def use_json(context: click.Context, chosen: bool) -> None:
    context.meta[_JSON] = chosen


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(_JSON))


def show_json(event: str, fields: dict[str, Any]) -> None:
    click.echo(json.dumps({"event": event, **fields}, default=timestamp))


def show_errors(problems: Sequence[Problem]) -> None:
    _show_problems(problems, "error", "red")
    if len(problems) > 1 and not wants_json():
        click.echo(f"{len(problems)} errors", err=True)


def show_warnings(problems: Iterable[Problem]) -> None:
    _show_problems(problems, "warning", "yellow")


def _show_problems(problems: Iterable[Problem], label: str, colour: str) -> None:
    for problem in problems:
        if wants_json():
            show_json(label, asdict(problem))
        else:
            click.echo(styled_problem(problem, label, colour), err=True)


def styled_problem(problem: Problem, label: str, colour: str) -> str:
    rest = printable(problem.render(label)).removeprefix(label)
    return click.style(label, fg=colour, bold=True) + rest


def printable(text: str) -> str:
    """The text with control characters escaped, so that data cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def show_table(rows: Sequence[Sequence[str]]) -> None:
    for line in table(rows):
        click.echo(line)


def sample_table(sample: Sample) -> list[str]:
    rows = [["NULL" if cell is None else cell for cell in row] for row in sample.rows]
    return table([sample.columns, *rows])
