"""Turns a plan into tasks: one for each node, and for each combination that it is run for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from pz_core.engine.planning.combinations import Combination, Combinations
from pz_core.engine.planning.plan import Action, N, Plan, PlannedNode
from pz_core.engine.planning.windows import Windows
from pz_core.graph import MAIN_CATALOG, SinkNode, SourceNode, staged
from pz_core.project.partitions import Window
from pz_core.state.records import Position, Positions
from pz_core.store.slots import Slot


@dataclass(frozen=True, kw_only=True, eq=False)
class Task(Generic[N]):
    """One piece of work for one thread."""

    node: N
    action: Action
    connection: str | None
    catalog: str
    """The DuckDB catalog of its relation. The other tasks of its node use others, so that the
    user's SQL finds the right parent under the one name `staging.x`."""
    window: Window | None
    """The one that it is run for. A source that is read once for all of them has none."""
    all_windows: Sequence[Window] = field(repr=False)
    """Those that its node is run for."""
    position: Position | None
    """For an incremental source: the rows above this are read."""
    inputs: tuple["AnyTask", ...] = field(repr=False)
    """Those whose rows it reads."""
    gates: tuple["AnyTask", ...] = field(repr=False)
    """The checks that must pass first."""
    after: tuple["AnyTask", ...] = field(repr=False)
    """Those that only have to come first."""

    @property
    def waits_for(self) -> tuple["AnyTask", ...]:
        return self.inputs + self.gates + self.after

    @property
    def window_name(self) -> str | None:
        return self.window.name if self.window else None

    @property
    def slot(self) -> Slot:
        """Where the store keeps its results."""
        return Slot(self.node.name, self.window_name)

    @property
    def relation(self) -> str:
        """The name of its relation, without the catalog. For a sink, that of its pipeline."""
        return staged(self.node.pipeline if isinstance(self.node, SinkNode) else self.node.name)

    @property
    def full_relation(self) -> str:
        """The same, as a task in any catalog names it."""
        return f"{self.catalog}.{self.relation}"


AnyTask = Task[Any]


def plan_tasks(plan: Plan, positions: Positions, windows: Windows) -> list[AnyTask]:
    """Every task of the run, parents first."""
    planner = _TaskPlanner(Combinations(plan, positions, windows), windows)
    return [task for planned in plan.nodes.values() for task in planner.tasks_of(planned)]


class _TaskPlanner:
    def __init__(self, combinations: Combinations, windows: Windows) -> None:
        self._combinations = combinations
        self._windows = windows
        self._tasks: dict[str, dict[Combination, AnyTask]] = {}
        self._side_catalogs: dict[Combination, str] = {}

    def tasks_of(self, planned: PlannedNode) -> list[AnyTask]:
        """Its parents must have been planned already."""
        node = planned.node
        combinations = self._combinations.of(node.name)
        all_windows = self._windows.get(node.name, ())
        earlier_nodes = [name for name in node.after + node.after_aliases if name in self._tasks]
        after = tuple(task for name in earlier_nodes for task in self._tasks[name].values())
        # A key's latest window must be the last to commit.
        keeps_order = isinstance(node, SinkNode) and node.strategy.overwrites_by_key and all_windows
        # One task of a node may use the main catalog, but not one window among several.
        is_main_free = len(combinations) == 1 or not all_windows

        tasks: list[AnyTask] = []
        for combination in combinations:
            inputs = self._parents(planned.inputs, combination)
            if isinstance(node, SinkNode):
                catalog = inputs[0].catalog
            elif isinstance(node, SourceNode) and combination.window:
                # Other readers may find all its rows under the same name.
                catalog = self._side_catalog(combination)
            elif is_main_free and all(each.catalog == MAIN_CATALOG for each in inputs):
                catalog = MAIN_CATALOG
                is_main_free = False
            else:
                catalog = self._side_catalog(combination)
            task = Task(
                node=node,
                action=planned.action,
                connection=planned.connection,
                catalog=catalog,
                window=combination.window,
                all_windows=all_windows,
                position=dict(combination.positions).get(node.name),
                inputs=inputs,
                gates=self._parents(planned.gates, combination),
                after=(*after, tasks[-1]) if keeps_order and tasks else after,
            )
            tasks.append(task)
        self._tasks[node.name] = dict(zip(combinations, tasks, strict=True))
        return tasks

    def _parents(self, names: Sequence[str], combination: Combination) -> tuple[AnyTask, ...]:
        as_seen_by = self._combinations.as_seen_by
        return tuple(self._tasks[name][as_seen_by(name, combination)] for name in names)

    def _side_catalog(self, combination: Combination) -> str:
        number = len(self._side_catalogs) + 2
        return self._side_catalogs.setdefault(combination, f"{MAIN_CATALOG}_{number}")
