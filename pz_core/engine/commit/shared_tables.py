"""Guards the positions of sinks that share one table, for the time when that table is dropped."""

from collections import defaultdict
from contextlib import suppress

from pz_core.connectors.api import Stage
from pz_core.engine.commit.destinations import new_destination
from pz_core.engine.commit.lease import Lease
from pz_core.engine.planning.plan import Plan
from pz_core.errors import ConnectorError
from pz_core.graph import SinkNode


def shared_with_increments(plan: Plan) -> dict[str, list[SinkNode]]:
    """For each planned sink that has any, the other incremental sinks of its entity."""
    by_identity: dict[str | None, list[SinkNode]] = defaultdict(list)
    for sink in plan.graph.all(SinkNode):
        if sink.identity and sink.is_incremental:
            by_identity[sink.identity].append(sink)
    return {
        sink.name: others
        for sink in plan.all(SinkNode)
        if (others := [each for each in by_identity[sink.identity] if each.name != sink.name])
    }


def doubt_others_if_table_is_gone(
    plan: Plan, lease: Lease, others: list[SinkNode], stage: Stage
) -> None:
    """Once this sink has made the table again, they could not see that their rows are gone."""
    with suppress(ConnectorError):  # Its write meets the same fault, and reports it.
        request = lease.request(token="")
        survey = lease.retrying(lambda: lease.connector.survey(request, None, stage), stage)
        if survey and survey.is_table and not survey.exists:
            place = new_destination(plan.graph, lease.sink, lease.connector)
            for other in others:
                lease.state.put_destination_in_doubt(other.name, place)
