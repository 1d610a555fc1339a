"""The command group, and how errors become exit codes."""

import os
from typing import Any

import click

from pz_core.cli import cdc, diff, importing, init, project, query, runs, schema, state, testing
from pz_core.cli.output import EXIT_FATAL, EXIT_INTERRUPTED, EXIT_INVALID, show_errors
from pz_core.errors import Code, Problem, ProjectError, PzError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PzError as error:
            show_errors(error.problems)
            ctx.exit(EXIT_INVALID if isinstance(error, ProjectError) else EXIT_FATAL)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if str(error) == "Query interrupted":  # DuckDB's RuntimeError for a Ctrl-C.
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


for _command in (
    init.init,
    importing.import_,
    project.validate,
    project.compile_,
    project.ls,
    project.plan,
    project.clean,
    project.connectors,
    runs.run,
    testing.test,
    diff.diff,
    runs.retry,
    runs.preview,
    query.query,
    state.state,
    schema.schema,
    cdc.cdc,
):
    main.add_command(_command)
