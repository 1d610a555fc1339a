"""Which of a plan's pipelines and checks can give another result from the same parents."""

import re
import threading

from pz_core.engine.planning.plan import Plan
from pz_core.engine.reuse.decision import Parents
from pz_core.engine.reuse.keys import query_of, uses_run_values
from pz_core.graph import CheckNode, PipelineNode
from pz_core.parsing.steadiness import USES_RUN_VALUES, why_unsteady
from pz_core.project.checks import CustomSql, Expression, Freshness

_PARSED_TOGETHER = 32
_CHANGES_ZONE = re.compile(r"\bat\s+time\s+zone\b|\btimezone\s*\(", re.I)
_TIME_OF_DAY = re.compile(r"\b(time(?!\s+zone)|timetz|time_ns|make_time)\b", re.I)


class Steadiness:
    """It is asked only about nodes that run, so a run that reuses everything parses nothing."""

    def __init__(self, plan: Plan) -> None:
        self._graph = plan.graph
        self._to_parse: list[PipelineNode | CheckNode] = [*plan.all(PipelineNode)]
        self._to_parse += [
            c for c in plan.all(CheckNode) if isinstance(c.declared, CustomSql | Expression)
        ]
        self._places = {node.name: place for place, node in enumerate(self._to_parse)}
        self._reasons: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def why_not(self, node: PipelineNode | CheckNode, parents: Parents) -> str | None:
        """None if the node is steady."""
        if uses_run_values(self._graph, node):
            return USES_RUN_VALUES
        if isinstance(node, CheckNode) and isinstance(node.declared, Freshness):
            return "it depends on the time"
        if node.name not in self._places:
            return None  # pz wrote its SQL.
        if _may_move_time_of_day(query_of(node).sql, parents):
            return "it may move a time of day to another zone, which follows today's offset"
        with self._lock:
            if node.name not in self._reasons:
                self._parse_around(self._places[node.name])
            return self._reasons[node.name]

    def _parse_around(self, place: int) -> None:
        first = place - place % _PARSED_TOGETHER
        nodes = self._to_parse[first : first + _PARSED_TOGETHER]
        reasons = why_unsteady([query_of(n).sql for n in nodes], [n.upstream for n in nodes])
        self._reasons.update(zip((node.name for node in nodes), reasons, strict=True))


def _may_move_time_of_day(sql: str, parents: Parents) -> bool:
    if not _CHANGES_ZONE.search(sql):
        return False
    stored = [parent.rows for parent in parents.values() if parent.rows]
    types = [column.type for rows in stored for column in rows.columns]
    return any(map(_TIME_OF_DAY.search, [sql, *types]))
