"""A pipeline is built unless the store has a result of the same SQL over the same parents."""

import uuid
from dataclasses import replace

from pz_core.connectors.api import Context
from pz_core.engine.digests import digest_of
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.pipeline import build_as, prefers_view
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import Decision, Parents
from pz_core.engine.reuse.files import drafting, keep_copy, preview_of
from pz_core.engine.reuse.keys import miss, query_basis
from pz_core.engine.reuse.run_store import RunStore, age_of
from pz_core.engine.reuse.steadiness import Steadiness
from pz_core.frozen import Frozen
from pz_core.graph import PipelineNode
from pz_core.store.results import Pin, Result, Rows
from pz_core.store.tables import is_small


class PipelineRules(Frozen):
    kept: RunStore
    steadiness: Steadiness

    def look_up(self, task: Task[PipelineNode], parents: Parents, context: Context) -> Decision:
        kept, node, slot = self.kept, task.node, task.slot
        basis = query_basis(kept.graph, node, task.window, parents)
        key = digest_of(basis)
        history = kept.store.history(slot, context)
        found = history.newest_with(key)
        if found and found.is_steady:
            if not kept.is_usable(found, node.name, context):
                return Decision(reason="its stored result is gone")
            is_latest = found is history.latest
            return Decision(reason="unchanged", found={slot.window: found}, is_latest=is_latest)
        cause = self.steadiness.why_not(node, parents)
        if cause is None:
            return miss(basis, history.latest)
        if kept.is_selected(node.name) or kept.renews(node.name):
            return Decision(reason=cause)
        pin = kept.pin_of(slot, key, context)
        is_due = node.name in kept.request.never_renewed or kept.was_finished_before(node.name)
        if pin is None and is_due:
            return Decision(reason=cause)
        standing = pin.result if pin else history.latest
        if standing and kept.missed.outdates(node.name, standing):
            return Decision(reason=cause)
        if standing and standing.key == key and kept.is_usable(standing, node.name, context):
            reason = f"not selected, so it stays as built at {age_of(standing)}"
            return Decision(reason=reason, found={slot.window: standing}, is_latest=True)
        return miss(basis, history.latest)

    def reuse(
        self, task: Task[PipelineNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        kept, result = self.kept, decision.result
        if not result.is_steady:
            context.reports.notify(decision.reason)
            kept.pin(task.slot, kept.new_pin(result, was_read=False), context.reports, _never_stays)
        elif not decision.is_latest and not kept.request.is_trial:
            confirmed = result.model_copy(update={"made_at": kept.began_at})
            kept.record_soon(task.slot, confirmed, context.reports)
        assert result.rows is not None
        return TaskOutput(
            results={task.window_name: result},
            columns=result.rows.columns,
            rows=result.count,
            version=result.version,
            sources=inputs.sources,
            sample=preview_of(kept, result.rows, task, context),
            reused=True,
        )

    def make(
        self, task: Task[PipelineNode], decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        kept, node, reports = self.kept, task.node, context.reports
        parents = inputs.results_for(task.window_name)
        is_steady = self.steadiness.why_not(node, parents) is None
        output, rows = self._build(task, inputs, context, may_be_view=is_steady)
        for guard in inputs.guards:  # It may have read any of these files through a view.
            guard()
        basis = query_basis(kept.graph, node, task.window, parents)
        is_increment = any(parent.is_increment for parent in parents.values())
        result = Result(
            key=digest_of(basis),
            basis=basis,
            # Not the key: another build may break ties otherwise, and its children must not mix.
            version=uuid.uuid4().hex,
            made_at=kept.began_at,
            count=output.rows,
            rows=rows,
            is_steady=is_steady and not is_increment,
            is_increment=is_increment,
        )
        if is_steady or is_increment:
            kept.record_soon(task.slot, result, reports)
        else:  # An older result must never stand in for one that a sink has got.
            kept.record(task.slot, result, reports)
            kept.pin(task.slot, kept.new_pin(result, was_read=True), reports, _never_stays)
        return replace(output, results={task.window_name: result}, version=result.version)

    def _build(
        self, task: Task[PipelineNode], inputs: Inputs, context: TaskContext, *, may_be_view: bool
    ) -> tuple[TaskOutput, Rows]:
        """A view that is not steady becomes a table, or its stored result would not be one."""
        parents = {
            name: result.rows
            for name, result in inputs.results_for(task.window_name).items()
            if result.rows
        }
        if may_be_view and prefers_view(task.node, inputs, context):
            output = build_as(task, inputs, context, view=True)
            return output, Rows(columns=output.columns, view=task.node.query.sql, parents=parents)
        if _is_likely_small(task, inputs):
            output = build_as(task, inputs, context, view=False)
            return output, Rows(columns=output.columns, file=keep_copy(self.kept, output, context))
        with drafting(self.kept, context) as draft:
            output = replace(build_as(task, inputs, draft.context, view=False), relation=None)
            return output, Rows(columns=output.columns, file=draft.keep(output))


def _is_likely_small(task: Task[PipelineNode], inputs: Inputs) -> bool:
    """Then it is quicker to build it in staging, and to copy it."""
    parents = inputs.results_for(task.window_name).values()
    sizes = [is_small(parent.count, parent.rows.columns) for parent in parents if parent.rows]
    return bool(sizes) and all(sizes)


def _never_stays(earlier: Pin) -> bool:
    """A pipeline's earlier pin never stays: if it could serve, it has."""
    return False
