"""Compile a folder of SQL files into a graph, and run it on DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pz_core.connectors.api import (
        Abilities,
        Bounds,
        ConnectionOptions,
        Connector,
        Read,
        ReadOptions,
        Stage,
        Write,
        WriteOptions,
    )
    from pz_core.engine.events import (
        Event,
        NodeFinished,
        NodeStarted,
        NodeWaiting,
        RunFinished,
        RunStarted,
        Sample,
    )
    from pz_core.errors import ConnectorError, Problem, ProjectError, PzError
    from pz_core.graph import CheckNode, Graph, Node, PipelineNode, SinkNode, SourceNode
    from pz_core.operations import Run, compile_project, run

__all__ = [
    "Abilities",
    "Bounds",
    "CheckNode",
    "ConnectionOptions",
    "Connector",
    "ConnectorError",
    "Event",
    "Graph",
    "Node",
    "NodeFinished",
    "NodeStarted",
    "NodeWaiting",
    "PipelineNode",
    "Problem",
    "ProjectError",
    "PzError",
    "Read",
    "ReadOptions",
    "Run",
    "RunFinished",
    "RunStarted",
    "Sample",
    "SinkNode",
    "SourceNode",
    "Stage",
    "Write",
    "WriteOptions",
    "compile_project",
    "run",
]

_HOMES = ("errors", "connectors.api", "graph", "engine.events", "operations")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports a name when it is first used, since sqlfluff loads this package at each start."""
        if name in __all__:
            for home in _HOMES:
                module = import_module(f"pz_core.{home}")
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'pz_core' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
