"""`pz diff`."""

import json
from dataclasses import asdict
from typing import Any

import click

from pz_core import operations
from pz_core.cli.diff_report import Markdown, Terminal, report_blocks
from pz_core.cli.options import fresh, partition, with_graph, with_selection
from pz_core.cli.output import EXIT_NODE_FAILED
from pz_core.graph import Graph
from pz_core.operations import Report


@click.command()
@with_graph
@with_selection
@click.option("--against", required=True, metavar="REF", help="A git branch, tag or commit.")
@click.option(
    "--format", "format_", type=click.Choice(["text", "markdown", "json"]), default="text"
)
@fresh
@partition
def diff(
    graph: Graph, selected: set[str], bare: bool, against: str, format_: str, **options: Any
) -> None:
    """Show how the changes since a commit change the data. Writes no sink."""
    report = operations.diff_against(graph, against, selected, operations.RunRequest(**options))
    if format_ == "json":
        click.echo(json.dumps(_as_json(report), indent=2))
    else:
        style = Markdown() if format_ == "markdown" else Terminal()
        click.echo("\n\n".join(report_blocks(report, style)))
    if report.has_failed:
        raise click.exceptions.Exit(EXIT_NODE_FAILED)


def _as_json(report: Report) -> dict[str, Any]:
    document = asdict(report)
    for rows in filter(None, (pipeline["rows"] for pipeline in document["pipelines"])):
        for sample in rows["samples"]:
            del sample["line"]  # Only a unit test's rows are written in a file.
    return document
