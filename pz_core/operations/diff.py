"""The way in to `pz diff`, which other commands do not pay for importing."""

from collections.abc import Collection

from pz_core.engine.request import RunRequest
from pz_core.graph import Graph
from pz_core.operations.review.report import Report


def diff_against(graph: Graph, ref: str, selected: Collection[str], request: RunRequest) -> Report:
    from pz_core.operations.review.diff import compare_with_commit

    return compare_with_commit(graph, ref, selected, request)
