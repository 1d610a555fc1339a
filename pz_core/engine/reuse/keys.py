"""All that a result depends on. A result is reused only where every part of this is the same."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import duckdb
from pydantic import BaseModel, SecretStr

from pz_core.connectors.api import ExactVersion
from pz_core.connectors.registry import secrets_in
from pz_core.engine.reuse.decision import Decision, Parents
from pz_core.graph import CheckNode, Graph, Node, PipelineNode, SinkNode, SourceNode, read_request
from pz_core.parsing.query import Query
from pz_core.project.partitions import Window
from pz_core.store.results import Proof, Result

Basis = dict[str, str]

_ENGINE = f"DuckDB {duckdb.__version__}, pz 1"
"""Raise pz's number with any change that can alter a value which is read, built or written."""
_STRETCH_ROUNDS = 100_000
_PARENT = "parent "
_REASONS = {
    "sql": "SQL changed",
    "options": "its options changed",
    "partitions": "its partitions changed",
    "window": "its window changed",
    "settings": "settings changed",
    "engine": "pz or DuckDB changed",
}


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def digest_with_secrets(text: str, secrets: Collection[str]) -> str:
    """It changes with a secret, and is no quick way to try guesses of one."""
    return digest_of([text, sorted(map(_stretched, secrets))])


@cache
def _stretched(secret: str) -> str:
    encoded = secret.encode(errors="backslashreplace")
    return hashlib.pbkdf2_hmac("sha256", encoded, b"pz store", _STRETCH_ROUNDS).hex()


def proof_of(version: ExactVersion, token: str = "") -> Proof:
    return Proof(digest=digest_of([_ENGINE, version]), parts=len(version), token=token)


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
        secrets = _secrets_within(query.sql, graph) or graph.secrets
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
    return {"options": _options_digest(graph, source, options), **_window(source, window)}


def sink_basis(graph: Graph, sink: SinkNode, window: Window | None, parents: Parents) -> Basis:
    options = _options_digest(graph, sink, [sink.options])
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


def has_other_sql(graph: Graph, node: PipelineNode, result: Result) -> bool:
    return result.basis["sql"] != query_basis(graph, node, None, {})["sql"]


def parent_version(result: Result, parent: str) -> str | None:
    """The one that the result was made from."""
    return result.basis.get(_PARENT + parent)


def _surroundings(node: Node, window: Window | None, parents: Parents) -> Basis:
    versions = {_PARENT + name: result.version for name, result in parents.items()}
    return {"engine": _ENGINE, **_window(node, window), **versions}


def _window(node: Node, window: Window | None) -> Basis:
    if window is None:
        return {}
    span = f"{window.start.isoformat()} {window.end.isoformat()}"
    return {"partitions": str(node.partitioning), "window": span}


def _options_digest(graph: Graph, node: SourceNode | SinkNode, options: Sequence[BaseModel]) -> str:
    given = [each.model_dump(exclude_unset=True, exclude={"retry"}) for each in options]
    # Not sorted, since the order of `columns` is that of the result.
    facts = [node.connector, node.entity, given]
    text = json.dumps(facts, default=_text_of, ensure_ascii=False)
    secrets = {secret for each in options for secret in secrets_in(each)}
    return digest_with_secrets(text, secrets | _secrets_within(text, graph))


def _text_of(value: Any) -> object:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def _secrets_within(text: str, graph: Graph) -> set[str]:
    return {secret for secret in graph.secrets if secret in text}
