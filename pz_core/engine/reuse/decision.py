"""What is to be done with a task, given what the store holds."""

from collections.abc import Mapping
from dataclasses import field
from datetime import UTC, datetime
from typing import Protocol

from pz_core.connectors.api import Context, ExactVersion
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import AnyTask
from pz_core.frozen import Frozen
from pz_core.store.results import Result

ByWindow = Mapping[str | None, Result]
"""Only a windowed source has more than one."""

Parents = Mapping[str, Result]
"""What a task would read, by node."""


class Decision(Frozen, kw_only=True):
    reason: str
    """For people, as in "SQL changed"."""
    found: ByWindow = field(default_factory=dict)
    """The results that serve. With none, the task's action is run."""
    is_latest: bool = False
    """They are the latest already, or are not to become so."""
    changed_parent: str | None = None
    """The one whose new version is the only reason to run it."""
    is_certain: bool = True
    """False for a source that has to be read to find out whether it has changed."""
    exact_version: ExactVersion | None = None
    """Of a source, as it was just now."""
    is_pinned: bool = False
    made_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def result(self) -> Result:
        return next(iter(self.found.values()))


class Rules(Protocol):
    """For one kind of node."""

    def look_up(self, task: AnyTask, parents: Parents, context: Context) -> Decision:
        """Changes nothing, and opens no rows. `pz plan` calls this too."""

    def reuse(
        self, task: AnyTask, decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        """Stand for the action with what was found. The task's parents are not open."""

    def make(
        self, task: AnyTask, decision: Decision, inputs: Inputs, context: TaskContext
    ) -> TaskOutput:
        """Run the action, and keep its result."""
