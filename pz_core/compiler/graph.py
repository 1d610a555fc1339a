"""The compiled project: sources, pipelines, checks and sinks, and the edges between them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

from pz_core.compiler.cursors import CursorFilter
from pz_core.compiler.query import Query
from pz_core.connectors.options import ReadOptions, WriteOptions
from pz_core.connectors.protocol import Read
from pz_core.errors import Location, Problem
from pz_core.project.checks import Check
from pz_core.project.loader import Project
from pz_core.project.partitions import Partitioning
from pz_core.project.sidecar import ColumnNote

Kind = Literal["SourceLoad", "Pipeline", "Check", "SinkWrite"]


@dataclass(frozen=True, kw_only=True)
class Node:
    kind: ClassVar[Kind]

    name: str
    location: Location
    description: str | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    group: str | None = None
    """A sink has the tags, owners and group of its pipeline."""
    upstream: tuple[str, ...] = ()
    """The nodes whose rows it reads."""
    gates: tuple[str, ...] = ()
    """The blocking checks that must pass first."""
    after: tuple[str, ...] = ()
    """Nodes that come first, but only if they run anyway."""
    after_aliases: tuple[str, ...] = ()
    """Like `after`, for nodes that read or write its entity under another name."""
    partitioning: Partitioning | None = None

    @property
    def parents(self) -> tuple[str, ...]:
        """Those that the project's own text gives it, whatever its connections lead to."""
        return self.upstream + self.gates + self.after

    @property
    def waits_for(self) -> tuple[str, ...]:
        return self.parents + self.after_aliases


@dataclass(frozen=True, kw_only=True)
class EntityNode(Node):
    connection: str
    connector: str
    entity: str

    @property
    def full_name(self) -> str:
        return f"{self.connection}.{self.entity}"


@dataclass(frozen=True, kw_only=True)
class SourceNode(EntityNode):
    kind = "SourceLoad"

    options: ReadOptions = field(repr=False)
    deps: tuple[str, ...] = ()
    """Keys of the Dagster assets that produce the entity."""
    written_by: str | None = None
    """The project's own sink of the same entity."""
    also_written_by: tuple[str, ...] = ()
    """Sinks that write it, or files that it matches, under other names."""
    reads_old_data: bool = False
    """It feeds that sink, and so is read before that is written."""
    cursor: str | None = None
    """The column by which it is incremental."""
    filters: tuple[CursorFilter, ...] = ()
    """That of its `sync`, or those of all its readers."""
    narrowed: bool = False
    """No reader sees a row outside the filters, so none is staged."""


@dataclass(frozen=True, kw_only=True)
class PipelineNode(Node):
    kind = "Pipeline"

    query: Query
    materialization: Literal["table", "view"]
    template: str = field(repr=False)
    """The file's text, less a comment that became the description."""
    columns: tuple[ColumnNote, ...] = ()
    filters: tuple[CursorFilter, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CheckNode(Node):
    kind = "Check"

    pipeline: str
    short_name: str
    """Unique among its pipeline's checks."""
    violations: Query
    blocking: bool
    severity: Literal["error", "warn"]
    show_samples: bool
    declared: Check = field(repr=False)
    caveat: str | None = None
    """How its meaning differs on an incremental pipeline."""


@dataclass(frozen=True, kw_only=True)
class SinkNode(EntityNode):
    kind = "SinkWrite"

    pipeline: str
    options: WriteOptions = field(repr=False)
    identity: str | None = field(default=None, repr=False)
    """The same for all the sinks of one entity, if its connector can tell."""
    filters: tuple[CursorFilter, ...] = ()
    """Those that its rows pass through. It has a position in each of their sources."""

    @property
    def follows(self) -> list[str]:
        return sorted({each.source for each in self.filters})


N = TypeVar("N", bound=Node)


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    nodes: Mapping[str, Node]
    """By name, parents first."""
    warnings: tuple[Problem, ...]
    project: Project = field(repr=False)
    var_overrides: Mapping[str, Any] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)
    uses_run_values: bool = field(repr=False)
    extra_order: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """`after` edges that come from outside the project's files."""

    @property
    def name(self) -> str:
        return self.project.settings.name

    def all(self, kind: type[N], among: Iterable[str] | None = None) -> Iterator[N]:
        nodes = self.nodes.values() if among is None else (self.nodes[name] for name in among)
        return (node for node in nodes if isinstance(node, kind))

    def get(self, kind: type[N], name: str) -> N:
        return next(self.all(kind, [name]))

    def ordered(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._positions.__getitem__)

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """`names` and every node whose rows reach them."""
        return reachable(names, lambda name: self.nodes[name].upstream)

    def descendants(self, names: Iterable[str]) -> set[str]:
        """`names` and every node that their rows reach."""
        return reachable(names, self.children.__getitem__)

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for parent in node.upstream:
                children[parent].append(node.name)
        return children

    @cached_property
    def flows(self) -> tuple[frozenset[str], ...]:
        """The parts of the graph that have no edge between them."""
        return find_flows(self.nodes)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.nodes)}


def read_request(nodes: Mapping[str, Node], source: SourceNode) -> Read[ReadOptions]:
    writer = nodes.get(source.written_by or "")
    written = writer.options if isinstance(writer, SinkNode) else None
    return Read(entity=source.entity, options=source.options, written=written)


def find_flows(nodes: Mapping[str, Node]) -> tuple[frozenset[str], ...]:
    neighbours: dict[str, list[str]] = {name: [] for name in nodes}
    for name, node in nodes.items():
        for parent in filter(nodes.__contains__, node.parents):
            neighbours[name].append(parent)
            neighbours[parent].append(name)
    flows, seen = [], set[str]()
    for name in nodes:
        if name not in seen:
            flows.append(frozenset(reachable([name], neighbours.__getitem__)))
            seen |= flows[-1]
    return tuple(flows)


def reachable(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        for name in step(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found
