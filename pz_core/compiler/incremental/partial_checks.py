"""Checks that mean something else on new rows than on a whole table."""

from collections.abc import Mapping
from dataclasses import replace

from pz_core.compiler.checks import freshness_violations
from pz_core.compiler.incremental.faults import READ_BACK
from pz_core.compiler.incremental.rows import Rows
from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, Node, SourceNode, variable, watermark_variable
from pz_core.parsing.query import Query
from pz_core.project.checks import CustomSql, Freshness, Relationships, RowCount, Unique

_ONE_LOAD = "sees only the rows of one load"


def with_partial_checks(
    nodes: Mapping[str, Node], new_rows: Mapping[str, Rows], warnings: list[Problem]
) -> dict[str, Node]:
    """Give each such check its caveat, and warn of it."""
    partial = {name for name, rows in new_rows.items() if rows.new_in}
    partial |= {name for name, n in nodes.items() if isinstance(n, SourceNode) and n.narrowed}
    result = dict(nodes)
    for node in nodes.values():
        if not isinstance(node, CheckNode) or partial.isdisjoint(node.upstream):
            continue
        if isinstance(node.declared, CustomSql):  # No warning, since its author may well know.
            if node.subject in partial:
                result[node.name] = replace(node, caveat=_ONE_LOAD)
            continue
        check = _against_new_rows(node, partial)
        if not check.caveat and node.subject in partial:
            check = _on_new_rows(node, nodes[node.subject], new_rows)
        if check.caveat:
            result[node.name] = check
        # The position makes a source's freshness mean what it would on the whole table.
        uses_position = check.violations is not node.violations
        is_judged_rightly = uses_position and isinstance(nodes[node.subject], SourceNode)
        if check.caveat and not is_judged_rightly:
            hint = f"to check all the rows, {READ_BACK.format('put the check')}"
            message = f"{node.short_name} on {node.subject} {check.caveat}"
            warnings.append(node.location.problem(Code.INCREMENTAL_GAP, message, hint))
    return result


def _against_new_rows(node: CheckNode, partial: set[str]) -> CheckNode:
    if not isinstance(node.declared, Relationships):
        return node
    others = [name for name in node.upstream[1:] or [node.subject] if name in partial]
    if not others:
        return node
    caveat = f"{_ONE_LOAD} of {others[0]}, so it fails a row that refers to an earlier one"
    return replace(node, caveat=caveat)


def _sources_by_cursor(column: str, subject: Node, new_rows: Mapping[str, Rows]) -> list[str]:
    """The sources whose cursor this column of the subject is."""
    if isinstance(subject, SourceNode):
        return [subject.name] if column.lower() == (subject.cursor or "").lower() else []
    rows = new_rows[subject.name]
    stored = rows.columns.get(column)
    return sorted(source for cursor, source in rows.cursors.items() if cursor in stored)


def _on_new_rows(node: CheckNode, subject: Node, new_rows: Mapping[str, Rows]) -> CheckNode:
    check = node.declared
    if isinstance(check, Unique):
        return replace(node, caveat=f"{_ONE_LOAD}, so it passes a key that an earlier load had")
    if isinstance(subject, SourceNode) and not isinstance(check, Freshness | RowCount):
        return replace(node, caveat=f"{_ONE_LOAD}, so it passes a row that its cursor leaves out")
    if isinstance(check, RowCount):
        return replace(node, caveat=f"{_ONE_LOAD}, so it does not count those of earlier loads")
    if not isinstance(check, Freshness):
        return node
    sources = _sources_by_cursor(check.column, subject, new_rows)
    if not sources:
        return replace(node, caveat=f"{_ONE_LOAD}, so it fails whenever nothing is new")
    positions = [variable(watermark_variable(source)) for source in sources]
    return replace(
        node,
        violations=Query.generated(
            node.location, freshness_violations(check, node.subject, positions)
        ),
        caveat=f"{_ONE_LOAD}, and judges by the position where none of them is newer",
    )
