"""Shows a run's events: live on a terminal, as plain lines in a pipe, or as JSON."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from textwrap import indent

import click
from pydantic.alias_generators import to_snake

from pz_core.cli.output import (
    printable,
    sample_table,
    show_json,
    styled_problem,
    wants_json,
)
from pz_core.engine.events import (
    Event,
    NodeFinished,
    NodeWaiting,
    RunFinished,
)
from pz_core.errors import counted, listed, megabytes
from pz_core.operations import Run

Reporter = Callable[[Event], None]


@contextmanager
def reporter(run: Run) -> Iterator[Reporter]:
    if wants_json():
        yield _report_json
    elif sys.stdout.isatty():
        with _live_reporter(run) as report:
            yield report
    else:
        yield _report_plain


def _report_json(event: Event) -> None:
    fields = asdict(event)
    if isinstance(event, RunFinished):
        fields["nodes"] = Counter(node.status for node in event.nodes)
    show_json(to_snake(type(event).__name__), fields)


def _report_plain(event: Event) -> None:
    if text := _describe(event):
        click.echo(text)


@contextmanager
def _live_reporter(run: Run) -> Iterator[Reporter]:
    # Imported here, since rich takes longer than a small run does.
    from pz_core.cli.live import LiveView

    with LiveView(run.watch()) as view:

        def report(event: Event) -> None:
            view.note(event)
            if text := _describe(event):
                view.print_above(text)

        yield report


def _describe(event: Event) -> str | None:
    if isinstance(event, NodeFinished):
        return "\n".join([_headline(event), *(indent(text, "  ") for text in _details(event))])
    if isinstance(event, NodeWaiting):
        return waiting_line(event.name)
    if isinstance(event, RunFinished):
        counts = Counter(node.status for node in event.nodes)
        summary = (
            f"run {event.run_id}: {counts['success']} succeeded, {counts['failed']} failed, "
            f"{counts['skipped']} skipped"
        )
        if reused := sum(node.reused for node in event.nodes):
            summary += f" ({reused} reused)"
        if event.status == "cancelled":
            summary += " (cancelled)"
        warnings = [styled_problem(each, "warning", "yellow") for each in event.warnings]
        return "\n".join([*warnings, summary])
    return None


def waiting_line(sink: str) -> str:
    return f"{click.style('wait', fg='yellow')} {sink} (another run is writing it)"


def _headline(node: NodeFinished) -> str:
    if node.status == "skipped":
        reason = f"held back by {node.held_by}" if node.held_by else "the run was stopped"
        return f"{click.style('skip', fg='yellow')} {node.name} ({reason})"
    if node.status == "failed":
        label = click.style("FAIL", fg="red", bold=True)
    elif node.kind == "Check" and node.rows:
        label = click.style("warn", fg="yellow")
    else:
        label = click.style("ok", fg="green")
    rows = "" if node.rows is None else f" {counted(node.rows, 'row', grouped=False)}"
    cost = "reused" if node.reused else f"{node.duration_ms}ms"
    return f"{label} {node.name}{rows} {click.style(cost, dim=True)}"


def _details(node: NodeFinished) -> Iterator[str]:
    if node.changes:
        yield click.style(str(node.changes), dim=True)
    if node.cdc:
        held = megabytes(node.cdc.retained_bytes)
        yield click.style(f"the slot {node.cdc.slot} holds {held} of WAL", dim=True)
    yield from (click.style(printable(each), dim=True) for each in node.ranges)
    yield from (f"note: {printable(notice)}" for notice in node.notices)
    if node.behind:
        yield "note: another run may have more rows to write"
    yield from (styled_problem(warning, "warning", "yellow") for warning in node.warnings)
    failed = [each.window.name for each in node.windows if each.window and each.error]
    if failed and len(node.windows) > 1:
        yield f"failed in {len(failed)} of {len(node.windows)} windows: {listed(failed)}"
    if node.error:
        yield styled_problem(node.error, "error", "red")
    if node.sample:
        yield from (f"  {line}" for line in sample_table(node.sample))
