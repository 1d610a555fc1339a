"""Guards the positions of sinks that share one table, for the time when that table is dropped."""

from collections import defaultdict
from contextlib import suppress

from pz_core.connectors.api import Stage
from pz_core.engine.commit.destinations import new_destination
from pz_core.engine.commit.lease import Lease, Leases
from pz_core.engine.planning.plan import Plan
from pz_core.errors import ConnectorError
from pz_core.graph import SinkNode
from pz_core.state.state import State


def shared_with_increments(plan: Plan, leases: Leases, state: State) -> dict[str, set[str]]:
    """For each planned sink that has any, the other sinks with positions in its entity.

    These include a sink whose connection points elsewhere for now.
    """
    planned = list(plan.all(SinkNode))
    by_address = state.sinks_by_address() if planned else {}
    by_identity: dict[str | None, set[str]] = defaultdict(set)
    for sink in plan.graph.all(SinkNode):
        if sink.identity and sink.is_incremental:
            by_identity[sink.identity].add(sink.name)
    shared = {}
    for sink in planned:
        writers = by_identity[sink.identity]
        if by_address:
            place = new_destination(plan.graph, sink, leases.of(sink).connector)
            writers = writers | by_address.get(place.address, set())
        if others := writers - {sink.name}:
            shared[sink.name] = others
    return shared


def doubt_others_if_table_is_gone(plan: Plan, lease: Lease, others: set[str], stage: Stage) -> None:
    """Once this sink has made the table again, they could not see that their rows are gone."""
    with suppress(ConnectorError):  # Its write meets the same fault, and reports it.
        request = lease.request(token="")
        survey = lease.retrying(lambda: lease.connector.survey(request, None, stage), stage)
        if survey and survey.is_table and not survey.exists:
            place = new_destination(plan.graph, lease.sink, lease.connector)
            for other in sorted(others):
                lease.state.put_destination_in_doubt(other, place)
