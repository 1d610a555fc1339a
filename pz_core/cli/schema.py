"""`pz schema`."""

from pathlib import Path

import click

from pz_core import operations
from pz_core.cli.completion import complete_source
from pz_core.cli.options import project_dir, with_graph
from pz_core.cli.runs import follow
from pz_core.graph import Graph


@click.group()
def schema() -> None:
    """The shapes of sources, and of the project's own YAML."""


@schema.command()
@with_graph
@click.argument("sources", nargs=-1, shell_complete=complete_source)
def accept(graph: Graph, sources: tuple[str, ...]) -> None:
    """Read sources, by default all without `columns`, and take their present shape as right."""
    follow(operations.prepare_accepting_shapes(graph, sources))


@schema.command()
@project_dir
@click.option("--output", type=click.Path(path_type=Path), help="A folder; by default, schemas/.")
def export(project_dir: Path, output: Path | None) -> None:
    """Write JSON Schemas, with which editors complete and check the project's YAML."""
    folder = output or project_dir / "schemas"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in operations.editor_schemas().items():
        (folder / name).write_text(text, encoding="utf-8")
        click.echo(f"wrote {folder / name}")
