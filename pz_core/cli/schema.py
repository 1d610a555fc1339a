"""`pz schema`."""

import click

from pz_core.cli.options import with_graph
from pz_core.cli.running import follow
from pz_core.compiler.graph import Graph
from pz_core.engine.drift import drifting_sources
from pz_core.engine.options import RunOptions
from pz_core.engine.runner import prepare_run


@click.group()
def schema() -> None:
    """The shapes of sources."""


@schema.command()
@with_graph
@click.argument("sources", nargs=-1)
def accept(graph: Graph, sources: tuple[str, ...]) -> None:
    """Read sources, by default all without `columns`, and take their present shape as right."""
    follow(prepare_run(graph, drifting_sources(graph, sources), RunOptions(accepts_shapes=True)))
