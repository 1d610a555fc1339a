"""Compile a folder of SQL files into a graph, and run it on DuckDB."""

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
