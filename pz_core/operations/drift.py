"""`pz schema accept`: take the present columns of sources as right."""

from collections.abc import Sequence

from pz_core.engine.request import RunRequest
from pz_core.engine.run import Run
from pz_core.errors import bad_argument, suggest
from pz_core.graph import Graph, SourceNode
from pz_core.operations.runs import prepare_run


def prepare_accepting_shapes(graph: Graph, names: Sequence[str]) -> Run:
    """A run that reads the named sources, or all that declare no columns."""
    nodes = {}
    for source in graph.all(SourceNode):
        if not source.options.columns:
            nodes[source.full_name] = nodes[source.name] = source.name
    for name in names:
        if name not in nodes:
            hint = suggest(name, nodes, "see `pz ls`")
            raise bad_argument(f"'{name}' is no source without `columns`", hint)
    selected = [nodes[name] for name in names or nodes]
    return prepare_run(graph, selected, RunRequest(accepts_shapes=True, is_trial=True))
