"""A check is run unless the store has its verdict on the same parents."""

from dataclasses import replace

from pz_core.connectors.api import Context
from pz_core.engine.digests import digest_of
from pz_core.engine.nodes.check import run_check, verdict
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.parents import open_parents
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import Decision, Parents
from pz_core.engine.reuse.keys import miss, query_basis
from pz_core.engine.reuse.run_store import RunStore
from pz_core.engine.reuse.steadiness import Steadiness
from pz_core.frozen import Frozen
from pz_core.graph import CheckNode
from pz_core.store.results import Result


class CheckRules(Frozen):
    kept: RunStore
    steadiness: Steadiness

    def look_up(self, task: Task[CheckNode], parents: Parents, context: Context) -> Decision:
        basis = query_basis(self.kept.graph, task.node, task.window, parents)
        history = self.kept.store.history(task.slot, context)
        if found := history.newest_with(digest_of(basis)):
            reason = "unchanged, with violations" if found.count else "unchanged"
            return Decision(reason=reason, found={task.window_name: found})
        if cause := self.steadiness.why_not(task.node, parents):
            return Decision(reason=cause)
        return miss(basis, history.latest)

    def reuse(
        self, task: Task[CheckNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        violations = decision.result.count
        if violations and task.node.show_samples:  # No row is ever kept in the store's records.
            open_parents(task, inputs, context)
        return replace(verdict(task.node, violations, inputs, context), reused=True)

    def make(
        self, task: Task[CheckNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        output = run_check(task, inputs, context)
        parents = inputs.results_for(task.window_name)
        is_increment = any(parent.is_increment for parent in parents.values())
        if is_increment or self.steadiness.why_not(task.node, parents):
            return output
        for guard in inputs.guards:  # It may have read any of these files through a view.
            guard()
        basis = query_basis(self.kept.graph, task.node, task.window, parents)
        key, now = digest_of(basis), self.kept.began_at
        result = Result(key=key, basis=basis, version=key, made_at=now, count=output.rows)
        self.kept.record_soon(task.slot, result, context.reports)
        return output
