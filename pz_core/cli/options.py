"""Flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pz_core.cli.completion import complete_selector, complete_target
from pz_core.cli.output import show_warnings, use_json, wants_json
from pz_core.cli.variables import parse_vars
from pz_core.errors import Code, Problem, ProjectError, PzError
from pz_core.graph import Graph, select_around
from pz_core.operations import compile_with_cache, compile_without_secrets, select_with_git
from pz_core.project.targets import with_target_in_hint

Command = Callable[..., None]
_SELECTORS = "x, x*, tag:x, group:x, path:x, source:c.e, changed:main, +x, x+, 1+x, a,b"

project_dir = click.option(
    "--project",
    "project_dir",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that holds project.yml.",
)
target = click.option(
    "--target",
    metavar="NAME",
    shell_complete=complete_target,
    help="One of project.yml's; or set PZ_TARGET.",
)
partition = click.option(
    "--partition", metavar="WINDOW", help="2026-01-03, or a range 2026-01-01..2026-01-31."
)
fresh = click.option("--fresh", is_flag=True, help="Use nothing that is in the store.")
log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    expose_value=False,
    callback=lambda context, _, value: use_json(context, value == "json"),
    help="json prints one event a line.",
)


def with_graph(command: Command) -> Command:
    """Compile the project, and pass it as `graph`."""

    @project_dir
    @target
    @click.option("--vars", "vars_", metavar="JSON", help="Override project.yml's vars.")
    @wraps(command)
    def compiling(
        project_dir: Path, target: str | None, vars_: str | None, **arguments: Any
    ) -> None:
        # Unit tests reach nothing that a secret opens.
        compile_ = compile_without_secrets if arguments.get("unit") else compile_with_cache
        graph = compile_(project_dir, parse_vars(vars_), target=target)
        show_warnings(graph.warnings)
        name = graph.project.target_name
        if not graph.project.is_default and not wants_json():
            click.echo(f"target: {name}", err=True)
        try:
            command(graph=graph, **arguments)
        except PzError as error:
            error.problems = tuple(with_target_in_hint(each, name) for each in error.problems)
            raise

    return compiling


def with_selection(command: Command) -> Command:
    """Pass the chosen nodes as `selected`. `bare` is true when no way of choosing was given."""

    @click.argument("names", nargs=-1, shell_complete=complete_selector)
    @click.option("--all", "everything", is_flag=True, help="Every node.")
    @click.option(
        "--select", "-s", multiple=True, shell_complete=complete_selector, help=_SELECTORS
    )
    @click.option(
        "--exclude",
        multiple=True,
        shell_complete=complete_selector,
        help="Leave these out; as --select.",
    )
    @wraps(command)
    def selecting(
        graph: Graph,
        names: tuple[str, ...],
        everything: bool,
        select: tuple[str, ...],
        exclude: tuple[str, ...],
        **arguments: Any,
    ) -> None:
        ways = [way for way in (names, everything, select) if way]
        if len(ways) > 1:
            message = "there is more than one way of selecting here"
            hint = "give names, --select or --all; put quotes around a selector with spaces"
            raise ProjectError(Problem(code=Code.SEVERAL_SELECTIONS, message=message, hint=hint))
        selector = None
        if names:
            selector = select_around(names)
        elif select:
            selector = " ".join(select)
        selected = select_with_git(graph, selector, " ".join(exclude))
        command(graph=graph, selected=selected, bare=not ways, **arguments)

    return selecting
