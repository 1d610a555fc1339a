"""`pz state`."""

from datetime import datetime

import click

from pz_core import operations
from pz_core.cli.completion import complete_sink, complete_source
from pz_core.cli.options import with_graph
from pz_core.cli.output import printable, show_table
from pz_core.cli.progress import waiting_line
from pz_core.errors import counted
from pz_core.graph import Graph
from pz_core.operations import ChosenPositions, Position

one_sink = click.option(
    "--sink",
    shell_complete=complete_sink,
    help="Only this sink, and not each that reads the source.",
)


@click.group()
def state() -> None:
    """Show and repair the positions of incremental sinks."""


@state.command()
@with_graph
@click.argument("source", shell_complete=complete_source, required=False)
@one_sink
@click.option("--history", is_flag=True, help="Every change, oldest first.")
def show(graph: Graph, source: str | None, sink: str | None, history: bool) -> None:
    """List positions."""
    with operations.inspect_positions(graph, source, sink) as positions:
        if not positions.pairs:
            click.echo("no source is incremental")
        elif history:
            _show_history(positions)
        else:
            _show(positions)
            for pair, address, position in positions.elsewhere():
                click.echo(printable(f"{pair.sink} keeps {_described(position)} for {address}"))
        for intent in positions.open_intents():
            click.echo(f"{intent.slot}: run {intent.run_id} is writing it, or was interrupted")


@state.command("set", context_settings={"ignore_unknown_options": True})
@with_graph
@click.argument("source", shell_complete=complete_source)
@click.argument("value")
@one_sink
def set_(graph: Graph, source: str, value: str, sink: str | None) -> None:
    """Make the next run load what is above VALUE."""
    with operations.repair_positions(graph, source, sink, _say_waiting) as positions:
        positions.set_to(value)
        _show(positions)


@state.command()
@with_graph
@click.argument("source", shell_complete=complete_source)
@one_sink
def clear(graph: Graph, source: str, sink: str | None) -> None:
    """Make the next run load the source from its start."""
    with operations.repair_positions(graph, source, sink, _say_waiting) as positions:
        positions.clear()
        _show(positions)


@state.command()
@with_graph
@click.argument("source", shell_complete=complete_source)
@one_sink
def rollback(graph: Graph, source: str, sink: str | None) -> None:
    """Undo the last change of a position. Rows that were written stay."""
    with operations.repair_positions(graph, source, sink, _say_waiting, undoes=True) as positions:
        for unchanged in positions.roll_back():
            click.echo(f"{unchanged.sink} has no change to undo at its present address")
        _show(positions)


@state.command()
@with_graph
def migrate(graph: Graph) -> None:
    """Copy the local state to the Postgres backend that project.yml names."""
    moved = operations.move_state_to_postgres(graph, _say_waiting)
    click.echo(f"moved {counted(moved, 'position', grouped=False)}")


def _show(positions: ChosenPositions) -> None:
    rows = [("source", "sink", "position")]
    for pair, position in positions.current().items():
        rows.append((pair.source, pair.sink, _described(position)))
    show_table(rows)


def _show_history(positions: ChosenPositions) -> None:
    rows = [("source", "sink", "changed", "position", "by")]
    for change in positions.history():
        changed_at = f"{datetime.fromisoformat(change.changed_at):%Y-%m-%dT%H:%M:%SZ}"
        cause = f"{change.cause}, undone" if change.undone else change.cause
        rows.append((change.source, change.sink, changed_at, _described(change.position), cause))
    show_table(rows)


def _described(position: Position | None) -> str:
    return f"{position.cursor} = {position.value}" if position else "none"


def _say_waiting(sink: str) -> None:
    click.echo(waiting_line(sink), err=True)
