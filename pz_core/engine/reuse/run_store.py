"""The store as one run uses it. A store that fails is a warning, and never fails the run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial

from pz_core.connectors.api import Context
from pz_core.engine.connections import Connections
from pz_core.engine.digests import digest_of
from pz_core.engine.planning.plan import Plan, Reason
from pz_core.engine.request import RunRequest
from pz_core.engine.reuse.backlog import Backlog
from pz_core.engine.reuse.decision import ByWindow
from pz_core.errors import Code, counted
from pz_core.graph import Graph, SinkNode
from pz_core.store.missed import Missed
from pz_core.store.results import Pin, Result
from pz_core.store.shelf import StoreUnusable
from pz_core.store.slots import Slot
from pz_core.store.store import DAMAGE_HINT, Store, changed_local_file

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


@dataclass(kw_only=True)
class RunStore:
    store: Store
    plan: Plan
    request: RunRequest
    run_id: str
    connections: Connections
    began_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """By this machine's clock, whatever starting time the run was given."""
    backlog: Backlog = field(init=False)
    missed: Missed = field(init=False)
    reports: Context = field(default_factory=Context)
    """The warnings that are about no one node."""
    python_parts: dict[Slot, Result] = field(default_factory=dict)
    """The results of Python assets that the run has read."""
    has_pins: bool = False
    _has_warned: bool = False

    def __post_init__(self) -> None:
        self.backlog = Backlog(self.store.shelf.batch)
        self.missed = Missed.of(self.graph.project)

    @property
    def graph(self) -> Graph:
        return self.plan.graph

    @property
    def pin_owner(self) -> str:
        """The id under which all the steps and retries of this run keep their pins."""
        return self.request.pinned_by or self.request.retry_of or self.run_id

    def is_selected(self, name: str) -> bool:
        return self.plan.nodes[name].reason is Reason.SELECTED

    def was_finished_before(self, name: str) -> bool:
        return name in self.request.finished_before

    @cached_property
    def seen_before(self) -> set[str]:
        """The nodes that an earlier step or attempt has used, whether or not it selected them."""
        return self.graph.ancestors(self.request.finished_before & self.graph.nodes.keys())

    @contextmanager
    def tolerating(self, context: Context) -> Iterator[None]:
        """Leave the block with a warning if the store cannot be used."""
        try:
            yield
        except StoreUnusable as error:
            if not self._has_warned:
                self._has_warned = True
                [problem] = self.store.unusable(error).problems
                hint = f"{problem.hint}. The run goes on, but later ones may find older results"
                context.warn(problem.code, problem.message, hint)

    def is_usable(self, result: Result, node: str, context: Context) -> bool:
        """Warns of damage. A file that is read in place is the user's to change."""
        if result.rows is None:
            return True
        if not self.store.is_intact(result.rows, context):
            message = f"the stored result of {node} is gone or damaged, so it is made again"
            context.warn(Code.STORE, message, DAMAGE_HINT)
            return False
        return changed_local_file(result.rows) is None

    def record(self, slot: Slot, result: Result, context: Context) -> None:
        if self.request.copies_sources_to:  # A branch's rows must not stand in for a later run's.
            return
        with self.tolerating(context):
            self.store.record(slot, result, as_latest=not self.request.is_trial)
            return
        if not self.request.is_trial:
            self.missed.note(slot.node)

    def record_soon(self, slot: Slot, result: Result, context: Context) -> None:
        """For a result that is merely made again if the process dies first."""
        if self.store.shelf.is_remote:  # There, the tasks' own threads wait side by side.
            self.record(slot, result, context)
        else:
            self.backlog.add(partial(self.record, slot, result, self.reports))

    def new_pin(self, result: Result, *, was_read: bool) -> Pin:
        return Pin(result=result, read_by=self.run_id if was_read else None)

    def is_bound_by(self, node: str, pin: Pin) -> bool:
        if self.renews(node):
            return False
        if not self.request.fresh:
            return True
        if self.request.step:
            return pin.read_by == self.run_id
        return pin.read_by is not None  # `pz retry --fresh` has pins of its own.

    def renews(self, node: str) -> bool:
        """Whether no earlier step or attempt may fix the version of the node.

        Each of them reads an incremental source as that is now. New rows that found nothing to join
        with in an older version would be lost for good, since the sink's position passes them.
        """
        return node in self._beside_increments

    @cached_property
    def _beside_increments(self) -> set[str]:
        return self.graph.beside_increments(self.plan.nodes)

    def pin_of(self, slot: Slot, key: str, context: Context) -> Pin | None:
        return None if self._is_alone else self.store.pin_of(self.pin_owner, slot, key, context)

    def pin(self, slot: Slot, pin: Pin, context: Context, keeps: Callable[[Pin], bool]) -> Result:
        """Returns the result to go on with, which is another if a parallel step has pinned one."""

        def stays(earlier: Pin) -> bool:
            if self._is_alone:
                return False
            if self.renews(slot.node) and earlier.result.version != pin.result.version:
                self._warn_of_second_version(slot.node, context)
            return keeps(earlier)

        if not self.request.leaves_no_trace:
            with self.tolerating(context):
                self.has_pins = True
                return self.store.pin(self.pin_owner, slot, pin, stays)
        return pin.result

    def hand_over(self, node: str, results: ByWindow, context: Context) -> None:
        """So that the run's later steps see these, whatever their settings and other runs."""
        for window, result in results.items():
            handed = result.model_copy(update={"key": self.request.handed_over[node]})
            pin = self.new_pin(handed, was_read=True)
            self.pin(Slot(node, window), pin, context, keeps=lambda earlier: False)

    def handed_to_this_step(self, slot: Slot, context: Context) -> Result | None:
        """Not by an earlier attempt, since the SQL may have been mended for this one."""
        name = self.request.handed_over.get(slot.node)
        if name is None or self.is_selected(slot.node) or self.renews(slot.node):
            return None
        pin = self.pin_of(slot, name, context)
        if pin and pin.read_by == self.run_id and self.is_usable(pin.result, slot.node, context):
            return pin.result.model_copy(update={"key": digest_of(pin.result.basis)})
        return None

    def _warn_of_second_version(self, node: str, context: Context) -> None:
        elsewhere = self.request.other_steps | (self.request.first_selection or frozenset())
        below = (self.graph.descendants([node]) & elsewhere) - self.plan.nodes.keys()
        sinks = sorted(
            sink.name for sink in self.graph.all(SinkNode, below) if not sink.is_incremental
        )
        if sinks:
            context.warn(
                Code.OVERTAKEN,
                f"{node} was renewed, since new rows are joined with it, and has changed; so this "
                f"run may have written {', '.join(sinks)} from its older version",
                "to make all sinks agree, start a new run",
            )

    @property
    def _is_alone(self) -> bool:
        """No other step or attempt has come before it, even if its id has been used."""
        return not (self.request.step or self.request.retry_of)


def age_of(result: Result) -> str:
    seconds = max((datetime.now(UTC) - result.made_at).total_seconds(), 0)
    unit, length = next((each for each in _UNITS if seconds >= each[1]), ("second", 1))
    return f"{result.made_at:%Y-%m-%d %H:%M} UTC, {counted(int(seconds // length), unit)} ago"
