"""The parts of project.yml that depend on more than the file: vars, and names of connections."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pz_core.compiler.templates.secrets import Private
from pz_core.compiler.templates.values import map_strings
from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.project.environment import expand
from pz_core.project.loader import Project
from pz_core.project.targets import DEFAULT_TARGET
from pz_core.project.yaml_reader import LocatedMap


def resolve_vars(
    project: Project, overrides: Mapping[str, Any], problems: list[Problem]
) -> dict[str, Any] | None:
    """The overrides, and the other vars with `${NAME}` replaced. None if they cannot be known."""
    if project.written_settings is None:
        return None
    variables = dict(overrides)
    with collecting(problems):
        for declared in (project.target.vars, project.written_settings.get("vars")):
            if isinstance(declared, LocatedMap):
                variables |= expand(declared.without(*variables), project.environment, Private)
        map_strings(variables, _require_plain_text)
        return variables
    return None


def settings_problems(project: Project) -> Iterator[Problem]:
    """Each connection or target that project.yml names, and the project lacks."""
    if project.connections is None:
        return
    state, store = project.settings.state, project.settings.store
    if state.connection:
        yield from _unless_known(project, state.connection, ["postgres"], state.at("connection"))
    if store and store.connection:
        kinds = ["localfiles", "s3", "azureblob", "gcs"]
        yield from _unless_known(project, store.connection, kinds, store.at("connection"))
    for name in project.settings.targets:
        yield from _target_problems(project, name)


def _unless_known(
    project: Project, name: str, connectors: Collection[str], location: Location
) -> Iterator[Problem]:
    fitting = [
        each
        for each, connection in (project.connections or {}).items()
        # One that could not be read gets the benefit of the doubt.
        if connection is None or connection.connector in connectors
    ]
    if name not in fitting:
        message = f"there is no {' or '.join(connectors)} connection '{name}'"
        hint = suggest(name, fitting, "add it to connections.yml")
        yield location.problem(Code.UNKNOWN_CONNECTION, message, hint)


def _target_problems(project: Project, name: str) -> Iterator[Problem]:
    targets = project.settings.targets
    target, declared = targets[name], set(project.written_connections or ())
    named = {each: target.at("shared") for each in target.shared}
    if isinstance(target.connections, LocatedMap):
        named |= {each: target.connections.at(each) for each in target.connections}
    for connection, location in named.items():
        if connection not in declared and "connector" not in target.connections.get(connection, {}):
            message = f"connections.yml has no connection '{connection}'"
            hint = suggest(
                connection, declared, f"add it there, or remove it from the target {name}"
            )
            yield location.problem(Code.UNKNOWN_CONNECTION, message, hint)
    if target.sources_from is None:
        return
    others = {*targets, DEFAULT_TARGET} - {name}
    if target.sources_from not in others:
        message = f"there is no other target '{target.sources_from}'"
        hint = suggest(target.sources_from, others)
        yield target.at("sources_from").problem(Code.BAD_CONFIG, message, hint)


def _require_plain_text(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        message = "a var holds a NUL character or broken Unicode, which SQL text cannot"
        raise ProjectError(Problem(code=Code.TEMPLATE, message=message, hint="remove it"))
    return text
