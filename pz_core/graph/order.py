"""Sorts nodes, parents first, and adds the edges that come from outside the project's SQL."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from pz_core.errors import Code, Location, ProjectError
from pz_core.graph.graph import Graph, reachable
from pz_core.graph.nodes import CheckNode, Node, SinkNode, SourceNode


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
        if second in reachable([first], lambda name: present_parents(ordered, name)):
            first, second = second, first
        later = ordered[second]
        ordered[second] = replace(later, after_aliases=(*later.after_aliases, first))
    return {name: ordered[name] for name in parents_first(ordered, {})}


def has_aliases(nodes: Mapping[str, Node]) -> bool:
    return any(_alias_pairs(nodes))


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


def present_parents(nodes: dict[str, Node], name: str) -> tuple[str, ...]:
    """A parent is missing when it has a problem of its own."""
    return tuple(parent for parent in nodes[name].waits_for if parent in nodes)


def parents_first(nodes: dict[str, Node], refs: Mapping[str, Mapping[str, Location]]) -> list[str]:
    """Raises for a cycle. `refs` has the place of each `ref()`, by pipeline and by parent."""
    try:
        return list(
            TopologicalSorter({name: present_parents(nodes, name) for name in nodes}).static_order()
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
