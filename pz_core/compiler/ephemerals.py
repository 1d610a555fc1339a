"""Inlines ephemeral pipelines into a query, as CTEs ahead of its own."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce

import duckdb

from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText, Query, tokenize
from pz_core.parsing.trees import root_of


def cte_name(pipeline: str) -> str:
    return f"__pz_cte__{pipeline}"


def inline(consumer: Query, ephemerals: Mapping[str, Query], parser: Parser) -> Query:
    if not ephemerals:
        return consumer
    sql = _combine(consumer.sql, {name: query.sql for name, query in ephemerals.items()}, parser)
    shown = sql
    if any(query.has_secrets for query in (consumer, *ephemerals.values())):
        masked = {name: query.shown for name, query in ephemerals.items()}
        shown = _combine(consumer.shown, masked, parser)
    written = _as_written(consumer, ephemerals)
    return Query(sql=sql, shown=shown, written=written, start=consumer.start)


def _as_written(consumer: Query, ephemerals: Mapping[str, Query]) -> MappedText:
    """The combined query in the user's own words, by which an error finds its line."""
    parts = []
    separator = "WITH "
    for name, query in ephemerals.items():
        parts.append(query.written.wrap(f"{separator}{cte_name(name)} AS (\n", "\n)\n"))
        separator = ", "
    parts.append(consumer.written.wrap("SELECT * FROM (\n", "\n)"))
    return reduce(operator.add, parts)


def _combine(consumer: str, ephemerals: Mapping[str, str], parser: Parser) -> str:
    ctes = ",\n".join(f"{cte_name(name)} AS (\n{sql}\n)" for name, sql in ephemerals.items())
    tree = parser.tree(consumer)
    holder = parser.tree(f"WITH {ctes} SELECT 1")
    if tree is not None and holder is not None:
        own_ctes = root_of(tree)["cte_map"]
        own_ctes["map"] = root_of(holder)["cte_map"]["map"] + own_ctes["map"]
        with suppress(duckdb.SerializationException):  # It is nested too deeply.
            combined = parser.text(tree)
            if all(f"{cte_name(name)} AS" in combined for name in ephemerals):
                return combined
    # A PIVOT without IN has no tree, and DuckDB renders a DESCRIBE without its CTEs.
    return _splice(consumer, ctes)


def _splice(consumer: str, ctes: str) -> str:
    """Add the CTEs to the query's text, where its tree cannot be used."""
    words = [token for token in tokenize(consumer) if not token.is_comment]
    opening = [token.text.lower() for token in words[:2]]
    if opening[0] != "with":
        return f"WITH {ctes}\nSELECT * FROM (\n{consumer}\n)"
    # One WITH for both: a PIVOT's own CTEs cannot see those of an outer query.
    end = words[1].end if opening == ["with", "recursive"] else words[0].end
    return f"{consumer[:end]} {ctes},{consumer[end:]}"
