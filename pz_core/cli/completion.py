"""`pz completion`, and what a shell offers for each kind of argument."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from pz_core import operations
from pz_core.cli.variables import parse_vars
from pz_core.errors import PzError

_NEEDS_NO_QUOTES = re.compile(r"[\w./@=+-]+")
_BEFORE_A_NAME = re.compile(r"(?:.*,)?(?:[0-9]*\+)?")
"""As in `tag:finance,2+orders`."""


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands and names.

    \b
    In ~/.bashrc:                  eval "$(pz completion bash)"
    In ~/.zshrc:                   eval "$(pz completion zsh)"
    In ~/.config/fish/config.fish: pz completion fish | source
    """
    from click.shell_completion import get_completion_class  # Other commands do not pay for it.

    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "pz", "_PZ_COMPLETE").source())


def complete_node(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _matching(typed, lambda: _names(context).nodes)


def complete_selector(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    before = _BEFORE_A_NAME.match(typed)
    assert before is not None
    names = complete_node(context, parameter, typed[before.end() :])
    return [before.group() + name for name in names]


def complete_source(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _matching(typed, lambda: _names(context).sources)


def complete_sink(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _matching(typed, lambda: _names(context).sinks)


def complete_target(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _matching(typed, lambda: operations.target_names(_project_dir(context)))


def _matching(typed: str, find: Callable[[], Iterable[str]]) -> list[str]:
    try:
        names = find()
    except (PzError, OSError):  # A message would land in the middle of the user's line.
        return []
    # bash puts a name on the line as it is, where a space or a $ would mean something else.
    return sorted(
        {name for name in names if name.startswith(typed) and _NEEDS_NO_QUOTES.fullmatch(name)}
    )


def _names(context: click.Context) -> "operations.NodeNames":
    vars_ = parse_vars(context.params.get("vars_"))
    return operations.node_names(_project_dir(context), vars_, context.params.get("target"))


def _project_dir(context: click.Context) -> Path:
    """The shell has not yet expanded a ~ on the line."""
    return Path(context.params.get("project_dir") or ".").expanduser()
