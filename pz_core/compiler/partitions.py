"""Spreads partitionings through the graph, and refuses what would lose or repeat rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, Node, PipelineNode, SinkNode, SourceNode
from pz_core.parsing.query import Query

WINDOW_EDGES = ("partition_start", "partition_end")

_ADD = "add `partitions: { every: day, start: 2026-01-01 }` to its sidecar"
_READ_SINK = "give that a sink, and read the sink with source()"
_READ_AGAIN = "leave out window_column, and let each reader filter by its own window"


def with_partitions(nodes: dict[str, Node], problems: list[Problem]) -> dict[str, Node]:
    """A node takes the partitioning of its parents, and a windowed source that of its reader."""
    result: dict[str, Node] = {}
    incremental: dict[str, str] = {}  # For a node with only new rows, the source that they are of.
    for name, node in nodes.items():
        if _is_check_of_windowed_source(node, nodes):
            result[name] = node
            continue
        parents = [result[parent] for parent in node.upstream if parent in result]
        node = _with_inherited(node, parents)
        result[name] = node
        if isinstance(node, SourceNode) and node.cursor:
            incremental[name] = node.full_name
        for parent in parents:
            if parent.name in incremental:
                incremental[name] = incremental[parent.name]
        if len(parents) == len(node.upstream):  # A missing parent is already reported.
            problems += _problems(node, parents, incremental)
    for reader in list(result.values()):
        for source in map(result.get, reader.upstream):
            if _is_windowed(source) and reader.partitioning:
                problems += _two_readers(source, reader)
                result[source.name] = replace(source, partitioning=reader.partitioning)
    for node in nodes.values():
        if _is_check_of_windowed_source(node, nodes):
            result[node.name] = replace(node, partitioning=result[node.upstream[0]].partitioning)
    for node in result.values():
        problems += _mixed_parents(node, result)
        if _is_windowed(node):
            problems += _mixed_time_zones(node, result)
    return result


def _is_windowed(node: Node | None) -> TypeGuard[SourceNode]:
    return isinstance(node, SourceNode) and node.options.window_column is not None


def _is_check_of_windowed_source(node: Node, nodes: dict[str, Node]) -> bool:
    """It is run for the source's windows, which are known only once all its readers are."""
    return isinstance(node, CheckNode) and _is_windowed(nodes.get(node.subject))


def _with_inherited(node: Node, parents: list[Node]) -> Node:
    if node.partitioning:
        return node
    if isinstance(node, CheckNode):  # It follows its own pipeline, and none that it refs.
        parents = parents[:1]
    inherited = next((parent.partitioning for parent in parents if parent.partitioning), None)
    return replace(node, partitioning=inherited) if inherited else node


def _problems(node: Node, parents: list[Node], incremental: dict[str, str]) -> Iterator[Problem]:
    if isinstance(node, SinkNode):
        yield from _sink_problems(node)
    elif node.partitioning:
        is_reported_above = any(p.partitioning and p.name in incremental for p in parents)
        if node.name in incremental and not is_reported_above:
            message = f"{node.name} is partitioned, and {incremental[node.name]} is incremental"
            hint = "give the source a window_column in the place of its sync or watermark()"
            yield _problem(node, message, hint)
    elif isinstance(node, PipelineNode):
        yield from _unpartitioned_problems(node, node.query, parents)
    elif isinstance(node, CheckNode):
        yield from _unpartitioned_problems(node, node.violations, parents)


def _unpartitioned_problems(node: Node, query: Query, parents: list[Node]) -> Iterator[Problem]:
    # An edge has a second variable, as in partition_start.date.
    if any(name.startswith(WINDOW_EDGES) for name in query.variables):
        yield _problem(node, f"{node.name} uses a partition's window, and is not partitioned", _ADD)
    for parent in parents:
        if parent.partitioning or _is_windowed(parent):
            message = f"{node.name} is not partitioned, and would see one window of {parent.name}"
            whole = _READ_SINK if isinstance(parent, PipelineNode) else _READ_AGAIN
            yield _problem(node, message, f"{_ADD}, or {whole}")


def _sink_problems(sink: SinkNode) -> Iterator[Problem]:
    options = sink.options
    if sink.partitioning is None:
        if options.window_column:
            message = f"{sink.name} has a window_column, and {sink.pipeline} is not partitioned"
            yield _problem(sink, message, _ADD)
    elif sink.strategy.removes_other_rows and not options.window_column:
        message = f"each window would replace all of {sink.name}"
        yield _problem(sink, message, "add window_column: '<time column>'")
    elif sink.acts_on_other_rows and not options.window_column:
        message = f"each window would delete the keys of all others from {sink.name}"
        yield _problem(sink, message, "add window_column: '<time column>'")
    elif sink.strategy.duplicates_on_repeat and not options.duplicates:
        message = f"running a window again would add its rows to {sink.name} twice"
        hint = "write strategy: 'replace' with a window_column, or add duplicates: 'accept'"
        yield _problem(sink, message, hint)


def _two_readers(source: SourceNode, reader: Node) -> Iterator[Problem]:
    if _differ(source, reader):
        message = (
            f"{reader.name} has partitions {reader.partitioning}, and {source.full_name} is "
            f"already read in windows {source.partitioning}"
        )
        yield _problem(reader, message, f"give both readers one partitioning, or {_READ_AGAIN}")


def _mixed_parents(node: Node, nodes: dict[str, Node]) -> Iterator[Problem]:
    """A pipeline has a result only for the windows that were run, and a sink holds them all."""
    for parent in map(nodes.get, node.upstream):
        if isinstance(parent, PipelineNode) and _differ(node, parent):
            assert node.partitioning is not None
            message = (
                f"{node.name} has partitions {node.partitioning}, and reads {parent.name}, which "
                f"has {parent.partitioning}"
            )
            hint = f"give both one partitioning, or {_READ_SINK}"
            yield node.partitioning.at().problem(Code.BAD_PARTITIONS, message, hint)


def _mixed_time_zones(source: SourceNode, nodes: dict[str, Node]) -> Iterator[Problem]:
    """Dagster cannot map the windows of one zone to those of another."""
    sink = nodes.get(source.written_by or "")
    if source.after and sink and sink.partitioning and source.partitioning:
        zones = sink.partitioning.timezone, source.partitioning.timezone
        if zones[0] != zones[1]:
            message = f"{sink.name} is written in windows of {zones[0]}, and read in {zones[1]}"
            hint = "give both one timezone, or leave out window_column and filter in the SQL"
            yield _problem(source, message, hint)


def _differ(one: Node, other: Node) -> bool:
    # As texts, since models that were written on different lines are unequal.
    return len({str(node.partitioning) for node in (one, other) if node.partitioning}) > 1


def _problem(node: Node, message: str, hint: str) -> Problem:
    return node.location.problem(Code.BAD_PARTITIONS, message, hint)
