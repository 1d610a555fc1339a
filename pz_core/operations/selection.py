"""Selects nodes, also by what has changed since a git commit."""

from functools import cache

from pz_core.graph import Graph, select_nodes


def select_with_git(graph: Graph, selector: str | None, exclude: str | None = None) -> set[str]:
    @cache
    def changed_since(ref: str) -> set[str]:
        # Imported here, so that other selectors do not pay for it.
        from pz_core.operations.review.changes import changed_nodes, with_other_unit_tests
        from pz_core.operations.review.commits import compile_commit

        commit = compile_commit(graph, ref)
        return changed_nodes(commit, graph) | with_other_unit_tests(commit, graph)

    return select_nodes(graph, selector, exclude, changed_since)
