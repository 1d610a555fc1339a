"""Spares large relations work that nobody could tell was done."""

import re
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import AnyConnector, Read, ReadOptions
from pz_core.engine.connections import Connections
from pz_core.errors import ProjectError
from pz_core.graph import (
    Graph,
    PipelineNode,
    SourceNode,
    read_request,
    reads_rowid,
    staged,
    used_columns,
)

_WHOLE_RELATION = re.compile(r"(?:--.*\n\s*)*(?:select\s+\*\s+)?from\s+(staging\.\w+)", re.I)
_LARGE_ROWS = 30_000


def repeats_large_relation(graph: Graph, node: PipelineNode, db: sql.Database) -> bool:
    """Such a pipeline only moves a source to a sink, and a view of it saves a copy."""
    whole = _WHOLE_RELATION.fullmatch(node.query.sql)
    sources = [staged(name) for name in node.upstream if name.startswith("src_")]
    if whole is None or [whole[1]] != sources or node.query.shown != node.query.sql:
        return False
    if reads_rowid(graph, node.name):
        return False
    return bool(sql.fetch_value(db, f"SELECT count(*) > {_LARGE_ROWS} FROM {whole[1]}"))


def quickest_request(
    graph: Graph, source: SourceNode, connector: AnyConnector, *, every_column: bool
) -> Read[ReadOptions]:
    """`every_column` says that more than the project's SQL looks at the source."""
    request = read_request(graph.nodes, source)
    if source.cursor or source.partitioning:
        return request
    match connector.shortcut(request):
        # A view would see what the run itself writes.
        case "in_place" if not source.written_by and not source.also_written_by:
            return replace(request, in_place=not reads_rowid(graph, source.name))
        case "used_columns" if not every_column and not source.options.columns:
            if graph.project.settings.on_source_drift == "ignore":
                return replace(request, used_columns=used_columns(graph, source))
    return request


def planned_request(graph: Graph, source: SourceNode) -> Read[ReadOptions]:
    """What `pz run` would ask for, as far as that can be told with no credentials."""
    try:
        connector = Connections(graph, [source.connection])[source.connection]
    except ProjectError:
        return read_request(graph.nodes, source)
    return quickest_request(graph, source, connector, every_column=False)
