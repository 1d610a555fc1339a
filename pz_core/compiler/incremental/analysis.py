"""Follows each incremental read through the graph, and warns of the faults that reach a sink."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pz_core.compiler.incremental.conditions import Conditions, Floor
from pz_core.compiler.incremental.faults import Faults
from pz_core.compiler.incremental.follower import Follower
from pz_core.compiler.incremental.rows import Fault, Rows
from pz_core.compiler.incremental.scope import Columns
from pz_core.compiler.incremental.terms import Column, Period, Stored, follows_from, stored_in
from pz_core.compiler.mirrors import mirror_hint
from pz_core.errors import Code, Location, Problem
from pz_core.graph import Node, PipelineNode, SinkNode, SourceNode, reachable
from pz_core.parsing.parser import Parser
from pz_core.parsing.trees import root_of, walk


@dataclass
class Analysis:
    nodes: Mapping[str, Node]
    """Parents first."""
    parser: Parser
    new_rows: dict[str, Rows] = field(default_factory=dict)
    """Those of each source and pipeline that holds only what is new."""

    def __post_init__(self) -> None:
        for node in self.nodes.values():
            if isinstance(node, SourceNode) and node.cursor and _is_synced(node):
                self.new_rows[node.name] = _synced(node.name, node.cursor)
            elif isinstance(node, PipelineNode) and (
                node.filters or not self.new_rows.keys().isdisjoint(node.upstream)
            ):
                self.new_rows[node.name] = self._follow(node)

    def warnings(self) -> Iterator[Problem]:
        reported: set[Fault] = set()
        for sink in self.nodes.values():
            if not isinstance(sink, SinkNode) or sink.pipeline not in self.new_rows:
                continue
            rows = self.new_rows[sink.pipeline]
            for fault in rows.faults:
                effect = fault.effects.under(sink.strategy)
                if (
                    effect is None
                    or fault in reported
                    or _is_harmless_for_merge_keys(fault, sink, rows)
                ):
                    continue
                reported.add(fault)
                message = f"{fault.cause}, so {effect} {sink.name}"
                hint = f"{self._mirror_hint(sink)}\nor {fault.mend}"
                yield _locate(fault).problem(Code.INCREMENTAL_GAP, message, hint)

    def _mirror_hint(self, sink: SinkNode) -> str:
        source = self.nodes[sink.follows[0]]
        assert isinstance(source, SourceNode)
        return mirror_hint(source)

    def _follow(self, node: PipelineNode) -> Rows:
        faults = Faults(node.query, self.nodes)
        tree = self.parser.tree(node.query.sql)
        parents = {name.lower(): name for name in node.upstream}
        if tree is None:
            return self._without_tree(node, faults)

        def staged(name: str) -> Rows:
            if name not in parents:
                return Rows.of_table()
            return self.new_rows.get(parents[name]) or Rows.of_table(self._sources(parents[name]))

        floors = {
            each.name: Floor(own.source, self.parser.expression(each.bound), each.operator == ">=")
            for own in node.filters
            for each in own.comparisons
            if each.is_floor
        }
        root = root_of(tree)
        try:
            rows = Follower(staged, Conditions(floors, faults)).query(root)
        except RecursionError:
            return self._without_tree(node, faults)
        if node.filters and not rows.new_in and not rows.faults:
            calls = (each for each in walk(root) if each.get("function_name") == "getvariable")
            rows = rows.with_faults(faults.loose_watermark(next(calls)))
        for column, term in rows.ceilings:
            if not stored_in(column).isdisjoint(rows.cursors) and _grows_with_stored(column):
                rows = rows.with_faults(faults.ceiling(term))
        return replace(rows, whole_joins=(), whole_windows=(), ceilings=())

    def _without_tree(self, node: PipelineNode, faults: Faults) -> Rows:
        """Guess the rows of a query that has no tree: a very deep one, or a PIVOT without IN."""
        rows = Rows()
        for parent in node.upstream:
            rows = rows.beside(self.new_rows.get(parent, Rows()))
        if re.search(r"\bpivot\b", node.query.sql, re.I):
            rows = rows.with_faults(faults.partial_groups({}, "PIVOT", rows, ()))
        return replace(rows, columns=Columns(rest=tuple(rows.tables)), whole_by=())

    def _sources(self, name: str) -> set[str]:
        """The sources whose rows reach the node."""

        def parents(child: str) -> tuple[str, ...]:
            return self.nodes[child].upstream if child in self.nodes else ()

        above = reachable([name], parents)
        return {each for each in above if isinstance(self.nodes.get(each), SourceNode)}


def _is_synced(source: SourceNode) -> bool:
    return source.options.sync is not None and source.options.sync.mode == "incremental"


def _synced(source: str, cursor_name: str) -> Rows:
    rows = Rows.of_table([source])
    [table] = rows.tables
    cursor = Stored(table, cursor_name.lower())
    return replace(
        rows,
        new_in=frozenset([source]),
        cursors={cursor: source},
        whole_by=(frozenset([cursor]),),
    )


def _grows_with_stored(column: Column) -> bool:
    """Whether it rises with a stored column. A day, month or year does; the hour wraps around."""
    return any(
        isinstance(term, Stored) or (isinstance(term, Period) and "year" in term.fields)
        for term in column
    )


def _is_harmless_for_merge_keys(fault: Fault, sink: SinkNode, rows: Rows) -> bool:
    """Whether the fault picks the latest row for just the keys that the sink merges by."""
    if fault.unless_merged_by is None:
        return False
    keys = map(rows.columns.get, sink.options.keys)
    return follows_from(keys, fault.unless_merged_by, rows.equal)


def _locate(fault: Fault) -> Location:
    offsets = (node.get("query_location") for node in walk(fault.at))
    size = len(fault.query.sql.encode())
    offset = next((each for each in offsets if each is not None and each < size), None)
    return fault.query.locate_error(offset, 0, "")
