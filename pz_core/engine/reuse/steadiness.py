"""Which of a plan's pipelines and checks can give another result from the same parents."""

import threading

from pz_core.engine.planning.plan import Plan
from pz_core.engine.reuse.keys import query_of, uses_run_values
from pz_core.graph import CheckNode, PipelineNode
from pz_core.parsing.steadiness import why_unsteady
from pz_core.project.checks import CustomSql, Freshness

_PARSED_TOGETHER = 32


class Steadiness:
    """It is asked only about nodes that run, so a run that reuses everything parses nothing."""

    def __init__(self, plan: Plan) -> None:
        self._graph = plan.graph
        self._to_parse: list[PipelineNode | CheckNode] = [*plan.all(PipelineNode)]
        self._to_parse += [c for c in plan.all(CheckNode) if isinstance(c.declared, CustomSql)]
        self._places = {node.name: place for place, node in enumerate(self._to_parse)}
        self._reasons: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def why_not(self, node: PipelineNode | CheckNode) -> str | None:
        """None if the node is steady."""
        if uses_run_values(self._graph, node):
            return "it uses the run's id or starting time"
        if isinstance(node, CheckNode) and isinstance(node.declared, Freshness):
            return "it depends on the time"
        if node.name not in self._places:
            return None  # pz wrote its SQL.
        with self._lock:
            if node.name not in self._reasons:
                self._parse_around(self._places[node.name])
            return self._reasons[node.name]

    def _parse_around(self, place: int) -> None:
        first = place - place % _PARSED_TOGETHER
        nodes = self._to_parse[first : first + _PARSED_TOGETHER]
        reasons = why_unsteady([query_of(n).sql for n in nodes], [n.upstream for n in nodes])
        self._reasons.update(zip((node.name for node in nodes), reasons, strict=True))
