"""What the Launchpad shows and sets."""

import json
from collections.abc import Mapping
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from pz_core import Graph
from pz_core.errors import bad_argument
from pz_core.project.environment import referenced_names

_ABOUT_VARS = "Override project vars. They may change SQL, but not the graph."


class PzConfig(dg.Config):
    """What the Launchpad can set for one run."""

    vars: dict[str, Any] = Field(default={}, description=_ABOUT_VARS)
    full_refresh: bool = Field(
        default=False, description="Load incremental sources from their start, and move on anew."
    )
    fresh: bool = Field(default=False, description="Use nothing that is in the store.")


def config_showing_vars(graph: Graph) -> type[PzConfig]:
    shown = _shown_vars(graph)
    if not shown:
        return PzConfig
    field = Field(default=shown, description=_ABOUT_VARS)
    return create_model(
        "PzConfig", __base__=PzConfig, __doc__=PzConfig.__doc__, vars=(dict[str, Any], field)
    )


def for_all_parts(config: PzConfig, graph: Graph, context: dg.OpExecutionContext) -> PzConfig:
    """With what is set for the other parts of a step that Dagster has split around other assets.

    Few would think of setting each, and which part has which name can change.
    """
    given = context.run.run_config.get("ops") or {}
    assert isinstance(given, Mapping)
    names = [
        node.name for node in context.job_def.nodes if node.definition.name == context.op_def.name
    ]
    parts = [*(PzConfig(**(given.get(name) or {}).get("config") or {}) for name in names), config]
    return PzConfig(
        vars={key: value for part in parts for key, value in overridden_vars(part, graph).items()},
        full_refresh=any(part.full_refresh for part in parts),
        fresh=any(part.fresh for part in parts),
    )


def overridden_vars(config: PzConfig, graph: Graph) -> dict[str, Any]:
    """One that is left as the Launchpad shows it keeps its `${NAME}`, and all its digits."""
    shown = _shown_vars(graph)
    changed = {
        name: value
        for name, value in config.vars.items()
        if name not in shown or _as_json(value) != _as_json(shown[name])
    }
    for name in changed.keys() & shown.keys():
        if kept := set(referenced_names(shown[name])) & set(referenced_names(changed[name])):
            message = f"the var '{name}' has been changed, and still holds ${{{min(kept)}}}"
            raise bad_argument(message, "write its value, which is filled in only in project.yml")
    return changed


def _shown_vars(graph: Graph) -> dict[str, Any]:
    """As they are written. One that is passed in from Python may be a secret, and is left out."""
    written = {**graph.project.settings.vars, **graph.project.target.vars}
    shown = {
        name: value
        for name, value in written.items()
        if name not in graph.var_overrides and value is not None  # Dagster refuses a null here.
    }
    plain: dict[str, Any] = json.loads(json.dumps(shown))
    return plain


def _as_json(value: object) -> str:
    """Unlike `==`, this tells true from 1. A browser shows 1.0 as 1."""
    text = json.dumps(value, sort_keys=True, default=str)
    return json.dumps(json.loads(text, parse_float=_whole_if_so))


def _whole_if_so(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
