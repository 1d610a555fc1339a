"""Which nodes a selection needs, what is done with each, and why."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import TypeVar

from pz_core.frozen import Frozen
from pz_core.graph import EntityNode, Graph, Kind, Node, SourceNode

N = TypeVar("N", bound=Node)


class Action(StrEnum):
    """What a run does with a node. `pz plan` prints these words, in this order."""

    READ = "read"
    BUILD = "build"
    CHECK = "check"
    WRITE = "write"


class Reason(StrEnum):
    SELECTED = "selected"
    NEEDED = "needed, not selected"


class PlannedNode(Frozen, kw_only=True):
    node: Node
    action: Action
    reason: Reason
    inputs: tuple[str, ...]
    """The nodes whose rows the action reads."""
    gates: tuple[str, ...]
    """The checks that must pass before it."""
    connection: str | None
    """The one that the action uses. Only these need their credentials."""

    @property
    def may_stand_in(self) -> bool:
        """Whether it is a source that need not be read, if the store has a result of it."""
        is_whole_source = isinstance(self.node, SourceNode) and not self.node.cursor
        return is_whole_source and self.reason is Reason.NEEDED

    @property
    def needs(self) -> tuple[str, ...]:
        return self.inputs + self.gates


class Plan(Frozen, kw_only=True):
    graph: Graph
    nodes: Mapping[str, PlannedNode]
    """The selection and all that it needs, by name, parents first."""

    def all(self, kind: type[N]) -> Iterator[N]:
        return self.graph.all(kind, self.nodes)

    @property
    def selected(self) -> frozenset[str]:
        names = (name for name, each in self.nodes.items() if each.reason is Reason.SELECTED)
        return frozenset(names)

    @property
    def connections(self) -> list[str]:
        return sorted({each.connection for each in self.nodes.values() if each.connection})

    @property
    def surely_used_connections(self) -> list[str]:
        """Those that the run uses whatever the store holds."""
        used = (each.connection for each in self.nodes.values() if not each.may_stand_in)
        return sorted({connection for connection in used if connection})


_ACTION_BY_KIND: dict[Kind, Action] = {
    "SourceLoad": Action.READ,
    "Pipeline": Action.BUILD,
    "Check": Action.CHECK,
    "SinkWrite": Action.WRITE,
}


def make_plan(graph: Graph, selected: Iterable[str], needed: Iterable[str] = ()) -> Plan:
    """`needed` nodes are planned as if a selected one read them."""
    reasons = dict.fromkeys(needed, Reason.NEEDED) | dict.fromkeys(selected, Reason.SELECTED)
    children_first = []
    for name in reversed(list(graph.nodes)):
        if name in reasons:
            planned = _decide(graph.nodes[name], reasons[name])
            children_first.append(planned)
            for parent in planned.needs:
                reasons.setdefault(parent, Reason.NEEDED)
    return Plan(graph=graph, nodes={each.node.name: each for each in reversed(children_first)})


def _decide(node: Node, reason: Reason) -> PlannedNode:
    """Choose the node's action. Only the parents that the action needs join the plan."""
    return PlannedNode(
        node=node,
        action=_ACTION_BY_KIND[node.kind],
        reason=reason,
        inputs=node.upstream,
        gates=node.gates,
        connection=node.connection if isinstance(node, EntityNode) else None,
    )
