"""Adds the edges that order nodes without carrying rows."""

from collections.abc import Mapping
from dataclasses import replace

from pz_core.errors import Location
from pz_core.graph import (
    CheckNode,
    Node,
    SourceNode,
    parents_first,
    present_parents,
    reachable,
    sink_name,
)


def with_gates(nodes: dict[str, Node]) -> dict[str, Node]:
    """Make the readers of a pipeline or a source wait for its blocking checks."""
    blocking: dict[str, list[str]] = {}
    for node in nodes.values():
        if isinstance(node, CheckNode) and node.blocking:
            blocking.setdefault(node.subject, []).append(node.name)
    gated = dict(nodes)
    for name, node in nodes.items():
        gates = tuple(check for parent in node.upstream for check in blocking.get(parent, ()))
        if gates and not isinstance(node, CheckNode):
            gated[name] = replace(node, gates=gates)
    return gated


def with_write_order(
    nodes: dict[str, Node], refs: Mapping[str, Mapping[str, Location]]
) -> dict[str, Node]:
    """Make a read wait for the project's own write, unless that write needs the read.

    The result has parents first. A cycle is refused, at its place in `refs`.
    """
    parents_first(nodes, refs)  # A cycle of the user's own must not pass for a sink feeding itself.
    writers = {}
    for node in nodes.values():
        if isinstance(node, SourceNode):
            sink = sink_name(node.connection, node.entity)
            if sink in nodes:
                writers[node.name] = sink

    def parents(name: str) -> tuple[str, ...]:
        return (writers[name],) if name in writers else present_parents(nodes, name)

    ordered = dict(nodes)
    for name, sink in writers.items():
        source = nodes[name]
        assert isinstance(source, SourceNode)
        if name in reachable([sink], parents):
            ordered[name] = replace(source, written_by=sink, reads_old_data=True)
            ordered[sink] = replace(nodes[sink], after=(name,))
        else:
            ordered[name] = replace(source, written_by=sink, after=(sink,))
    return {name: ordered[name] for name in parents_first(ordered, refs)}
