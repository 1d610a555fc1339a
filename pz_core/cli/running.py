"""Commands that run nodes."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pz_core.cli.options import log_format, with_graph, with_selection
from pz_core.cli.output import (
    EXIT_INTERRUPTED,
    EXIT_NODE_FAILED,
    counted,
    sample_table,
    show_errors,
    show_warnings,
)
from pz_core.cli.progress import reporter
from pz_core.compiler.graph import Graph
from pz_core.compiler.selection import checks_of, require_one_flow
from pz_core.engine.events import NodeFinished, RunFinished
from pz_core.engine.preview import preview
from pz_core.engine.runner import Run, run

fail_fast = click.option("--fail-fast", is_flag=True, help="Stop everything at the first failure.")


@click.command("run")
@with_graph
@with_selection
@fail_fast
@log_format
def run_(graph: Graph, selected: set[str], bare: bool, fail_fast: bool) -> None:
    """Run the named nodes with their ancestors and descendants, or a selection."""
    if bare:
        require_one_flow(graph)
    _follow(run(graph, selected, fail_fast=fail_fast))


@click.command()
@with_graph
@with_selection
@fail_fast
@log_format
def test(graph: Graph, selected: set[str], bare: bool, fail_fast: bool) -> None:
    """Run checks and what they need, and write no sink."""
    _follow(run(graph, checks_of(graph, selected), fail_fast=fail_fast))


@click.command("preview")
@with_graph
@click.argument("node")
@click.option("--limit", "-n", type=click.IntRange(min=1), default=10, help="How many rows.")
def preview_(graph: Graph, node: str, limit: int) -> None:
    """Print a node's first rows. Writes no sink and no state."""
    shown, started = preview(graph, node, limit)
    with _cancelling_on_signals(started):
        results = {event.name: event for event in started if isinstance(event, NodeFinished)}
    show_warnings(warning for result in results.values() for warning in result.warnings)
    result = results[shown]
    if result.rows is None:
        show_errors([each.error for each in results.values() if each.error])
        raise click.exceptions.Exit(EXIT_NODE_FAILED)
    for line in sample_table(result.sample) if result.sample else ():
        click.echo(line)
    count = len(result.sample.rows) if result.sample else 0
    click.echo(f"{count} of {counted(result.rows, 'row')}", err=True)


def _follow(started: Run) -> RunFinished:
    """Show a run to its end, and exit unless it succeeded."""
    with _cancelling_on_signals(started), reporter() as report:
        for event in started:
            report(event)
    assert isinstance(event, RunFinished)
    if event.status != "success":
        code = EXIT_INTERRUPTED if event.status == "cancelled" else EXIT_NODE_FAILED
        raise click.exceptions.Exit(code)
    return event


@contextmanager
def _cancelling_on_signals(started: Run) -> Iterator[None]:
    def cancel(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second Ctrl-C ends the process at once.
        started.cancel()

    previous = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
