"""`pz state`."""

from contextlib import closing

import click

from pz_core.cli.options import with_graph
from pz_core.cli.output import counted, table
from pz_core.cli.progress import waiting_line
from pz_core.engine.positions import Pair, current_positions, matching, position_at, repairing
from pz_core.graph import Graph
from pz_core.state.moving import move_to_postgres
from pz_core.state.opening import open_state
from pz_core.state.records import Position
from pz_core.state.store import State

one_sink = click.option("--sink", help="Only this sink, and not each that reads the source.")


@click.group()
def state() -> None:
    """Show and repair the positions of incremental sinks."""


@state.command()
@with_graph
@click.argument("source", required=False)
@one_sink
@click.option("--history", is_flag=True, help="Every change, oldest first.")
def show(graph: Graph, source: str | None, sink: str | None, history: bool) -> None:
    """List positions."""
    with closing(open_state(graph.project)) as stored:
        pairs = matching(graph, stored, source, sink)
        if not pairs:
            click.echo("no source is incremental")
        elif history:
            _show_history(stored, pairs)
        else:
            _show(graph, stored, pairs)
        for intent in stored.open_intents():
            click.echo(f"{intent.slot}: run {intent.run_id} is writing it, or was interrupted")


@state.command("set", context_settings={"ignore_unknown_options": True})
@with_graph
@click.argument("source")
@click.argument("value")
@one_sink
def set_(graph: Graph, source: str, value: str, sink: str | None) -> None:
    """Make the next run load what is above VALUE."""
    with repairing(graph, source, sink, _say_waiting) as (stored, pairs):
        stored.set_positions({pair: position_at(graph, pair[1], value) for pair in pairs}, "set")
        _show(graph, stored, pairs)


@state.command()
@with_graph
@click.argument("source")
@one_sink
def clear(graph: Graph, source: str, sink: str | None) -> None:
    """Make the next run load the source from its start."""
    with repairing(graph, source, sink, _say_waiting) as (stored, pairs):
        stored.set_positions(dict.fromkeys(pairs), "clear")
        _show(graph, stored, pairs)


@state.command()
@with_graph
@click.argument("source")
@one_sink
def rollback(graph: Graph, source: str, sink: str | None) -> None:
    """Undo the last change of a position. Rows that were written stay."""
    with repairing(graph, source, sink, _say_waiting) as (stored, pairs):
        for pair in pairs:
            if not stored.roll_back(*pair):
                click.echo(f"{pair[0]} has no change to undo")
        _show(graph, stored, pairs)


@state.command()
@with_graph
def migrate(graph: Graph) -> None:
    """Copy the local state to the Postgres backend that project.yml names."""
    click.echo(f"moved {counted(move_to_postgres(graph, _say_waiting), 'position')}")


def _show(graph: Graph, stored: State, pairs: list[Pair]) -> None:
    positions = current_positions(graph, stored)
    rows = [(source, sink, _described(positions.get((sink, source)))) for sink, source in pairs]
    click.echo("\n".join(table([("source", "sink", "position"), *rows])))


def _show_history(stored: State, pairs: list[Pair]) -> None:
    rows = [
        (
            c.source,
            c.sink,
            c.changed_at[:19] + "Z",
            _described(c.position),
            c.cause + ", undone" * c.undone,
        )
        for c in stored.history()
        if (c.sink, c.source) in pairs
    ]
    click.echo("\n".join(table([("source", "sink", "changed", "position", "by"), *rows])))


def _described(position: Position | None) -> str:
    return f"{position.cursor} = {position.value}" if position else "none"


def _say_waiting(sink: str) -> None:
    click.echo(waiting_line(sink), err=True)
