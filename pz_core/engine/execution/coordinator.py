"""The course of a run: take the leases, read the positions, plan the tasks, and run them."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pz_core.connectors.api import Cancelled
from pz_core.engine.commit.former_positions import FormerPositions
from pz_core.engine.commit.lease import Leases
from pz_core.engine.commit.positions import StartingPositions
from pz_core.engine.connections import Connections
from pz_core.engine.events import Event, NodeFinished, NodeStarted, NodeWaiting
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
from pz_core.graph import SinkNode, staged
from pz_core.state.state import State


@dataclass(frozen=True, kw_only=True)
class Coordinator:
    run_id: str
    plan: Plan
    windows: Windows
    request: RunRequest
    connections: Connections
    state: State
    staging: StagingDatabase
    emit: Callable[[Event], None]
    _started_nodes: set[str] = field(default_factory=set, init=False)

    def run_nodes(self) -> tuple[NodeFinished, ...]:
        """Emit the events of every node, and return their results."""
        leases = Leases(self.connections, self.state, self._report_waiting)
        former_positions = FormerPositions(self.plan, self.state)
        positions = self._hold_positions(leases)
        context = RunContext(
            run_id=self.run_id,
            plan=self.plan,
            request=self.request,
            connections=self.connections,
            state=self.state,
            leases=leases,
            former_positions=former_positions,
            positions=positions,
            redacted=redacted_columns(self.plan.graph),
        )
        tasks = plan_tasks(self.plan, positions.in_force, self.windows)
        scheduler = Scheduler(tasks, Worker(self.staging, context), self._report_start)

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
            for node_result in tally.add(result.report):
                self.emit(node_result)
                finished.append(node_result)
        return tuple(finished)

    def _hold_positions(self, leases: Leases) -> StartingPositions:
        """Lease each incremental sink now, since its position decides which rows are read."""
        full_refresh = self.request.full_refresh
        sinks = [sink for sink in self.plan.all(SinkNode) if sink.is_incremental]
        with suppress(Cancelled):
            # In one order, so that no two runs wait for each other.
            for sink in sorted(sinks, key=lambda sink: sink.name):
                with self.staging.stage(staged(sink.pipeline)) as stage:
                    leases.of(sink).acquire_early(stage)
            return StartingPositions.read(self.plan, self.state, full_refresh=full_refresh)
        # Every task will be skipped.
        return StartingPositions(graph=self.plan.graph, stored={}, full_refresh=full_refresh)

    def _report_start(self, task: AnyTask) -> None:
        if task.node.name not in self._started_nodes:
            self._started_nodes.add(task.node.name)
            self.emit(NodeStarted(name=task.node.name, kind=task.node.kind))

    def _report_waiting(self, sink: str) -> None:
        self.emit(NodeWaiting(name=sink))
