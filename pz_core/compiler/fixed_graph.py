"""Holds a recompiled graph to the nodes and edges that an orchestrator has already been shown."""

from dataclasses import replace

from pz_core.errors import Code, ProjectError
from pz_core.graph import Graph, Node, SourceNode, with_alias_order, with_extra_order


def with_earlier_order(new: Graph, earlier: Graph) -> Graph:
    """`new` with the order that `earlier` had, even where a var has moved an entity."""
    if new.nodes.keys() != earlier.nodes.keys():
        return new  # `require_same_shape` refuses it.
    nodes = dict(new.nodes)
    for before in earlier.all(SourceNode):
        if before.also_written_by:
            source = new.get(SourceNode, before.name)
            writers = tuple(dict.fromkeys(before.also_written_by + source.also_written_by))
            nodes[source.name] = replace(source, also_written_by=writers)
    return with_extra_order(replace(new, nodes=with_alias_order(nodes)), earlier.extra_order)


def require_same_shape(new: Graph, earlier: Graph, cause: str) -> None:
    """Refuse a node or an edge that only one graph has. `cause` is the message's subject."""
    for name, node in new.nodes.items():
        if name not in earlier.nodes:
            raise _changed(node, f"{cause} would add {name}")
    for name, node in earlier.nodes.items():
        if name not in new.nodes:
            raise _changed(node, f"{cause} would remove {name}")
    for name, node in earlier.nodes.items():
        if set(node.parents) != set(new.nodes[name].parents):
            raise _changed(new.nodes[name], f"{cause} would change what {name} reads")


def _changed(node: Node, change: str) -> ProjectError:
    return ProjectError(
        node.location.problem(
            Code.GRAPH_CHANGED,
            f"{change}, and the graph is fixed before a run",
            "set such a var in project.yml or in load_definitions(vars=...), and keep "
            "ref(), source() and sink() out of branches on run_id or run_started_at",
        )
    )
