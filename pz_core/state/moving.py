"""Moves a project's local state to Postgres."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from pz_core.errors import Code, Problem, PzError, bad_argument
from pz_core.graph import Graph, SinkNode
from pz_core.project.loader import Project
from pz_core.state.backend import TABLES
from pz_core.state.opening import local_state, open_state
from pz_core.state.store import State


def move_to_postgres(graph: Graph, on_wait: Callable[[str], None]) -> int:
    """In one transaction, leaving the local file as it is. Returns how many positions went."""
    if graph.project.settings.state.connection is None:
        hint = "first write `state: { backend: postgres, connection: <name> }` in project.yml"
        raise bad_argument("this project keeps its state locally", hint)
    with closing(local_state(graph.project)) as old, closing(open_state(graph.project)) as new:
        for sink in sorted(sink.name for sink in graph.all(SinkNode)):
            for state in (old, new):
                state.lock(sink, partial(on_wait, sink), time.sleep)
        if new.history():
            hint = "compare it with `pz state show`, and correct it with `pz state set`"
            raise bad_argument(f"{new.backend.label} already has state for {graph.name}", hint)
        with (
            old.backend.transaction(writes=False) as read,
            new.backend.transaction(writes=True) as write,
        ):
            for table in TABLES.keys() - {"meta"}:
                for row in read(f"SELECT * FROM {table} WHERE project = ?", graph.name):
                    marks = ", ".join("?" * len(row))
                    write(f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING", *row)
        return len(new.positions())


def require_moved(project: Project, state: State) -> None:
    """Starting afresh in Postgres would load every source again."""
    if (
        project.settings.state.connection
        and local_state(project).positions()
        and not state.history()
    ):
        message = (
            f"the positions are in {project.work_dir / 'state'}, and not in {state.backend.label}"
        )
        hint = "run `pz state migrate`, or remove that folder to load everything again"
        raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))
