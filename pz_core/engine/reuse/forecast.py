"""What a run would do with each node, by the same look-ups that the run would make."""

import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Context
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.reuse.decision import Decision
from pz_core.engine.reuse.reuse import Reuse
from pz_core.graph import SourceNode
from pz_core.store.results import Result


class Forecast(NamedTuple):
    is_reused: bool
    reason: str


class _Cause(NamedTuple):
    """Why a task's children cannot count on their stored results."""

    text: str
    is_certain: bool
    stand_in: Result
    """For the result that the task has yet to make."""


def forecast(reuse: Reuse, tasks: list[AnyTask], context: Context) -> dict[str, Forecast]:
    """By node. One with several windows counts as reused only if each of them is."""
    forecaster = _Forecaster(reuse, context)
    by_node: dict[str, Forecast] = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        reuse.store.visit(Path(scratch), announced=False),
    ):
        for task in tasks:
            found, earlier = forecaster.of(task), by_node.get(task.node.name)
            if earlier is None or (earlier.is_reused and not found.is_reused):
                by_node[task.node.name] = found
    return by_node


class _Forecaster:
    def __init__(self, reuse: Reuse, context: Context) -> None:
        self._reuse = reuse
        self._context = context
        self._decisions: dict[AnyTask, Decision] = {}
        self._causes: dict[AnyTask, _Cause] = {}

    def of(self, task: AnyTask) -> Forecast:
        """Its parents must have been asked about."""
        parents = {each.node.name: self._result_of(each, task) for each in task.inputs}
        decision = self._after_a_write(task) or self._reuse.look_up(task, parents, self._context)
        self._decisions[task] = decision
        if decision.found:
            return Forecast(is_reused=True, reason=decision.reason)

        node = task.node
        is_source = isinstance(node, SourceNode)
        is_increment = any(parent.is_increment for parent in parents.values())
        stand_in = _unknown_result(is_increment=bool(node.cursor) if is_source else is_increment)
        unmade = {
            each.node.name: self._causes[each] for each in task.inputs if each in self._causes
        }
        if decision.changed_parent in unmade:
            cause = max(unmade.values(), key=lambda each: each.is_certain)
            self._causes[task] = cause._replace(stand_in=stand_in)
            return Forecast(is_reused=False, reason=cause.text)
        text = f"{node.name} is built anew"
        if is_source and not decision.is_certain:
            text = f"only if {node.full_name} has changed"
        elif is_source:
            text = decision.reason
        self._causes[task] = _Cause(text, decision.is_certain, stand_in)
        return Forecast(is_reused=False, reason=decision.reason)

    def _result_of(self, parent: AnyTask, child: AnyTask) -> Result:
        if parent in self._causes:
            return self._causes[parent].stand_in
        found = self._decisions[parent].found
        return found.get(child.window_name) or found[None]

    def _after_a_write(self, task: AnyTask) -> Decision | None:
        if isinstance(task.node, SourceNode) and not task.node.cursor:
            for earlier in task.after:
                if earlier.node.name in task.node.writers and earlier in self._causes:
                    return Decision(
                        reason=f"{earlier.node.name} is written first", is_certain=False
                    )
        return None


def _unknown_result(*, is_increment: bool) -> Result:
    return Result(
        key="",
        basis={},
        version=uuid.uuid4().hex,
        made_at=datetime.now(UTC),
        count=0,
        is_increment=is_increment,
    )
