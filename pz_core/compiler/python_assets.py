"""Finds the mistakes in sources that are the user's own Dagster assets."""

from collections.abc import Iterator, Mapping

from pz_core.errors import Code, Problem
from pz_core.graph import Node, SourceNode
from pz_core.project.loader import Project


def python_asset_problems(nodes: Mapping[str, Node], project: Project) -> Iterator[Problem]:
    for source in nodes.values():
        if not (isinstance(source, SourceNode) and source.is_python_asset):
            continue
        name = source.full_name
        if project.settings.store is None:
            message = f"the rows of {name} come through the store, which is off"
            hint = "write `store: on` in project.yml"
            yield source.location.problem(Code.BAD_PYTHON_ASSET, message, hint)
        if source.deps:
            message = f"{name} is the asset {source.entity} itself, so it takes no `deps`"
            hint = "give them to the asset, where it is defined"
            yield source.location.problem(Code.BAD_PYTHON_ASSET, message, hint)
        if source.filters:
            message = f"{name} is in the store already, so watermark() would save no read"
            hint = "take it out, and let the sink merge by key"
            yield source.filters[0].location.problem(Code.BAD_WATERMARK, message, hint)
