"""The parts of project.yml that depend on more than the file: its vars and its state."""

from collections.abc import Mapping
from typing import Any

from pz_core.compiler.templates.secrets import Private
from pz_core.compiler.templates.values import map_strings
from pz_core.errors import Code, Problem, ProjectError, suggest
from pz_core.project.environment import expand
from pz_core.project.loader import Project, collecting
from pz_core.project.yaml_reader import LocatedMap


def resolve_vars(
    project: Project, overrides: Mapping[str, Any], problems: list[Problem]
) -> dict[str, Any] | None:
    """The overrides, and the other vars with `${NAME}` replaced. None if they cannot be known."""
    if project.written_settings is None:
        return None
    declared = project.written_settings.get("vars")
    variables = dict(overrides)
    with collecting(problems):
        if isinstance(declared, LocatedMap):
            variables |= expand(declared.without(*overrides), project.environment, Private)
        map_strings(variables, _require_plain_text)
        return variables
    return None


def check_state_connection(project: Project, problems: list[Problem]) -> None:
    state = project.settings.state
    if not state.connection or project.connections is None:
        return
    fitting = [
        name
        for name, connection in project.connections.items()
        # One that could not be read gets the benefit of the doubt.
        if connection is None or connection.connector == "postgres"
    ]
    if state.connection not in fitting:
        message = f"there is no postgres connection '{state.connection}'"
        hint = suggest(state.connection, fitting, "add it to connections.yml")
        problems.append(state.at("connection").problem(Code.UNKNOWN_CONNECTION, message, hint))


def _require_plain_text(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        message = "a var holds a NUL character or broken Unicode, which SQL text cannot"
        raise ProjectError(Problem(code=Code.TEMPLATE, message=message, hint="remove it"))
    return text
