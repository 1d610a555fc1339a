"""All that a result depends on. A result is reused only where every part of this is the same."""

import json
from collections.abc import Collection

from pz_core.connectors.api import ExactVersion
from pz_core.engine.digests import (
    ENGINE,
    digest_of,
    digest_with_secrets,
    options_digest,
    secrets_within,
)
from pz_core.engine.reuse.decision import Decision, Parents
from pz_core.graph import CheckNode, Graph, Node, PipelineNode, SinkNode, SourceNode, read_request
from pz_core.parsing.query import Query
from pz_core.project.partitions import Window
from pz_core.store.results import Proof, Result

Basis = dict[str, str]

_PARENT = "parent "
_REASONS = {
    "sql": "SQL changed",
    "options": "its options changed",
    "partitions": "its partitions changed",
    "window": "its window changed",
    "settings": "settings changed",
    "engine": "pz or DuckDB changed",
}


def proof_of(version: ExactVersion, token: str = "") -> Proof:
    return Proof(digest=digest_of([ENGINE, version]), parts=len(version), token=token)


def query_of(node: PipelineNode | CheckNode) -> Query:
    return node.query if isinstance(node, PipelineNode) else node.violations


def uses_run_values(graph: Graph, node: PipelineNode | CheckNode) -> bool:
    return query_of(node).sql != query_of(graph.of_any_run.get(type(node), node.name)).sql


def query_basis(
    graph: Graph, node: PipelineNode | CheckNode, window: Window | None, parents: Parents
) -> Basis:
    # A run's id is left out, so that such a pipeline's latest result can stand in.
    query = query_of(graph.of_any_run.get(type(node), node.name))
    secrets: Collection[str] = ()
    if query.has_secrets:
        secrets = secrets_within(query.sql, graph) or graph.secrets
    settings = graph.project.settings
    is_view = isinstance(node, PipelineNode) and node.materialization == "view"
    # The number of threads decides the order of rows that tie, and how fractions are summed.
    chosen = [sorted(settings.extensions), settings.engine.duckdb.threads, is_view]
    return {
        "sql": digest_with_secrets(f"{uses_run_values(graph, node)} {query.sql}", secrets),
        "settings": json.dumps(chosen),
        **_surroundings(node, window, parents),
    }


def source_basis(graph: Graph, source: SourceNode, window: Window | None) -> Basis:
    """Unlike the others it leaves out the engine, since a source may be out of reach."""
    request = read_request(graph.nodes, source)
    options = [request.options, *filter(None, [request.written])]
    return {"options": options_digest(graph, source, options), **_window(source, window)}


def sink_basis(graph: Graph, sink: SinkNode, window: Window | None, parents: Parents) -> Basis:
    options = options_digest(graph, sink, [sink.options])
    return {"options": options, **_surroundings(sink, window, parents)}


def miss(basis: Basis, latest: Result | None) -> Decision:
    """Says how the basis differs from that of the latest result."""
    if latest is None:
        return Decision(reason="it has no stored result")
    changed = [part for part in basis if basis[part] != latest.basis.get(part)]
    for part, reason in _REASONS.items():
        if part in changed:
            return Decision(reason=reason)
    if not changed:
        return Decision(reason="its stored result is gone")
    parent = changed[0].removeprefix(_PARENT)
    return Decision(reason=f"{parent} has changed", changed_parent=parent)


def differs_only_in_parents(basis: Basis, result: Result) -> bool:
    changed = [part for part in basis if basis[part] != result.basis.get(part)]
    return all(part.startswith(_PARENT) for part in changed)


def has_other_sql(graph: Graph, node: PipelineNode, result: Result) -> bool:
    return result.basis["sql"] != query_basis(graph, node, None, {})["sql"]


def parent_version(result: Result, parent: str) -> str | None:
    """The one that the result was made from."""
    return result.basis.get(_PARENT + parent)


def parent_versions(result: Result) -> dict[str, str]:
    return {
        name.removeprefix(_PARENT): version
        for name, version in result.basis.items()
        if name.startswith(_PARENT)
    }


def _surroundings(node: Node, window: Window | None, parents: Parents) -> Basis:
    versions = {_PARENT + name: result.version for name, result in parents.items()}
    return {"engine": ENGINE, **_window(node, window), **versions}


def _window(node: Node, window: Window | None) -> Basis:
    if window is None:
        return {}
    span = f"{window.start.isoformat()} {window.end.isoformat()}"
    return {"partitions": str(node.partitioning), "window": span}
