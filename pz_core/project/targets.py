"""The `targets` of project.yml: other vars and connections for the same pipelines."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WrapValidator

from pz_core.errors import Code, Problem, ProjectError, suggest
from pz_core.project.model import Model, OptionError, Text, Texts, keep_lines
from pz_core.project.yaml_reader import LocatedMap

DEFAULT_TARGET = "default"


def _target_name(name: str) -> str:
    if re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_-]{0,62}", name):  # It must fit a tag in Dagster.
        return name
    raise OptionError(
        "this cannot name a target", "use up to 63 letters, digits, '_' and '-', as in dev"
    )


TargetName = Annotated[str, AfterValidator(_target_name)]


class Target(Model):
    vars: Annotated[dict[str, Any], WrapValidator(keep_lines)] = Field(
        default={}, description="Override the project's vars."
    )
    connections: Annotated[dict[str, dict[str, Any]], WrapValidator(keep_lines)] = Field(
        default={}, description="Merged over connections.yml."
    )
    sources_from: Text | None = Field(
        default=None, description="Unselected sources may come from this target's store."
    )
    shared: Texts = Field(
        default=(), description="Connections whose sinks may write where `default` does."
    )


def choose_target(name: str, targets: Mapping[str, Target]) -> Target:
    if name in targets:
        return targets[name]
    if name == DEFAULT_TARGET:
        return Target.model_construct()
    hint = "add it under `targets` in project.yml, or leave out --target and PZ_TARGET"
    if targets:
        hint = suggest(name, {*targets, DEFAULT_TARGET})
    message = f"there is no target '{name}'" if name else "--target or PZ_TARGET is empty"
    raise ProjectError(Problem(code=Code.BAD_ARGUMENT, message=message, hint=hint))


def with_target_in_hint(problem: Problem, name: str) -> Problem:
    """Pasted with no --target, a hint's command would act on `default`."""
    if name == DEFAULT_TARGET:
        return problem
    return replace(problem, hint=re.sub("`(pz [^`]+)`", rf"`\1 --target {name}`", problem.hint))


def with_target_connections(connections: LocatedMap, target: Target) -> LocatedMap:
    """connections.yml with the target's keys merged over it, at every depth."""
    if not isinstance(target.connections, LocatedMap):
        return connections
    base, known = connections.without(), target.connections.without()
    for name, changes in target.connections.items():
        body, connector = base.get(name), changes.get("connector")
        if body is None and connector is None:
            del known[name]  # The compiler reports it as a misspelling.
        elif isinstance(body, LocatedMap) and connector not in (None, body.get("connector")):
            # The keys of one connector mean nothing to another.
            base[name] = body.without(*(body.keys() - {"entities"}))
            base[name].location = changes.location
    return _merged(base, known)


def _merged(base: LocatedMap, changes: LocatedMap) -> LocatedMap:
    """A map is merged into a map, a null removes its key, and anything else replaces a value."""
    result = base.overlaid(changes)
    for key, change in changes.items():
        if change is None:
            del result[key]
        elif isinstance(change, LocatedMap) and isinstance(base.get(key), LocatedMap):
            result[key] = _merged(base[key], change)
    return result
