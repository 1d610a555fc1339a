"""The names in a project, for a shell to complete. A broken project gives as many as it can."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pz_core.compiler.compile import compile_without_secrets
from pz_core.errors import ProjectError
from pz_core.frozen import Frozen
from pz_core.graph import SinkNode, SourceNode
from pz_core.operations.compiling import compile_with_cache
from pz_core.project.loader import load_outline
from pz_core.project.targets import DEFAULT_TARGET


class NodeNames(Frozen, kw_only=True):
    nodes: list[str]
    sources: list[str]
    """Each as connection.entity."""
    sinks: list[str]


def node_names(path: Path, vars: Mapping[str, Any], target: str | None) -> NodeNames:
    for compile_ in (compile_with_cache, compile_without_secrets):
        with suppress(ProjectError):
            graph = compile_(path, vars, target=target)
            return NodeNames(
                nodes=list(graph.nodes),
                sources=[source.full_name for source in graph.all(SourceNode)],
                sinks=[sink.name for sink in graph.all(SinkNode)],
            )
    files = load_outline(path.resolve(), [], DEFAULT_TARGET).pipelines.queries
    return NodeNames(nodes=[PurePosixPath(file).stem for file in files], sources=[], sinks=[])


def target_names(path: Path) -> list[str]:
    project = load_outline(path.resolve(), [], DEFAULT_TARGET).project
    return list({DEFAULT_TARGET, *project.settings.targets})
