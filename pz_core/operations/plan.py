"""`pz plan`: what a run of a selection would do."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from pz_core.connectors.api import Context
from pz_core.engine.connections import Connections
from pz_core.engine.extract.full import quickest_request
from pz_core.engine.planning.plan import Action, Plan, PlannedNode, Reason, make_plan
from pz_core.engine.planning.tasks import plan_tasks
from pz_core.engine.planning.windows import plan_windows
from pz_core.engine.request import RunRequest
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import CheckNode, Graph, PipelineNode, SinkNode, SourceNode
from pz_core.operations.run_values import with_run_values
from pz_core.operations.targets import refuse_shared_sinks

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.engine.reuse.forecast import Forecast

REUSE = "reuse"


class PlanLine(NamedTuple):
    action: str
    node: str
    how: str
    reasons: list[str]
    """Why the node is in the plan, unless it was selected, and why it is reused or not."""


def describe_plan(
    graph: Graph, selected: Collection[str], request: RunRequest
) -> tuple[list[PlanLine], list[Problem]]:
    """A line for each node, grouped by action, and warnings. Needs no source's credentials."""
    refuse_shared_sinks(graph, selected)
    graph = with_run_values(graph, "plan", datetime.now(UTC))
    plan, connections, context = make_plan(graph, selected), Connections(graph), Context()
    forecasts = _forecasts(plan, request, connections, context)
    lines = []
    for name, planned in plan.nodes.items():
        action: str = planned.action
        reasons: list[str] = [] if planned.reason is Reason.SELECTED else [planned.reason]
        if found := forecasts.get(name):
            if found.is_reused:
                action, reasons = REUSE, []
            reasons.append(connections.scrubber.text(found.reason))
        how = "" if action == REUSE else _how(graph, planned, connections)
        lines.append(PlanLine(action, name, how, reasons))
    order = [REUSE, *Action]
    warnings = [each for each in context.warnings if each.code == Code.STORE]
    return sorted(lines, key=lambda line: order.index(line.action)), warnings


def _forecasts(
    plan: Plan, request: RunRequest, connections: Connections, context: Context
) -> dict[str, "Forecast"]:
    if plan.graph.project.settings.store is None:
        return {}
    from pz_core.engine.reuse.forecast import forecast
    from pz_core.engine.reuse.reuse import Reuse

    windows = plan_windows(plan, request.partition, datetime.now(UTC))
    reuse = Reuse(plan, request, "plan", connections)
    return forecast(reuse, plan_tasks(plan, {}, windows), context)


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
    if source.is_python_asset:
        return "from the store"
    if source.cursor and source.narrowed:
        return f"new rows by {source.cursor}"
    if source.cursor:
        return f"in full, since not every reader is bounded by {source.cursor}"
    if source.options.sync and source.is_mirrored:
        return "changes from its log" if source.options.sync.mode == "cdc" else "changes"
    if source.partitioning:
        return f"windows of {source.options.window_column}"
    try:
        connector = connections[source.connection]
    except ProjectError:
        return "in full"
    is_kept = graph.project.settings.store is not None
    request = quickest_request(graph, source, connector, every_column=is_kept)
    if request.in_place:
        return "in place, with no copy"
    return "in full" if request.used_columns is None else "every row, and only the columns used"
