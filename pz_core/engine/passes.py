"""Spreads a plan over the positions and windows that it must be run for.

Nearly always each node is one task. Where sinks stand at different positions, or several windows
are run, a node has a task for each combination that it depends on. All but one of them are staged
in catalogs of their own, in which `staging.x` names that combination's relation.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from pz_core.engine.plan import Plan
from pz_core.engine.staging import MAIN
from pz_core.graph import CheckNode, Node, SinkNode, SourceNode, staged
from pz_core.project.partitions import Window
from pz_core.state.records import Position
from pz_core.state.store import Positions


class Task(NamedTuple):
    node: str
    positions: tuple[tuple[str, Position | None], ...] = ()
    """In each incremental source that the node depends on."""
    window_name: str | None = None


class Passes:
    def __init__(
        self, plan: Plan, stored: Positions, windows: Mapping[str, Sequence[Window]]
    ) -> None:
        """`windows` has those of each planned node that is partitioned."""
        self._graph, self._stored, self.windows = plan.graph, stored, windows
        self._windows = {name: {each.name: each for each in own} for name, own in windows.items()}
        self._sources: dict[str, list[str]] = {}
        self._checks: dict[str, list[str]] = {}
        for node in self._graph.all(Node, plan.nodes):
            found = {
                name for parent in node.upstream + node.gates for name in self._sources[parent]
            }
            self._sources[node.name] = (
                [node.name] if getattr(node, "cursor", None) else sorted(found)
            )
            if isinstance(node, CheckNode):
                self._checks.setdefault(node.pipeline, []).append(node.name)
        self._usual = self._usual_positions(plan)
        self.tasks: dict[str, dict[Task, None]] = {name: {} for name in plan.nodes}
        for name in reversed(plan.nodes):
            if not self.tasks[name] and not isinstance(self._graph.nodes[name], CheckNode):
                for window in self._windows.get(name) or [None]:
                    self._add(self._task(name, self._own_positions(name), window))
        self.catalogs = self._catalogs()

    def waits(self) -> dict[Task, list[Task]]:
        waits = {
            task: [
                *self._parents(task, node.upstream + node.gates),
                *(
                    each
                    for parent in node.after + node.after_aliases
                    for each in self.tasks.get(parent, ())
                ),
            ]
            for node in self._graph.all(Node, self.tasks)
            for task in self.tasks[node.name]
        }
        for sink in self._graph.all(SinkNode, self.windows):
            if (
                sink.options.strategy == "merge"
            ):  # A key's latest window must be the last to commit.
                for earlier, later in pairwise(self.tasks[sink.name]):
                    waits[later].append(earlier)
        return waits

    def inputs(self, task: Task) -> list[Task]:
        """The tasks whose relations it reads."""
        return self._parents(task, self._graph.nodes[task.node].upstream)

    def loads(self, task: Task) -> list[Task]:
        """The tasks of the incremental sources that it depends on."""
        return self._parents(task, self._sources[task.node])

    def relation(self, task: Task, ancestor: str) -> str:
        """The full name of what the task sees of that node."""
        [found] = self._parents(task, [ancestor])
        return f"{self.catalogs[found]}.{staged(ancestor)}"

    def window_catalogs(self) -> Counter[str]:
        """How many tasks each has. No other task reads it, so it can go after its last."""
        return Counter(catalog for task, catalog in self.catalogs.items() if task.window_name)

    def window(self, task: Task) -> Window | None:
        return self._windows[task.node][task.window_name] if task.window_name else None

    def _parents(self, task: Task, names: Sequence[str]) -> list[Task]:
        return [self._task(name, dict(task.positions), task.window_name) for name in names]

    def _task(self, name: str, given: Mapping[str, Position | None], window: str | None) -> Task:
        node = self._graph.nodes[name]
        positions = tuple(
            (each, given.get(each, self._usual[each])) for each in self._sources[name]
        )
        # A source is read once for all the windows.
        has_window = node.partitioning and not isinstance(node, SourceNode)
        return Task(name, positions, window if has_window else None)

    def _add(self, first: Task) -> None:
        pending = [first]
        while pending:
            task = pending.pop()
            if task not in self.tasks[task.node]:
                self.tasks[task.node][task] = None
                node = self._graph.nodes[task.node]
                related = [*node.upstream, *node.gates, *self._checks.get(node.name, ())]
                pending += self._parents(task, related)

    def _own_positions(self, name: str) -> dict[str, Position | None]:
        node = self._graph.nodes[name]
        sources = self._graph.all(SourceNode, node.follows if isinstance(node, SinkNode) else ())
        return {each.name: self._stored.get((name, each.full_name)) for each in sources}

    def _usual_positions(self, plan: Plan) -> dict[str, Position | None]:
        """For nodes that no sink decides for: where the sink that is furthest behind stands."""
        usual: dict[str, Position | None] = {s: None for own in self._sources.values() for s in own}
        for names in (self._graph.nodes, plan.nodes) if usual else ():
            found: dict[str, list[Position | None]] = {}
            for name in names:
                for source, position in self._own_positions(name).items():
                    found.setdefault(source, []).append(position)
            usual |= {s: min(own, key=lambda p: (p.rank,) if p else ()) for s, own in found.items()}
        return usual

    def _catalogs(self) -> dict[Task, str]:
        catalogs: dict[Task, str] = {}
        names: dict[object, str] = {}
        for name, tasks in self.tasks.items():
            may_be_main = len(tasks) == 1 or name not in self.windows
            for task in tasks:
                inputs = [catalogs[each] for each in self.inputs(task)]
                if isinstance(self._graph.nodes[name], SinkNode):
                    catalogs[task] = inputs[0]
                elif may_be_main and set(inputs) <= {MAIN}:
                    catalogs[task], may_be_main = MAIN, False
                else:
                    catalogs[task] = names.setdefault(task[1:], f"{MAIN}_{len(names) + 2}")
        return catalogs
