"""The course of a run: take the leases, read the positions, plan the tasks, and run them."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from pz_core.connectors.api import Cancelled, Stage
from pz_core.engine.commit.destinations import DestinationChoice
from pz_core.engine.commit.former_positions import FormerPositions
from pz_core.engine.commit.lease import Lease, Leases
from pz_core.engine.commit.positions import StartingPositions, take_over_positions
from pz_core.engine.commit.shared_tables import (
    doubt_others_if_table_is_gone,
    shared_with_increments,
)
from pz_core.engine.connections import Connections
from pz_core.engine.events import Event, NodeFinished, NodeStarted, NodeWaiting
from pz_core.engine.execution.meters import Meters
from pz_core.engine.execution.scheduler import Scheduler
from pz_core.engine.execution.tally import Tally
from pz_core.engine.execution.worker import Worker
from pz_core.engine.nodes.context import RunContext
from pz_core.engine.planning.plan import Plan
from pz_core.engine.planning.tasks import AnyTask, plan_tasks
from pz_core.engine.planning.windows import Windows
from pz_core.engine.request import RunRequest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.samples import redacted_columns
from pz_core.frozen import Frozen
from pz_core.graph import SinkNode, SourceNode, staged
from pz_core.state.state import State

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.engine.reuse.reuse import Reuse
    from pz_core.store.store import Store


class Coordinator(Frozen, kw_only=True):
    run_id: str
    started_at: datetime
    plan: Plan
    windows: Windows
    request: RunRequest
    connections: Connections
    state: State
    staging: StagingDatabase
    reuse: "Reuse | None"
    mirror_store: "Store | None"
    meters: Meters
    emit: Callable[[Event], None]
    _started_nodes: set[str] = field(default_factory=set, init=False)

    def run_nodes(self) -> tuple[NodeFinished, ...]:
        """Emit the events of every node, and return their results."""
        leases = Leases(self.connections, self.state, self._report_waiting)
        positions = self._hold_positions(leases)
        context = RunContext(
            run_id=self.run_id,
            started_at=self.started_at,
            plan=self.plan,
            request=self.request,
            connections=self.connections,
            staging=self.staging,
            state=self.state,
            store=self.reuse.store if self.reuse else None,
            mirror_store=self.mirror_store,
            on_wait=self._report_waiting,
            leases=leases,
            former_positions=FormerPositions(self.plan, self.state),
            positions=positions,
            redacted=redacted_columns(self.plan.graph, self.request.also_redacted),
        )
        tasks = plan_tasks(self.plan, positions.in_force, self.windows)
        scheduler = Scheduler(tasks, Worker(context, self.reuse, self.meters), self._report_start)

        tally = Tally(tasks)
        # No other task reads a window's catalog, so it can go after its last.
        tasks_left = Counter(task.catalog for task in tasks if task.window)
        finished = []
        for result in scheduler.results():
            task = result.task
            if self.request.fail_fast and result.report.status == "failed":
                self.staging.stopping.set()
            if isinstance(task.node, SinkNode):  # Whether it wrote, failed or was skipped.
                leases.of(task.node, task.window_name).release()
            if task.window:
                tasks_left[task.catalog] -= 1
                if tasks_left[task.catalog] == 0:
                    self.staging.drop(task.catalog)
            for node_result in tally.add(result):
                self.emit(node_result)
                finished.append(node_result)
        return tuple(finished)

    def _hold_positions(self, leases: Leases) -> StartingPositions:
        """Lease each sink that has positions now, since they decide which rows are read."""
        take_over_positions(self.plan, self.state)
        afresh = set(self.plan.graph.nodes) if self.request.full_refresh else set()

        def choose_destination(lease: Lease, stage: Stage) -> None:
            choice = DestinationChoice(
                graph=self.plan.graph,
                lease=lease,
                stage=stage,
                full_refresh=self.request.full_refresh,
            )
            if choice.make():
                afresh.add(lease.sink.name)

        with suppress(Cancelled):
            for name, others in shared_with_increments(self.plan, leases, self.state).items():
                lease = leases.of(self.plan.graph.get(SinkNode, name))
                with self.staging.stage(staged(lease.sink.pipeline)) as stage:
                    doubt_others_if_table_is_gone(self.plan, lease, others, stage)
            with_positions = self._sinks_with_positions()
            # In one order, so that no two runs wait for each other.
            for name in sorted(with_positions | self._sinks_written_in_order()):
                lease = leases.of(self.plan.graph.get(SinkNode, name))
                with self.staging.stage(staged(lease.sink.pipeline)) as stage:
                    choose = partial(choose_destination, lease, stage)
                    lease.acquire_early(stage, choose if name in with_positions else None)
            return StartingPositions.read(self.plan, self.state, afresh)
        # Every task will be skipped.
        return StartingPositions(graph=self.plan.graph, stored={}, afresh=afresh)

    def _sinks_with_positions(self) -> set[str]:
        sinks = [sink for sink in self.plan.all(SinkNode) if not sink.partitioning]
        had_positions = self.state.sinks_with_positions() if sinks else set()
        return {sink.name for sink in sinks if sink.is_incremental or sink.name in had_positions}

    def _sinks_written_in_order(self) -> set[str]:
        """Of two runs that overlap, the one that reads later must be the one that writes later."""
        mirrors = [source.name for source in self.plan.all(SourceNode) if source.is_mirrored]
        below_mirrors = self.plan.graph.descendants(mirrors) if mirrors else set()
        return {
            sink.name
            for sink in self.plan.all(SinkNode)
            if sink.is_whole
            and not sink.appends_all
            and (sink.strategy.keeps_history or sink.name in below_mirrors)
        }

    def _report_start(self, task: AnyTask) -> None:
        if task.node.name not in self._started_nodes:
            self._started_nodes.add(task.node.name)
            self.emit(NodeStarted(name=task.node.name, kind=task.node.kind))

    def _report_waiting(self, sink: str) -> None:
        self.emit(NodeWaiting(name=sink))
