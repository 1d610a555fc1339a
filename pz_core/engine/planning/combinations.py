"""The combinations of positions and window that each node must be run for.

Nearly always a node has one. It has more where several windows are run, or where the sinks below
it stand at different positions: each sink must get exactly the rows above its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pz_core.engine.planning.plan import Plan
from pz_core.engine.planning.windows import Windows
from pz_core.graph import CheckNode, SinkNode, SourceNode
from pz_core.project.partitions import Window
from pz_core.state.records import Position, Positions

BySource = Mapping[str, Position | None]


class Combination(NamedTuple):
    positions: tuple[tuple[str, Position | None], ...]
    """A position in each incremental source that the node depends on, by the source's node."""
    window: Window | None


class Combinations:
    """Works from the sinks upwards: a node is run for whatever its children need of it."""

    def __init__(self, plan: Plan, stored: Positions, windows: Windows) -> None:
        self._plan = plan
        self._stored = stored
        self._sources = _incremental_sources(plan)
        self._defaults = self._default_positions()
        self._checks: dict[str, list[str]] = defaultdict(list)
        for check in plan.all(CheckNode):
            subject = plan.graph.nodes[check.subject]
            # A source is read once for all the windows, but is checked for each.
            if not (isinstance(subject, SourceNode) and subject.partitioning):
                self._checks[check.subject].append(check.name)
        followers = {name for names in self._checks.values() for name in names}
        # The inner dicts are sets that keep their order.
        self._found: dict[str, dict[Combination, None]] = {name: {} for name in plan.nodes}
        for name in reversed(list(plan.nodes)):
            # A check follows its subject, and any other node that has none yet is a leaf.
            if not self._found[name] and name not in followers:
                self._add_leaf(name, windows.get(name, ()))

    def of(self, name: str) -> list[Combination]:
        return list(self._found[name])

    def as_seen_by(self, name: str, combination: Combination) -> Combination:
        """The part of a neighbour's combination that the named node depends on."""
        return self._combination(name, dict(combination.positions), combination.window)

    def _combination(self, name: str, given: BySource, window: Window | None) -> Combination:
        node = self._plan.nodes[name].node
        positions = [(each, given.get(each, self._defaults[each])) for each in self._sources[name]]
        # A source is read once for all the windows. But a Python asset may have partitions that
        # only the store knows of, so each reader is given those of its own window.
        has_window = node.is_python_asset if isinstance(node, SourceNode) else node.partitioning
        return Combination(tuple(positions), window if has_window else None)

    def _add_leaf(self, name: str, windows: Sequence[Window]) -> None:
        positions = self._own_positions(name)
        if not windows:
            self._add(name, self._combination(name, positions, None))
        for window in windows:
            self._add(name, self._combination(name, positions, window))

    def _add(self, leaf: str, of_leaf: Combination) -> None:
        """Add it, and what follows from it for the node's parents and checks, and for theirs."""
        pending = [(leaf, of_leaf)]
        while pending:
            name, combination = pending.pop()
            if combination not in self._found[name]:
                self._found[name][combination] = None
                related = [*self._plan.nodes[name].needs, *self._checks[name]]
                pending += [(other, self.as_seen_by(other, combination)) for other in related]

    def _own_positions(self, name: str) -> BySource:
        """Only a sink has any."""
        graph = self._plan.graph
        sink = graph.nodes[name]
        if not isinstance(sink, SinkNode):
            return {}
        sources = graph.all(SourceNode, sink.follows)
        return {source.name: self._stored.get((name, source.full_name)) for source in sources}

    def _default_positions(self) -> BySource:
        """For nodes with no planned sink below them: the position that is furthest behind.

        It is a planned sink's if any follows the source, and else that of any of the project's.
        """
        sources = [source.name for source in self._plan.all(SourceNode) if source.cursor]
        if not sources:
            return {}
        return {
            **dict.fromkeys(sources),
            **self._furthest_behind(self._plan.graph.nodes),
            **self._furthest_behind(self._plan.nodes),
        }

    def _furthest_behind(self, names: Iterable[str]) -> BySource:
        by_source: dict[str, list[Position | None]] = defaultdict(list)
        for name in names:
            for source, position in self._own_positions(name).items():
                by_source[source].append(position)
        return {source: _earliest(positions) for source, positions in by_source.items()}


def _earliest(positions: list[Position | None]) -> Position | None:
    known = [position for position in positions if position is not None]
    if len(known) < len(positions):
        return None  # A sink with no position stands at the very start.
    return min(known, key=lambda position: position.rank)


def _incremental_sources(plan: Plan) -> dict[str, list[str]]:
    """Those that each node depends on, itself included."""
    sources: dict[str, list[str]] = {}
    for name, planned in plan.nodes.items():
        if isinstance(planned.node, SourceNode) and planned.node.cursor:
            sources[name] = [name]
        else:
            sources[name] = sorted({each for parent in planned.needs for each in sources[parent]})
    return sources
