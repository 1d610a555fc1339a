"""Commands that look at a project and run nothing."""

from collections import Counter
from pathlib import Path

import click

from pz_core.cli.options import project_dir, with_graph, with_selection
from pz_core.cli.output import counted, show_warnings, table
from pz_core.connectors.api import STRATEGIES
from pz_core.connectors.extras import missing_extra
from pz_core.connectors.registry import connector_named, known_connectors
from pz_core.engine import workdir
from pz_core.engine.binding import bind_project
from pz_core.engine.manifest import write_manifest
from pz_core.engine.plan import make_plan
from pz_core.engine.shortcuts import planned_request
from pz_core.errors import ProjectError
from pz_core.graph import CheckNode, Graph, Kind, Node, PipelineNode, SinkNode, SourceNode
from pz_core.project.loader import load_project

_NOUNS: dict[Kind, str] = {
    "SourceLoad": "source",
    "Pipeline": "pipeline",
    "Check": "check",
    "SinkWrite": "sink",
}
_VERBS = {"SourceLoad": "read", "Pipeline": "build", "Check": "check", "SinkWrite": "write"}


@click.command()
@with_graph
@click.option("--connect", is_flag=True, help="Also sign in to servers, and ask for columns.")
def validate(graph: Graph, connect: bool) -> None:
    """Find mistakes and unknown columns, loading no rows."""
    show_warnings(bind_project(graph, connect=connect))
    click.echo(f"{graph.name} is valid: {_census(graph)}")


@click.command("compile")
@with_graph
def compile_(graph: Graph) -> None:
    """Write the compiled SQL and the manifest."""
    click.echo(f"compiled {_census(graph)} to {write_manifest(graph)}")


@click.command()
@with_graph
@with_selection
def ls(graph: Graph, selected: set[str], bare: bool) -> None:
    """List nodes, parents first."""
    nodes = graph.all(Node, graph.ordered(selected))
    for line in table([(node.name, _NOUNS[node.kind], str(node.location)) for node in nodes]):
        click.echo(line)


@click.command()
@with_graph
@with_selection
def plan(graph: Graph, selected: set[str], bare: bool) -> None:
    """Show what a selection would read, rebuild and write."""
    nodes = list(graph.all(Node, make_plan(graph, selected).nodes))
    rows = [
        (
            verb,
            node.name,
            _how(graph, node),
            "" if node.name in selected else "(needed, not selected)",
        )
        for kind, verb in _VERBS.items()
        for node in nodes
        if node.kind == kind
    ]
    for line in table(rows):
        click.echo(line)


@click.command()
@project_dir
def clean(project_dir: Path) -> None:
    """Remove compiled output and finished runs. Outputs and state stay."""
    removed, live = workdir.clean(load_project(project_dir.resolve(), problems=[]))
    click.echo(f"removed {counted(removed, 'run')}" + f"; {live} still running" * bool(live))


@click.command()
def connectors() -> None:
    """List the connectors, and what each can do."""
    rows = [("connector", "reads", "writes", "")]
    for name in known_connectors():
        try:
            can = connector_named(name).abilities
        except ProjectError as error:
            rows.append((name, "", "", error.problems[0].message))
            continue
        reads = "within bounds" if can.bounded_reads else "in full" if can.read else "no"
        writes = ", ".join(each for each in STRATEGIES if each in can.strategies) or "no"
        hint = missing_extra(name)
        rows.append((name, reads, writes, f"not installed: {hint}" if hint else ""))
    click.echo("\n".join(table(rows)))


def _census(graph: Graph) -> str:
    counts = Counter(node.kind for node in graph.nodes.values())
    return ", ".join(counted(counts[kind], noun) for kind, noun in _NOUNS.items())


def _how(graph: Graph, node: Node) -> str:
    match node:
        case SourceNode():
            return f"{node.connector}, {_extent(graph, node)}"
        case PipelineNode():
            return node.materialization
        case CheckNode():
            return "blocking" if node.blocking else node.severity
        case SinkNode():
            return f"{node.connector}, {node.options.strategy}"
    raise TypeError(node)


def _extent(graph: Graph, source: SourceNode) -> str:
    if source.cursor and source.narrowed:
        return f"new rows by {source.cursor}"
    if source.cursor:
        return f"in full, since not every reader is bounded by {source.cursor}"
    if source.partitioning:
        return f"windows of {source.options.window_column}"
    request = planned_request(graph, source)
    if request.in_place:
        return "in place, with no copy"
    return "in full" if request.used_columns is None else "every row, and only the columns used"
