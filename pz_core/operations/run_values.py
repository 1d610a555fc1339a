"""A graph as one run sees it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pz_core.compiler.compile import recompile
from pz_core.engine.events import timestamp
from pz_core.graph import Graph


def with_run_values(graph: Graph, run_id: str, started_at: datetime) -> Graph:
    if not graph.uses_run_values:
        return graph
    return recompile(graph, run_values={"run_id": run_id, "run_started_at": timestamp(started_at)})


def with_vars(graph: Graph, variables: Mapping[str, Any]) -> Graph:
    """The graph for one run's own vars. Raises if they would change a node or an edge."""
    return recompile(graph, vars=variables) if variables else graph
