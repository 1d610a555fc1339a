"""`pz test`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from textwrap import indent
from typing import Any

import click

from pz_core import operations
from pz_core.cli.differences import difference_cells
from pz_core.cli.options import fresh, log_format, partition, with_graph, with_selection
from pz_core.cli.output import (
    EXIT_NODE_FAILED,
    printable,
    show_json,
    styled_problem,
    table,
    wants_json,
)
from pz_core.cli.runs import fail_fast, follow, full_refresh
from pz_core.errors import bad_argument
from pz_core.graph import Graph, checks_of
from pz_core.operations import RunRequest, UnitTestFinished

_LABELS = {"removed": "missing", "added": "extra", "changed": "changed"}


@click.command()
@with_graph
@with_selection
@click.option("--unit", is_flag=True, help="Only the unit tests, which need no connection.")
@fail_fast
@full_refresh
@fresh
@partition
@log_format
def test(graph: Graph, selected: set[str], bare: bool, unit: bool, **options: Any) -> None:
    """Run unit tests, and then checks with what they need. Writes no sink."""
    request = RunRequest(is_trial=True, **options)
    if unit and request.partition:
        raise bad_argument("a unit test has a window of its own", "leave out --partition")
    is_everything = len(selected) == len(graph.nodes)
    counts: Counter[str] = Counter()
    for result in operations.run_unit_tests(graph, None if is_everything else selected):
        _show(result)
        counts[result.status] += 1
        if result.status == "failed" and request.fail_fast:
            break
    if (counts or unit) and not wants_json():
        click.echo(f"unit tests: {counts['success']} passed, {counts['failed']} failed")
    if not unit and not (counts["failed"] and request.fail_fast):
        follow(operations.prepare_run(graph, checks_of(graph, selected), request))
    if counts["failed"]:
        raise click.exceptions.Exit(EXIT_NODE_FAILED)


def _show(result: UnitTestFinished) -> None:
    if wants_json():
        show_json("unit_test_finished", asdict(result))
        return
    label = click.style("ok", fg="green")
    if result.status == "failed":
        label = click.style("FAIL", fg="red", bold=True)
    cost = click.style(f"{result.duration_ms}ms", dim=True)
    headline = f"{label} {result.pipeline}: {printable(result.name)} {cost}"
    click.echo("\n".join([headline, *(indent(text, "  ") for text in _details(result))]))


def _details(result: UnitTestFinished) -> Iterator[str]:
    yield from (f"note: {printable(notice)}" for notice in result.notices)
    yield from (styled_problem(warning, "warning", "yellow") for warning in result.warnings)
    for failure in result.failures:
        yield styled_problem(failure.problem, "error", "red")
        if failure.rows:
            rows = [
                [_LABELS[row.kind], str(row.line or ""), *difference_cells(row, "{}, but got {}")]
                for row in failure.rows
            ]
            yield from (f"  {line}" for line in table([["", "line", *failure.columns], *rows]))
