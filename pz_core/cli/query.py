"""`pz query`."""

import json
import re
import sys
from collections.abc import Iterable
from itertools import islice

import click

from pz_core import operations
from pz_core.cli.options import with_graph
from pz_core.cli.output import EXIT_NODE_FAILED, printable, show_errors, show_table, show_warnings
from pz_core.errors import Code, ProjectError, PzError, counted
from pz_core.graph import Graph
from pz_core.operations import Answer
from pz_core.project.targets import with_target_in_hint

_MOST_TABLE_ROWS = 1000


@click.command()
@with_graph
@click.argument("sql")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="json prints one object a line.",
)
def query(graph: Graph, sql: str, format_: str) -> None:
    """Run a query over the latest stored results. Changes nothing."""
    show = {"table": _show_table, "csv": _show_csv, "json": _show_json}[format_]
    try:
        with operations.query_results(graph, sql, as_json=format_ == "json") as answer:
            show_warnings(answer.warnings)
            for notice in answer.notices:
                click.echo(f"note: {printable(notice)}", err=True)
            show(answer)
            sys.stdout.flush()  # A full disk is then reported as any other error is.
    except PzError as error:
        if isinstance(error, ProjectError) or error.problems[0].code == Code.STORE:
            raise
        target = graph.project.target_name
        show_errors([with_target_in_hint(each, target) for each in error.problems])
        raise click.exceptions.Exit(EXIT_NODE_FAILED) from None


def _show_table(answer: Answer) -> None:
    shown = list(islice(answer.rows, _MOST_TABLE_ROWS))
    cells = [["NULL" if cell is None else cell for cell in row] for row in shown]
    show_table([[column.name for column in answer.columns], *cells])
    if more := sum(1 for _ in answer.rows):
        click.echo(f"and {counted(more, 'more row')}; --format csv prints them all", err=True)


def _show_csv(answer: Answer) -> None:
    sys.stdout.write(_csv_line(column.name for column in answer.columns))
    sys.stdout.writelines(map(_csv_line, answer.rows))


def _csv_line(cells: Iterable[str | None]) -> str:
    return ",".join(map(_csv_field, cells)) + "\n"


def _csv_field(cell: str | None) -> str:
    """As a csv sink writes it: NULL is nothing, and the empty text is a pair of quotes."""
    if cell is None:
        return ""
    if cell == "" or re.search('[",\r\n]', cell):
        return '"' + cell.replace('"', '""') + '"'
    return cell


def _show_json(answer: Answer) -> None:
    keys = [json.dumps(column.name, ensure_ascii=False) for column in answer.columns]
    for row in answer.rows:
        fields = (f"{key}: {value or 'null'}" for key, value in zip(keys, row, strict=True))
        sys.stdout.write(f"{{{', '.join(fields)}}}\n")
