"""Selects nodes, also by what has changed since a git commit."""

from functools import cache

from pz_core.graph import Graph, select_nodes


def select_with_git(graph: Graph, selector: str | None, exclude: str | None = None) -> set[str]:
    @cache
    def changed_since(ref: str) -> set[str]:
        # Imported here, so that other selectors do not pay for it.
        from pz_core.operations.review.changes import changed_nodes
        from pz_core.operations.review.commits import compile_commit

        return changed_nodes(compile_commit(graph, ref).graph, graph)

    return select_nodes(graph, selector, exclude, changed_since)
