"""`pz cdc`."""

import click

from pz_core import operations
from pz_core.cli.completion import complete_source
from pz_core.cli.options import log_format, with_graph
from pz_core.cli.output import EXIT_NODE_FAILED, show_json, show_table, wants_json
from pz_core.errors import megabytes
from pz_core.graph import Graph
from pz_core.operations import SlotLine


@click.group()
def cdc() -> None:
    """Show and drop the replication slots of change capture."""


@cdc.command()
@log_format
@with_graph
def status(graph: Graph) -> None:
    """List each slot, with the WAL that it holds. Exits 1 if one is unhealthy."""
    lines = operations.slot_lines(graph)
    if wants_json():
        for line in lines:
            show_json("cdc_status", _fields(line))
    elif lines:
        show_table(
            [("source", "slot", "position", "mirror", "WAL held", "health"), *map(_row, lines)]
        )
    else:
        click.echo("no source is captured")
    if any(line.status.fault for line in lines):
        click.get_current_context().exit(EXIT_NODE_FAILED)


@cdc.command()
@log_format
@with_graph
@click.argument("source", metavar="CONNECTION.ENTITY", shell_complete=complete_source)
def drop(graph: Graph, source: str) -> None:
    """Drop a source's slot and its mirror. If it is still captured, its next run loads in full."""
    slot, was_there = operations.drop_slot(graph, source)
    if wants_json():
        show_json("cdc_dropped", {"source": source, "slot": slot, "existed": was_there})
    else:
        click.echo(f"dropped the slot {slot}" if was_there else f"there is no slot {slot}")


def _health(line: SlotLine) -> str:
    if line.source is None:
        return "not read by this target; if nothing else reads it, drop it"
    return line.status.fault or ("ok" if line.status.stored else "not loaded yet")


def _row(line: SlotLine) -> list[str]:
    found = line.status
    texts = [line.source, found.slot, found.confirmed, found.stored]
    return [*(text or "-" for text in texts), megabytes(found.retained_bytes), _health(line)]


def _fields(line: SlotLine) -> dict[str, object]:
    return {
        "source": line.source,
        "slot": line.status.slot,
        "position": line.status.confirmed,
        "stored": line.status.stored,
        "retained_bytes": line.status.retained_bytes,
        "healthy": line.status.fault is None,
        "health": _health(line),
    }
