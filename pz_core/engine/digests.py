"""Digests of what a stored result was made from. None gives a secret away."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import duckdb
from pydantic import BaseModel, SecretStr

from pz_core.connectors.api import secrets_in
from pz_core.graph import Graph, SinkNode, SourceNode

ENGINE = f"DuckDB {duckdb.__version__}, pz 2"
"""Raise pz's number with any change that can alter a value which is read, built or written."""
_STRETCH_ROUNDS = 100_000


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def digest_with_secrets(text: str, secrets: Collection[str]) -> str:
    """It changes with a secret, and is no quick way to try guesses of one."""
    return digest_of([text, sorted(map(_stretched, secrets))])


@cache
def _stretched(secret: str) -> str:
    encoded = secret.encode(errors="backslashreplace")
    return hashlib.pbkdf2_hmac("sha256", encoded, b"pz store", _STRETCH_ROUNDS).hex()


def options_digest(
    graph: Graph,
    node: SourceNode | SinkNode,
    options: Sequence[BaseModel],
    without: Mapping[str, Any] | None = None,
) -> str:
    left_out = {"retry": True, **(without or {})}
    given = [each.model_dump(exclude_unset=True, exclude=left_out) for each in options]
    # Not sorted, since the order of `columns` is that of the result.
    facts = [node.connector, node.entity, given]
    text = json.dumps(facts, default=_text_of, ensure_ascii=False)
    secrets = {secret for each in options for secret in secrets_in(each)}
    return digest_with_secrets(text, secrets | secrets_within(text, graph))


def _text_of(value: Any) -> object:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def secrets_within(text: str, graph: Graph) -> set[str]:
    return {secret for secret in graph.secrets if secret in text}
