"""Decides which of the pipelines that ask to be views are staged as tables instead."""

from collections.abc import Mapping
from dataclasses import replace

from pz_core.graph import Node, PipelineNode
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import Query

MOST_NESTED_VIEWS = 32


def can_be_view(query: Query, parser: Parser) -> bool:
    """A view would store a secret, outlive its variables, or fail on a PIVOT without IN."""
    return not query.has_secrets and not query.variables and parser.tree(query.sql) is not None


def with_shallow_views(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Make a table of each view that would unfold into too many others.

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
