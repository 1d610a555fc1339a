"""Stands between the worker and each action, and tidies the store when the run ends."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from pz_core.connectors.api import Context
from pz_core.engine.connections import Connections
from pz_core.engine.events import NodeFinished
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.parents import open_parents
from pz_core.engine.planning.plan import Action, Plan
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.request import RunRequest
from pz_core.engine.reuse.checks import CheckRules
from pz_core.engine.reuse.decision import Decision, Parents, Rules
from pz_core.engine.reuse.pipelines import PipelineRules
from pz_core.engine.reuse.python_assets import PythonAssets
from pz_core.engine.reuse.run_store import RunStore
from pz_core.engine.reuse.sinks import SinkRules
from pz_core.engine.reuse.sources import SourceRules
from pz_core.engine.reuse.steadiness import Steadiness
from pz_core.errors import Code, ConnectorError, Problem, megabytes
from pz_core.graph import Node, SourceNode
from pz_core.store.location import open_store
from pz_core.store.results import Progress
from pz_core.store.sweep import sweep_store


class Reuse:
    def __init__(
        self,
        plan: Plan,
        request: RunRequest,
        run_id: str,
        connections: Connections,
        stopping: threading.Event | None = None,
    ) -> None:
        """Raises `ProjectError` if the store's own connection is wrong, and touches nothing."""
        self.store = open_store(plan.graph.project, stopping=stopping)
        self._kept = kept = RunStore(
            store=self.store, plan=plan, request=request, run_id=run_id, connections=connections
        )
        self._python_assets = PythonAssets(kept)
        steadiness = Steadiness(plan)
        self._rules: dict[Action, Rules] = {
            Action.READ: SourceRules(kept),
            Action.BUILD: PipelineRules(kept, steadiness),
            Action.CHECK: CheckRules(kept, steadiness),
            Action.WRITE: SinkRules(kept),
        }

    def around(
        self, run_nodes: Callable[[], tuple[NodeFinished, ...]], scratch: Path
    ) -> tuple[tuple[NodeFinished, ...], tuple[Problem, ...]]:
        """Visit the store for the length of a run. Returns its nodes, and warnings of its own."""
        self._kept.missed.start_keeping()
        with self.store.visit(scratch):
            with self._kept.backlog.working():
                nodes = run_nodes()
            with self._kept.tolerating(self._kept.reports):
                self._python_assets.warn_of_outdated()
            if self._kept.request.may_sweep:
                self._finish(nodes)
        return nodes, tuple(self._kept.reports.warnings)

    def look_up(self, task: AnyTask, parents: Parents, context: Context) -> Decision:
        if any(parent.is_increment for parent in parents.values()):
            return Decision(reason="it follows an incremental read")
        if task.action is Action.BUILD:
            with self._kept.tolerating(context):
                if handed := self._kept.handed_to_this_step(task.slot, context):
                    reason = "as another step of this run has built it"
                    return Decision(reason=reason, found={task.window_name: handed}, is_latest=True)
        # Even then a source keeps to what another step of the same run has read.
        if self._kept.request.fresh and task.action is not Action.READ:
            return Decision(reason="--fresh")
        with self._kept.tolerating(context):
            if _is_python_asset(task.node):
                return self._python_assets.look_up(task, context)
            return self._rules[task.action].look_up(task, parents, context)
        return Decision(reason="the store cannot be used")

    def run_task(self, task: AnyTask, inputs: Inputs, context: TaskContext) -> TaskOutput:
        if _is_python_asset(task.node):
            return self._python_assets.provide(task, context)
        output = self._reuse_or_make(task, inputs, context)
        name = task.node.name
        if name in self._kept.request.handed_over and self._kept.is_selected(name):
            self._kept.hand_over(name, output.results, context.reports)
        return output

    def _reuse_or_make(self, task: AnyTask, inputs: Inputs, context: TaskContext) -> TaskOutput:
        rules = self._rules[task.action]
        decision = self.look_up(task, inputs.results_for(task.window_name), context.reports)
        context.reports.raise_if_cancelled()  # A silent server may have kept the look-up waiting.
        try:
            if decision.found:
                return rules.reuse(task, decision, inputs, context)
            open_parents(task, inputs, context)
            return rules.make(task, decision, inputs, context)
        except Exception as error:
            if "corrupt" in str(error).lower():
                self._raise_if_input_is_damaged(task, inputs, context.reports)
            raise

    def _raise_if_input_is_damaged(self, task: AnyTask, inputs: Inputs, context: Context) -> None:
        """A fault of the disk itself changes no stamp, so only DuckDB's own checksums find it."""
        for name, result in inputs.results_for(task.window_name).items():
            with self._kept.tolerating(context):
                if result.rows and self.store.remove_if_damaged(result.rows, context):
                    message = f"the stored result of {name} was damaged, and has been removed"
                    raise ConnectorError(Code.STORE, message, "run it again") from None

    def _finish(self, nodes: Sequence[NodeFinished]) -> None:
        context, graph = self._kept.reports, self._kept.graph
        settings = graph.project.settings.store
        assert settings is not None
        with self._kept.tolerating(context):
            self._release_pins(has_failed=any(node.status != "success" for node in nodes))
            needed = sweep_store(self.store, graph.nodes, settings.max_size)
            if needed > settings.max_size:
                context.warn(
                    Code.STORE_FULL,
                    f"the store needs {megabytes(needed)} for its latest results and mirrors "
                    "alone, which is more than its max_size",
                    "raise `store.max_size` in project.yml, or empty it with `pz clean --store`",
                )

    def _release_pins(self, *, has_failed: bool) -> None:
        kept, request = self._kept, self._kept.request
        if not (kept.has_pins or request.retry_of or request.other_steps):
            return
        if not request.step and not has_failed:  # It has no other step, and will have no retry.
            self.store.unpin_all(kept.pin_owner)
            return

        selected = kept.plan.selected
        # Another flow shares no source with this one, unless Python code joins the two.
        has_python = any(map(_is_python_asset, kept.graph.nodes.values()))
        flows = [flow for flow in kept.graph.flows if has_python or not flow.isdisjoint(selected)]
        related = request.other_steps.intersection(frozenset().union(*flows))

        def changed(before: Progress | None) -> Progress:
            done = selected | before.done if before else selected
            # After a failure, the steps below it will not come.
            awaited = frozenset() if has_failed else related - done
            others = before.awaited - done if before and not has_failed else frozenset()
            return Progress(done=done, awaited=awaited | others, has_failed=has_failed)

        self.store.change_progress(kept.pin_owner, changed)


def _is_python_asset(node: Node) -> bool:
    return isinstance(node, SourceNode) and node.is_python_asset
