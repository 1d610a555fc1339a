"""Column lineage, as far as sqlglot can follow the SQL."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from pz_core import Node, PipelineNode, SinkNode, markdown
from pz_core.operations import Column

_Origins = dict[str, set[tuple[str, str]]]

# Tracing takes time for each column, and a wider table is unreadable in the UI anyway.
_MOST_COLUMNS = 200


def lineage_metadata(
    node: Node, columns: Mapping[str, tuple[Column, ...]], keys: Mapping[str, dg.AssetKey]
) -> dict[str, Any]:
    """`columns` has those of the node and of its parents."""
    origins: _Origins = {}
    if isinstance(node, SinkNode):
        origins = {name: {(node.pipeline, name)} for name, _ in columns[node.name]}
    elif isinstance(node, PipelineNode) and len(columns[node.name]) <= _MOST_COLUMNS:
        try:
            origins = _trace(node, columns) if node.upstream else {}
        except Exception:  # sqlglot lacks some of DuckDB's dialect, and lineage is only a help.
            return {}
    deps = {
        name: [dg.TableColumnDep(keys[parent], column) for parent, column in sorted(found)]
        for name, found in origins.items()
        if found
    }
    if not deps:
        return {}
    # Only Dagster+ draws the first.
    return {"dagster/column_lineage": dg.TableColumnLineage(deps), "column lineage": _table(deps)}


def _table(deps: Mapping[str, list[dg.TableColumnDep]]) -> dg.MetadataValue[Any]:
    rows = []
    for name, found in deps.items():
        origins = [f"{each.asset_key.to_user_string()}.{each.column_name}" for each in found]
        rows.append([markdown.code(name), ", ".join(map(markdown.code, origins))])
    return dg.MetadataValue.md(markdown.table_of_markup(["column", "comes from"], rows))


def _trace(node: PipelineNode, columns: Mapping[str, tuple[Column, ...]]) -> _Origins:
    from sqlglot import exp
    from sqlglot.lineage import lineage

    known = {
        (parent.lower(), name.lower()): (parent, name)
        for parent in node.upstream
        for name, _ in columns[parent]
    }
    tables = {p: {name: "unknown" for name, _ in columns[p]} for p in node.upstream}
    traced = lineage(
        None, node.query.shown, schema={"staging": tables}, dialect="duckdb", trim_selects=False
    )
    origins: _Origins = {}
    for name, _ in columns[node.name]:
        steps = traced[name.lower()].walk() if name.lower() in traced else ()
        leaves = {
            (step.expression.name.lower(), exp.to_column(step.name, dialect="duckdb").name.lower())
            for step in steps
            if isinstance(step.expression, exp.Table)
        }
        origins[name] = {known[leaf] for leaf in leaves if leaf in known}
    return origins
