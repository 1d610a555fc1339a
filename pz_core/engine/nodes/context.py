"""What a task works with, besides the outputs of its parents."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from pz_core import sql
from pz_core.connectors.api import Context, Stage
from pz_core.engine.commit.former_positions import FormerPositions
from pz_core.engine.commit.lease import Leases
from pz_core.engine.commit.positions import StartingPositions
from pz_core.engine.connections import Connections
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.nodes.output import TaskOutput
from pz_core.engine.planning.plan import Plan
from pz_core.engine.request import RunRequest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.samples import take_sample
from pz_core.frozen import Frozen
from pz_core.graph import SourceNode
from pz_core.state.state import State

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.store import Store


class RunContext(Frozen, kw_only=True):
    """The same for every task of a run."""

    run_id: str
    started_at: datetime
    plan: Plan
    request: RunRequest
    connections: Connections
    staging: StagingDatabase
    state: State
    store: "Store | None"
    """None unless it is on."""
    mirror_store: "Store | None"
    """The same, or with the store off, where it would be. None unless the plan has a mirror."""
    on_wait: Callable[[str], None]
    """Is given the name of a node that has to wait for another run."""
    leases: Leases
    positions: StartingPositions
    former_positions: FormerPositions
    redacted: Mapping[str, frozenset[str]]
    """The columns that are masked in each node."""


class TaskContext(Frozen, kw_only=True):
    run: RunContext
    reports: Context
    """The task's notices and warnings, which its stage shares."""
    redacted: frozenset[str]
    open_stage: Callable[[], Stage]

    @cached_property
    def stage(self) -> Stage:
        """The task's own DuckDB connection, relation and scratch folder.

        It is opened on first use, since a task whose result is stored seldom needs one.
        """
        return self.open_stage()

    def on(self, relation: str) -> "TaskContext":
        """The same, with a stage whose relation is this one."""
        return replace(self, open_stage=lambda: replace(self.stage, relation=relation))

    def reader_of(self, source: SourceNode) -> SourceReader:
        graph, connections = self.run.plan.graph, self.run.connections
        return SourceReader(graph=graph, source=source, connections=connections, stage=self.stage)

    def describe_rows(self, count: int | None = None) -> TaskOutput:
        """The size and columns of `stage.relation`, and a preview if the run asks for one."""
        db, relation = self.stage.db, self.stage.relation
        if count is None:
            count = sql.fetch_value(db, f"SELECT count(*) FROM {relation}")
        columns = tuple(map(self._without_secrets, sql.columns_of(db, relation)))
        preview_rows = self.run.request.preview_rows
        sample = take_sample(db, relation, preview_rows, self.redacted) if preview_rows else None
        return TaskOutput(rows=count, columns=columns, sample=sample)

    def _without_secrets(self, column: sql.Column) -> sql.Column:
        """DuckDB names a struct's field that has no alias after its expression, in quotes."""
        if '"' not in column.type:
            return column
        return column._replace(type=self.run.connections.scrubber.text(column.type))
