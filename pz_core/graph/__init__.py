"""A compiled project, which never changes, and the questions that can be asked of it."""

from pz_core.graph.cursors import Comparison, CursorFilter, variable, watermark_variable
from pz_core.graph.graph import Graph, reachable
from pz_core.graph.names import MAIN_CATALOG, fold, sink_name, source_name, staged
from pz_core.graph.nodes import (
    CheckNode,
    EntityNode,
    Kind,
    Node,
    PipelineNode,
    SinkNode,
    SourceNode,
    read_request,
    refresh_request,
    write_request,
)
from pz_core.graph.order import (
    has_aliases,
    parents_first,
    present_parents,
    with_alias_order,
    with_extra_order,
)
from pz_core.graph.selection import (
    checks_of,
    require_nodes,
    require_one_flow,
    select_around,
    select_nodes,
)
from pz_core.graph.triggers import downstream_of, partitioning_of, scheduled_nodes, watched_sources
from pz_core.graph.usage import reads_rowid, used_columns

__all__ = [
    "MAIN_CATALOG",
    "CheckNode",
    "Comparison",
    "CursorFilter",
    "EntityNode",
    "Graph",
    "Kind",
    "Node",
    "PipelineNode",
    "SinkNode",
    "SourceNode",
    "checks_of",
    "downstream_of",
    "fold",
    "has_aliases",
    "parents_first",
    "partitioning_of",
    "present_parents",
    "reachable",
    "read_request",
    "reads_rowid",
    "refresh_request",
    "require_nodes",
    "require_one_flow",
    "scheduled_nodes",
    "select_around",
    "select_nodes",
    "sink_name",
    "source_name",
    "staged",
    "used_columns",
    "variable",
    "watched_sources",
    "watermark_variable",
    "with_alias_order",
    "with_extra_order",
    "write_request",
]
