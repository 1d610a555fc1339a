"""Commands that look at a project and run nothing."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from pz_core import operations
from pz_core.cli.options import fresh, partition, project_dir, target, with_graph, with_selection
from pz_core.cli.output import NOUNS, printable, show_table, show_warnings
from pz_core.errors import Code, Problem, ProjectError, counted
from pz_core.graph import Graph, Node


@click.command()
@with_graph
@click.option("--connect", is_flag=True, help="Also ask servers for columns, and try each write.")
@click.option("--strict", is_flag=True, help="Fail if any node cannot be bound.")
def validate(graph: Graph, connect: bool, strict: bool) -> None:
    """Find mistakes and unknown columns, loading no rows."""
    found = operations.validate_project(graph, connect=connect, strict=strict)
    show_warnings(found.warnings)
    for notice in found.notices:
        click.echo(f"note: {printable(notice)}", err=True)
    unbound = f"{counted(len(found.unbound), 'node', grouped=False)} could not be bound"
    if strict and found.unbound:
        hint = "the warnings above say why; without --strict they are no error"
        raise ProjectError(Problem(code=Code.NOT_CHECKED, message=unbound, hint=hint))
    click.echo(f"{graph.name} is valid: {_node_counts(graph)}\n{unbound}")


@click.command("compile")
@with_graph
def compile_(graph: Graph) -> None:
    """Write the compiled SQL and the manifest."""
    click.echo(f"compiled {_node_counts(graph)} to {operations.write_manifest(graph)}")


@click.command()
@with_graph
@with_selection
def ls(graph: Graph, selected: set[str], bare: bool) -> None:
    """List nodes, parents first."""
    nodes = graph.all(Node, graph.ordered(selected))
    show_table([(node.name, NOUNS[node.kind], str(node.location)) for node in nodes])


@click.command()
@with_graph
@with_selection
@fresh
@partition
def plan(graph: Graph, selected: set[str], bare: bool, **options: Any) -> None:
    """Show what a selection would reuse, read, build and write, and why."""
    lines, warnings = operations.describe_plan(graph, selected, operations.RunRequest(**options))
    show_warnings(warnings)
    rows = []
    for line in lines:
        reasons = f"({'; '.join(line.reasons)})" if line.reasons else ""
        rows.append((line.action, line.node, line.how, reasons))
    show_table(rows)


@click.command()
@project_dir
@target
@click.option("--store", is_flag=True, help="Also empty the store.")
def clean(project_dir: Path, target: str | None, store: bool) -> None:
    """Remove compiled output and finished runs. Outputs and state stay."""
    if store:
        users, kept = operations.clean_store(project_dir, target)
        held = f"; its files stay while {counted(users, 'run')} may be using them" if users else ""
        click.echo(f"emptied the store{held}")
        for source in kept:
            click.echo(f"kept the mirror of {source}, which has rows that its source has lost")
    removed, live = operations.clean_work_folder(project_dir, target)
    summary = f"removed {counted(removed, 'run', grouped=False)}"
    click.echo(f"{summary}; {live} still running" if live else summary)


@click.command()
def connectors() -> None:
    """List the connectors, and what each can do."""
    show_table([("connector", "reads", "writes", ""), *operations.describe_connectors()])


def _node_counts(graph: Graph) -> str:
    counts = Counter(node.kind for node in graph.nodes.values())
    return ", ".join(counted(counts[kind], noun, grouped=False) for kind, noun in NOUNS.items())
