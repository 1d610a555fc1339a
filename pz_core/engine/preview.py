"""A node's first rows, with no sink written and nothing recorded."""

from pz_core.engine.options import RunOptions
from pz_core.engine.runner import Run, prepare_run
from pz_core.graph import Graph, SinkNode, require_nodes


def preview(graph: Graph, name: str, rows: int, partition: str | None) -> tuple[str, Run]:
    """The node whose sample holds the rows, and the run that makes it."""
    require_nodes(graph, [name])
    node = graph.nodes[name]
    shown = node.pipeline if isinstance(node, SinkNode) else name
    return shown, prepare_run(
        graph, [shown], RunOptions(preview_rows=rows, partition=partition, leaves_no_trace=True)
    )
