"""`pz state migrate`: copy a project's local state to Postgres."""

from contextlib import closing

from pz_core.engine.commit.lease import Leases, OnWait
from pz_core.engine.connections import Connections
from pz_core.engine.staging.database import temporary_stage
from pz_core.errors import bad_argument
from pz_core.graph import Graph, SinkNode
from pz_core.state.location import local_state, open_state


def move_state_to_postgres(graph: Graph, on_wait: OnWait) -> int:
    """In one transaction, leaving the local file as it is. Returns how many positions went."""
    if graph.project.settings.state.connection is None:
        hint = "first write `state: { backend: postgres, connection: <name> }` in project.yml"
        raise bad_argument("this project keeps its state locally", hint)
    with (
        closing(local_state(graph.project)) as old,
        closing(open_state(graph.project)) as new,
        temporary_stage() as stage,
    ):
        connections = Connections(graph)
        in_both = [Leases(connections, state, on_wait) for state in (old, new)]
        for sink in sorted(graph.all(SinkNode), key=lambda sink: sink.name):
            for leases in in_both:
                leases.of(sink).acquire(stage, settles=False)  # An open intent moves as it is.
        if new.history():
            hint = "compare it with `pz state show`, and correct it with `pz state set`"
            raise bad_argument(f"{new.backend.label} already has state for {graph.name}", hint)
        new.copy_from(old)
        return len(new.positions())
