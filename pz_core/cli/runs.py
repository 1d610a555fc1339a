"""Commands that run nodes."""

from pathlib import Path
from typing import Any

import click

from pz_core import operations
from pz_core.cli.completion import complete_node
from pz_core.cli.options import (
    fresh,
    log_format,
    partition,
    project_dir,
    target,
    with_graph,
    with_selection,
)
from pz_core.cli.output import (
    EXIT_NODE_FAILED,
    printable,
    sample_table,
    show_errors,
    show_warnings,
    wants_json,
)
from pz_core.cli.progress import reporter
from pz_core.engine.events import RunFinished
from pz_core.errors import counted
from pz_core.graph import Graph, require_one_flow
from pz_core.operations import Run, RunRequest
from pz_core.signals import EXIT_INTERRUPTED, cancelling

fail_fast = click.option("--fail-fast", is_flag=True, help="Stop everything at the first failure.")
full_refresh = click.option("--full-refresh", is_flag=True, help="Ignore the stored positions.")


@click.command()
@with_graph
@with_selection
@fail_fast
@full_refresh
@fresh
@partition
@click.option("--until-caught-up", is_flag=True, help="Repeat while a max_window leaves rows.")
@click.option("--max-runs", type=click.IntRange(min=1), default=100, help="For --until-caught-up.")
@log_format
def run(
    graph: Graph,
    selected: set[str],
    bare: bool,
    until_caught_up: bool,
    max_runs: int,
    **options: Any,
) -> None:
    """Run a selection.

    Named nodes bring their ancestors and descendants.
    """
    if bare:
        require_one_flow(graph)
    request = RunRequest(**options)
    if until_caught_up:
        warnings = operations.run_until_caught_up(
            graph, selected, request, max_runs=max_runs, follow=follow
        )
        show_warnings(warnings)
    else:
        follow(operations.prepare_run(graph, selected, request))


@click.command()
@project_dir
@target
@fail_fast
@fresh
@log_format
def retry(project_dir: Path, target: str | None, fail_fast: bool, fresh: bool) -> None:
    """Run what failed or was skipped in the last run."""
    prepared = operations.prepare_retry(project_dir, target, fail_fast=fail_fast, fresh=fresh)
    if prepared.run:
        follow(prepared.run)
    else:
        click.echo(
            f"nothing to retry: the last run, {prepared.last_run_id}, "
            "left nothing undone that the project still has",
            err=wants_json(),
        )
    show_warnings(prepared.warnings)


@click.command()
@with_graph
@click.argument("node", shell_complete=complete_node)
@click.option("--limit", "-n", type=click.IntRange(min=1), default=10, help="How many rows.")
@fresh
@partition
def preview(graph: Graph, node: str, limit: int, partition: str | None, fresh: bool) -> None:
    """Print a node's first rows. Writes no sink and no state."""
    shown, started = operations.prepare_preview(graph, node, limit, partition, fresh=fresh)
    with cancelling(started.cancel):
        *_, finished = started
    assert isinstance(finished, RunFinished)
    if finished.status == "cancelled":
        raise click.exceptions.Exit(EXIT_INTERRUPTED)
    results = {node.name: node for node in finished.nodes}
    show_warnings(warning for result in results.values() for warning in result.warnings)
    for stored in (each for each in results.values() if each.reused):
        for notice in stored.notices:
            click.echo(f"note: {stored.name}: {printable(notice)}", err=True)
    result = results[shown]
    if result.rows is None:
        show_errors([each.error for each in results.values() if each.error])
        raise click.exceptions.Exit(EXIT_NODE_FAILED)
    count = 0
    if result.sample:
        click.echo("\n".join(sample_table(result.sample)))
        count = len(result.sample.rows)
    click.echo(f"{count} of {counted(result.rows, 'row', grouped=False)}", err=True)


def follow(started: Run) -> RunFinished:
    """Show a run to its end, and exit unless it succeeded."""
    with cancelling(started.cancel), reporter(started) as report:
        for event in started:
            report(event)
    assert isinstance(event, RunFinished)
    if event.status != "success":
        code = EXIT_INTERRUPTED if event.status == "cancelled" else EXIT_NODE_FAILED
        raise click.exceptions.Exit(code)
    return event
