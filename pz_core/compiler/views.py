"""Keeps a stack of views shallow."""

from collections.abc import Mapping
from dataclasses import replace

from pz_core.graph import Node, PipelineNode

MOST_NESTED_VIEWS = 32


def with_shallow_views(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """`nodes`, parents first, in which a view that would unfold into too many others is a table.

    Each query plans every view below it anew, and DuckDB refuses a few hundred.
    """
    result = dict(nodes)
    unfolded: dict[str, int] = {}
    for node in nodes.values():
        if isinstance(node, PipelineNode) and node.materialization == "view":
            size = 1 + sum(unfolded.get(parent, 0) for parent in node.upstream)
            if size > MOST_NESTED_VIEWS:
                result[node.name] = replace(node, materialization="table")
            else:
                unfolded[node.name] = size
    return result
