"""`pz preview`: a node's first rows, with no sink written and no state changed."""

from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.graph import Graph, SinkNode, require_nodes
from pz_core.operations.runs import prepare_run


def prepare_preview(
    graph: Graph, name: str, rows: int, partition: str | None, *, fresh: bool
) -> tuple[str, Run]:
    """The node whose sample holds the rows, and the run that makes it."""
    require_nodes(graph, [name])
    node = graph.nodes[name]
    shown = node.pipeline if isinstance(node, SinkNode) else name
    request = RunRequest(
        preview_rows=rows, partition=partition, fresh=fresh, is_trial=True, leaves_no_trace=True
    )
    return shown, prepare_run(graph, [shown], request)
