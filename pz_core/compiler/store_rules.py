"""Finds the mistakes that a project can make only while its store is on."""

import re
from collections.abc import Collection, Iterator, Sequence

from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, Graph, PipelineNode, SourceNode
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import Query
from pz_core.parsing.steadiness import USES_RUN_VALUES, why_unsteady
from pz_core.parsing.trees import walk
from pz_core.project.triggers import Trigger

_STAGED_NAME = re.compile(r'\bstaging"?\s*\.\s*"?(\w+)', re.I)


def reads_with_no_edge(graph: Graph) -> Iterator[Problem]:
    """Of the stored results, a node's SQL is given only those of its parents."""
    names = {name.lower(): name for name in graph.nodes}
    queries = [(node, node.query) for node in graph.all(PipelineNode)]
    checks = [(node, node.violations) for node in graph.all(CheckNode)]
    for node, query in (*queries, *checks):
        strangers = {name.lower() for name in _STAGED_NAME.findall(query.sql)} & names.keys()
        strangers -= {name.lower() for name in node.upstream}
        if not strangers:
            continue
        for name in sorted(strangers & _staged_tables(query)):
            yield query.locate_word(name).problem(
                Code.UNKNOWN_REF,
                f"{node.name} reads staging.{names[name]}, which is no source() or ref() of its",
                "write that call in its place, so that the store knows what it depends on",
            )


def _staged_tables(query: Query) -> set[str]:
    """The text alone can mislead, in a comment or where `staging` is a table's alias."""
    tree = Parser().tree(query.sql) or {}
    tables = [node for node in walk(tree) if node.get("type") == "BASE_TABLE"]
    return {t["table_name"].lower() for t in tables if t["schema_name"].lower() == "staging"}


def never_refreshed(
    graph: Graph, selections: Sequence[tuple[Trigger, set[str]]]
) -> Iterator[Problem]:
    """What no trigger selects, and whose first stored result would therefore stand in for good."""
    selected = {name for _, nodes in selections for name in nodes}
    rebuilt = {node.name for node in graph.all(PipelineNode, graph.beside_increments(selected))}
    for trigger, nodes in selections:
        needed = graph.needed_by(nodes)
        for what, selector in _ageing(graph, graph.ordered(needed - selected - rebuilt)):
            yield trigger.at("name").problem(
                Code.NEVER_SELECTED,
                f"'{trigger.name}' depends on {what}, which no schedule or sensor selects, so its "
                "stored result only grows older",
                f"add {selector} to a `select`, or put a + before what reads it",
            )


def _ageing(graph: Graph, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each of these nodes that can change by itself, in words and as a selector."""
    for source in graph.all(SourceNode, names):
        if source.is_python_asset:  # It may have a schedule of its own.
            continue
        # These kinds are read whenever they have changed or have a new window, selected or not.
        if not (source.cursor or source.writers or source.partitioning):
            yield source.full_name, f"source:{source.full_name}"
    for node in graph.all(PipelineNode, names):
        if node.name in graph.below_increments:
            continue
        [cause] = why_unsteady([node.query.sql], [node.upstream])
        if any(stand_in in node.query.sql for stand_in in NO_RUN.values()):
            cause = USES_RUN_VALUES
        if cause and not node.partitioning:
            yield f"{node.name} ({cause})", node.name
