"""Adds the edges that order nodes without carrying rows, and sorts the graph."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from pz_core.compiler.graph import CheckNode, Graph, Node, SinkNode, SourceNode, reachable
from pz_core.compiler.names import sink_name
from pz_core.errors import Code, Location, ProjectError


def order_nodes(
    nodes: dict[str, Node], refs: Mapping[str, Mapping[str, Location]]
) -> dict[str, Node]:
    """`nodes` with gates and write-before-read edges, parents first."""
    nodes = _with_gates(nodes)
    _sorted(nodes, refs)  # A cycle of the user's own must not pass for a sink feeding itself.
    nodes = _with_write_order(nodes)
    return {name: nodes[name] for name in _sorted(nodes, refs)}


def with_extra_order(graph: Graph, after: Mapping[str, tuple[str, ...]]) -> Graph:
    """The graph in which each named node also comes after the listed ones."""
    if not after:
        return graph
    nodes = dict(graph.nodes)
    for name, parents in after.items():
        nodes[name] = replace(nodes[name], after=nodes[name].after + parents)
    return replace(graph, nodes=with_alias_order(nodes), extra_order=after)


def with_alias_order(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """`nodes`, parents first, with an order among those that are one entity under several names.

    It gives way to every other edge, and so never makes a cycle.
    """
    ordered = {
        name: replace(node, after_aliases=()) if node.after_aliases else node
        for name, node in nodes.items()
    }
    for first, second in _alias_pairs(nodes):
        if second in reachable([first], lambda name: _parents(ordered, name)):
            first, second = second, first
        later = ordered[second]
        ordered[second] = replace(later, after_aliases=(*later.after_aliases, first))
    return {name: ordered[name] for name in _sorted(ordered, {})}


def _alias_pairs(nodes: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    """Each in the order that is wanted: a write before a read, and writes by name."""
    writers: dict[str, list[str]] = {}
    for name in sorted(nodes):
        node = nodes[name]
        if isinstance(node, SourceNode):
            yield from ((sink, name) for sink in node.also_written_by)
        elif isinstance(node, SinkNode) and node.identity:
            writers.setdefault(node.identity, []).append(name)
    for sinks in writers.values():
        yield from combinations(sinks, 2)


def _with_gates(nodes: dict[str, Node]) -> dict[str, Node]:
    blocking: dict[str, list[str]] = {}
    for node in nodes.values():
        if isinstance(node, CheckNode) and node.blocking:
            blocking.setdefault(node.pipeline, []).append(node.name)
    gated = dict(nodes)
    for name, node in nodes.items():
        gates = tuple(check for parent in node.upstream for check in blocking.get(parent, ()))
        if gates and not isinstance(node, CheckNode):
            gated[name] = replace(node, gates=gates)
    return gated


def _with_write_order(nodes: dict[str, Node]) -> dict[str, Node]:
    """A read waits for the project's own write, unless that write needs the read."""
    writers = {
        node.name: sink
        for node in nodes.values()
        if isinstance(node, SourceNode)
        and (sink := sink_name(node.connection, node.entity)) in nodes
    }

    def parents(name: str) -> tuple[str, ...]:
        return (writers[name],) if name in writers else _parents(nodes, name)

    ordered = dict(nodes)
    for name, sink in writers.items():
        source = nodes[name]
        assert isinstance(source, SourceNode)
        if name in reachable([sink], parents):
            ordered[name] = replace(source, written_by=sink, reads_old_data=True)
            ordered[sink] = replace(nodes[sink], after=(name,))
        else:
            ordered[name] = replace(source, written_by=sink, after=(sink,))
    return ordered


def _parents(nodes: dict[str, Node], name: str) -> tuple[str, ...]:
    # A parent is missing when it has a problem of its own.
    return tuple(parent for parent in nodes[name].waits_for if parent in nodes)


def _sorted(nodes: dict[str, Node], refs: Mapping[str, Mapping[str, Location]]) -> list[str]:
    try:
        return list(
            TopologicalSorter({name: _parents(nodes, name) for name in nodes}).static_order()
        )
    except CycleError as error:
        cycle: list[str] = error.args[1][::-1]
    check = next((nodes[name] for name in cycle if isinstance(nodes[name], CheckNode)), None)
    source = next((nodes[name] for name in cycle if isinstance(nodes[name], SourceNode)), None)
    if source is not None:
        location, hint = source.location, "remove the entity's `deps` on what it feeds"
    elif check is None:
        location = refs.get(cycle[0], {}).get(cycle[1], nodes[cycle[0]].location)
        hint = "remove one of these ref() calls; to read earlier output, use source()"
    else:
        location = check.location
        hint = "a blocking check cannot ref what it holds back: write `blocking: false`"
    message = f"these depend on each other in a cycle: {' -> '.join(cycle)}"
    raise ProjectError(location.problem(Code.CYCLE, message, hint))
