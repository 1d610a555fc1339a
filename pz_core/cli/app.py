"""The command group, and how errors become exit codes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

import click

from pz_core.cli.output import EXIT_FATAL, EXIT_INVALID, show_errors
from pz_core.errors import Code, Problem, ProjectError, PzError
from pz_core.signals import EXIT_INTERRUPTED, asked_to_stop

_COMMANDS = {
    "cdc": "cdc:cdc",
    "clean": "project:clean",
    "compile": "project:compile_",
    "completion": "completion:completion",
    "connectors": "project:connectors",
    "diff": "diff:diff",
    "import": "importing:import_",
    "init": "init:init",
    "ls": "project:ls",
    "plan": "project:plan",
    "preview": "runs:preview",
    "query": "query:query",
    "retry": "runs:retry",
    "run": "runs:run",
    "schema": "schema:schema",
    "state": "state:state",
    "test": "testing:test",
    "validate": "project:validate",
}


class _Commands(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name, click needs them all to suggest one.
        needed = [cmd_name] if cmd_name in _COMMANDS else list(_COMMANDS)
        for name in needed:
            self.add_command(resolve_name(f"pz_core.cli.{_COMMANDS[name]}"))
        return super().get_command(ctx, cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exiting_on_errors(ctx):  # --help and --version print here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exiting_on_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _exiting_on_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except PzError as error:
        show_errors(error.problems)
        ctx.exit(EXIT_INVALID if isinstance(error, ProjectError) else EXIT_FATAL)
    except KeyboardInterrupt:
        ctx.exit(EXIT_INTERRUPTED)
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if asked_to_stop.is_set():
            ctx.exit(EXIT_INTERRUPTED)
        if os.environ.get("PZ_DEBUG"):
            raise
        show_errors([_unexpected(error)])
        ctx.exit(EXIT_FATAL)


def _unexpected(error: Exception) -> Problem:
    if isinstance(error, OSError):
        hint = "check free space and permissions; PZ_WORK_DIR moves the .pz folder"
        return Problem(code=Code.FATAL, message=str(error), hint=hint)
    hint = "this is a bug in pz; set PZ_DEBUG=1 to see where"
    return Problem(code=Code.FATAL, message=f"unexpected {type(error).__name__}", hint=hint)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pz-dagster", message="pz %(version)s")
def main() -> None:
    """Run a folder of SQL pipelines on DuckDB."""
