"""`pz plan`: what a run of a selection would do."""

from collections.abc import Iterable
from typing import NamedTuple

from pz_core.engine.connections import Connections
from pz_core.engine.extract.full import quickest_request
from pz_core.engine.planning.plan import Action, PlannedNode, Reason, make_plan
from pz_core.errors import ProjectError
from pz_core.graph import CheckNode, Graph, PipelineNode, SinkNode, SourceNode
from pz_core.operations.targets import refuse_shared_sinks


class PlanLine(NamedTuple):
    action: str
    node: str
    how: str
    reason: str | None
    """Why the node is in the plan, unless it was selected."""


def describe_plan(graph: Graph, selected: Iterable[str]) -> list[PlanLine]:
    """A line for each node, grouped by action. Needs no credentials."""
    refuse_shared_sinks(graph, selected)
    plan, connections = make_plan(graph, selected), Connections(graph)
    return [
        PlanLine(
            action=action,
            node=name,
            how=_how(graph, planned, connections),
            reason=None if planned.reason is Reason.SELECTED else planned.reason,
        )
        for action in Action
        for name, planned in plan.nodes.items()
        if planned.action is action
    ]


def _how(graph: Graph, planned: PlannedNode, connections: Connections) -> str:
    match planned.action, planned.node:
        case Action.READ, SourceNode() as node:
            return f"{node.connector}, {_extent(graph, node, connections)}"
        case Action.BUILD, PipelineNode() as node:
            return node.materialization
        case Action.CHECK, CheckNode() as node:
            return "blocking" if node.blocking else node.severity
        case Action.WRITE, SinkNode() as node:
            return f"{node.connector}, {node.strategy.name}"
    raise NotImplementedError(planned.action)


def _extent(graph: Graph, source: SourceNode, connections: Connections) -> str:
    if source.cursor and source.narrowed:
        return f"new rows by {source.cursor}"
    if source.cursor:
        return f"in full, since not every reader is bounded by {source.cursor}"
    if source.partitioning:
        return f"windows of {source.options.window_column}"
    try:
        connector = connections[source.connection]
    except ProjectError:
        return "in full"
    request = quickest_request(graph, source, connector, every_column=False)
    if request.in_place:
        return "in place, with no copy"
    return "in full" if request.used_columns is None else "every row, and only the columns used"
