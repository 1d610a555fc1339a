"""Spreads partitionings through the graph, and refuses what would lose or repeat rows."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, Node, PipelineNode, SinkNode, SourceNode, find_flows

WINDOW_EDGES = ("partition_start", "partition_end")

_ADD = "add `partitions: { every: day, start: 2026-01-01 }` to its sidecar"


def with_partitions(nodes: dict[str, Node], problems: list[Problem]) -> dict[str, Node]:
    """`nodes` has parents first."""
    result: dict[str, Node] = {}
    incremental: dict[str, str] = {}
    for name, node in nodes.items():
        parents = [result[parent] for parent in node.upstream if parent in result]
        owners = parents[:1] if isinstance(node, CheckNode) else parents
        inherited = next((each.partitioning for each in owners if each.partitioning), None)
        result[name] = node = (
            replace(node, partitioning=inherited) if inherited and not node.partitioning else node
        )
        if isinstance(node, SourceNode) and node.cursor:
            incremental[name] = node.full_name
        for parent in parents:
            if parent.name in incremental:
                incremental[name] = incremental[parent.name]
        if len(parents) == len(node.upstream):
            found = _problems(node, parents, incremental)
            problems += [node.location.problem(Code.BAD_PARTITIONS, *each) for each in found]
    for node in list(result.values()):
        for source in map(result.get, node.upstream):
            if isinstance(source, SourceNode) and source.options.window_column:
                result[source.name] = replace(source, partitioning=node.partitioning)
    if any(node.partitioning for node in nodes.values()):
        problems += _mixed_flows(nodes)
    return result


def _problems(
    node: Node, parents: list[Node], incremental: dict[str, str]
) -> Iterator[tuple[str, str]]:
    if isinstance(node, SinkNode):
        yield from _sink_problems(node)
    elif node.partitioning:
        if node.name in incremental and not any(
            p.partitioning and p.name in incremental for p in parents
        ):
            message = f"{node.name} is partitioned, and {incremental[node.name]} is incremental"
            yield message, "give the source a window_column in the place of its sync or watermark()"
    elif isinstance(node, PipelineNode | CheckNode):
        query = node.query if isinstance(node, PipelineNode) else node.violations
        if any(f"getvariable('{edge}" in query.sql for edge in WINDOW_EDGES):
            yield f"{node.name} uses a partition's window, and is not partitioned", _ADD
        for parent in parents:
            if parent.partitioning or (
                isinstance(parent, SourceNode) and parent.options.window_column
            ):
                message = (
                    f"{node.name} is not partitioned, and would see one window of {parent.name}"
                )
                yield message, f"{_ADD}, or read the whole under another entity name"


def _sink_problems(sink: SinkNode) -> Iterator[tuple[str, str]]:
    options = sink.options
    if sink.partitioning is None:
        if options.window_column:
            yield f"{sink.name} has a window_column, and {sink.pipeline} is not partitioned", _ADD
    elif options.strategy == "replace" and not options.window_column:
        yield f"each window would replace all of {sink.name}", "add window_column: '<time column>'"
    elif options.strategy == "append" and not options.duplicates:
        hint = "write strategy: 'replace' with a window_column, or add duplicates: 'accept'"
        yield f"running a window again would add its rows to {sink.name} twice", hint


def _mixed_flows(nodes: dict[str, Node]) -> Iterator[Problem]:
    for flow in find_flows(nodes):
        declared = [(name, found) for name in sorted(flow) if (found := nodes[name].partitioning)]
        for name, found in declared[1:]:
            if str(found) != str(declared[0][1]):
                message = f"{name} has partitions {found}, and {declared[0][0]} {declared[0][1]}"
                yield found.at().problem(
                    Code.BAD_PARTITIONS, message, "give one flow one partitioning"
                )
