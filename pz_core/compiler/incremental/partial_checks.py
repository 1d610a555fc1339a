"""Checks that mean something else on new rows than on a whole table."""

from collections.abc import Mapping
from dataclasses import replace

from pz_core.compiler.checks import freshness_violations
from pz_core.compiler.incremental.faults import READ_BACK
from pz_core.compiler.incremental.rows import Rows
from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, Node, variable, watermark_variable
from pz_core.parsing.query import Query
from pz_core.project.checks import CustomSql, Freshness, RowCount, Unique

_ONE_LOAD = "sees only the rows of one load"


def with_partial_checks(
    nodes: Mapping[str, Node], new_rows: Mapping[str, Rows], warnings: list[Problem]
) -> dict[str, Node]:
    """Give each such check its caveat, and warn of it."""
    result = dict(nodes)
    for node in nodes.values():
        if not isinstance(node, CheckNode) or node.pipeline not in new_rows:
            continue
        rows = new_rows[node.pipeline]
        if not rows.new_in:
            continue
        if isinstance(node.declared, CustomSql):  # No warning, since its author may well know.
            result[node.name] = replace(node, caveat=_ONE_LOAD)
            continue
        check = _on_new_rows(node, rows)
        if check.caveat:
            result[node.name] = check
            hint = f"to check all the rows, {READ_BACK.format('put the check')}"
            message = f"{node.short_name} on {node.pipeline} {check.caveat}"
            warnings.append(node.location.problem(Code.INCREMENTAL_GAP, message, hint))
    return result


def _on_new_rows(node: CheckNode, rows: Rows) -> CheckNode:
    check = node.declared
    if isinstance(check, Unique):
        return replace(node, caveat=f"{_ONE_LOAD}, so it passes a key that an earlier load had")
    if isinstance(check, RowCount):
        return replace(node, caveat=f"{_ONE_LOAD}, so it does not count those of earlier loads")
    if not isinstance(check, Freshness):
        return node
    column = rows.columns.get(check.column)
    sources = sorted(source for cursor, source in rows.cursors.items() if cursor in column)
    if not sources:
        return replace(node, caveat=f"{_ONE_LOAD}, so it fails whenever nothing is new")
    positions = [variable(watermark_variable(source)) for source in sources]
    return replace(
        node,
        violations=Query.generated(
            node.location, freshness_violations(check, node.pipeline, positions)
        ),
        caveat=f"{_ONE_LOAD}, and judges by the position where none of them is newer",
    )
