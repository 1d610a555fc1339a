"""Inlines ephemeral pipelines into a query, as CTEs ahead of its own."""

from collections.abc import Mapping
from contextlib import suppress

import duckdb

from pz_core.parsing.parser import Parser
from pz_core.parsing.query import Query, tokenize


def cte_name(pipeline: str) -> str:
    return f"__pz_cte__{pipeline}"


def inline(consumer: Query, ephemerals: Mapping[str, Query], parser: Parser) -> Query:
    if not ephemerals:
        return consumer
    written = consumer.written.wrap("SELECT * FROM (\n", "\n)")
    for index, (name, query) in reversed(list(enumerate(ephemerals.items()))):
        opening = f"{', ' if index else 'WITH '}{cte_name(name)} AS (\n"
        written = query.written.wrap(opening, "\n)\n") + written
    sql = _combine(consumer.sql, {name: query.sql for name, query in ephemerals.items()}, parser)
    shown = sql
    if any(query.shown != query.sql for query in (consumer, *ephemerals.values())):
        masked = {name: query.shown for name, query in ephemerals.items()}
        shown = _combine(consumer.shown, masked, parser)
    return Query(sql=sql, shown=shown, written=written, start=consumer.start)


def _combine(consumer: str, ephemerals: Mapping[str, str], parser: Parser) -> str:
    ctes = ",\n".join(f"{cte_name(name)} AS (\n{sql}\n)" for name, sql in ephemerals.items())
    tree, holder = parser.tree(consumer), parser.tree(f"WITH {ctes} SELECT 1")
    if tree is not None and holder is not None:
        entries = tree["statements"][0]["node"]["cte_map"]["map"]
        entries[:0] = holder["statements"][0]["node"]["cte_map"]["map"]
        with suppress(duckdb.SerializationException):  # It is nested too deeply.
            combined = parser.text(tree)
            if all(f"{cte_name(name)} AS" in combined for name in ephemerals):
                return combined
    # A PIVOT without IN has no tree, and DuckDB renders a DESCRIBE without its CTEs.
    return _splice(consumer, ctes)


def _splice(consumer: str, ctes: str) -> str:
    words = [token for token in tokenize(consumer) if not token.is_comment]
    opening = [token.text.lower() for token in words[:2]]
    if opening[0] != "with":
        return f"WITH {ctes}\nSELECT * FROM (\n{consumer}\n)"
    # One WITH for both: a PIVOT's own CTEs cannot see those of an outer query.
    end = words[opening[1:] == ["recursive"]].end
    return f"{consumer[:end]} {ctes},{consumer[end:]}"
