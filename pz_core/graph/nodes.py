"""The four kinds of node: source, pipeline, check and sink."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pz_core.connectors.api import (
    Descriptions,
    OnDelete,
    Read,
    ReadOptions,
    Refresh,
    Strategy,
    Write,
    WriteOptions,
    strategy_of,
)
from pz_core.errors import Location
from pz_core.graph.cursors import CursorFilter
from pz_core.parsing.query import Query
from pz_core.project.automation import FreshnessPolicy
from pz_core.project.checks import Check
from pz_core.project.partitions import Partitioning
from pz_core.project.sidecar import ColumnNote
from pz_core.project.targets import DEFAULT_TARGET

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
    is_eager: bool = False
    """An orchestrator is to run it whenever a parent has run."""
    freshness: FreshnessPolicy | None = None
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

    @property
    def is_python_asset(self) -> bool:
        """Whether it is someone's own Dagster asset, whose rows are put in the store for it."""
        return self.connector == "dagster"

    @property
    def is_mirrored(self) -> bool:
        return self.options.sync is not None and self.options.sync.is_mirror

    @property
    def is_captured(self) -> bool:
        """Whether its mirror is fed from the database's log."""
        return self.options.sync is not None and self.options.sync.mode == "cdc"

    @property
    def writers(self) -> tuple[str, ...]:
        """The project's sinks that write it, under any name."""
        return (self.written_by, *self.also_written_by) if self.written_by else self.also_written_by


@dataclass(frozen=True, kw_only=True)
class PipelineNode(Node):
    kind = "Pipeline"

    query: Query
    materialization: Literal["table", "view"]
    template: str = field(repr=False)
    """The file's text, less a comment that became the description."""
    columns: tuple[ColumnNote, ...] = ()
    ephemerals: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those that are inlined in its query, each with its file's text."""
    filters: tuple[CursorFilter, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CheckNode(Node):
    kind = "Check"

    subject: str
    """The pipeline or the source that it is about."""
    short_name: str
    """Unique among its subject's checks."""
    violations: Query
    blocking: bool
    severity: Literal["error", "warn"]
    show_samples: bool
    declared: Check = field(repr=False)
    caveat: str | None = None
    """How its meaning differs on an incremental pipeline."""

    @property
    def pipeline(self) -> str:
        """The released name of `subject`."""
        return self.subject


@dataclass(frozen=True, kw_only=True)
class SinkNode(EntityNode):
    kind = "SinkWrite"

    pipeline: str
    options: WriteOptions = field(repr=False)
    identity: str | None = field(default=None, repr=False)
    """The same for all the sinks of one entity, if its connector can tell."""
    descriptions: Descriptions = field(default_factory=Descriptions, repr=False)
    filters: tuple[CursorFilter, ...] = ()
    """Those that its rows pass through. It has a position in each of their sources."""

    @property
    def strategy(self) -> Strategy:
        return strategy_of(self.options)

    @property
    def is_incremental(self) -> bool:
        return bool(self.filters)

    @property
    def is_tracked(self) -> bool:
        """Whether a write records its intent, since repeating it blindly would do harm."""
        return self.is_incremental or self.strategy.duplicates_on_repeat

    @property
    def is_whole(self) -> bool:
        """Whether each write has all of its rows, and not an increment or one window."""
        return not self.is_incremental and not self.partitioning

    @property
    def on_delete(self) -> OnDelete:
        """What becomes of a key that the rows lack. A history closes it, if that can be told."""
        if self.options.on_delete:
            return self.options.on_delete
        can_tell = self.is_whole or self._keys_stay_in_their_window
        return "delete" if self.strategy.keeps_history and can_tell else "ignore"

    @property
    def _keys_stay_in_their_window(self) -> bool:
        """If the window goes by when a row has changed, a key that it lacks may have moved on."""
        options = self.options
        changing = [name.lower() for name in (options.updated_at, *options.ignore_columns) if name]
        return options.window_column is not None and options.window_column.lower() not in changing

    @property
    def acts_on_other_rows(self) -> bool:
        """Whether it removes, marks or closes the rows that a write lacks."""
        return self.strategy.removes_other_rows or self.on_delete != "ignore"

    @property
    def holds_only_last_write(self) -> bool:
        deletes = self.on_delete == "delete" and not self.strategy.keeps_history
        return deletes or self.strategy.removes_other_rows

    @property
    def appends_all(self) -> bool:
        """Whether each run adds another copy of its whole result."""
        return self.strategy.duplicates_on_repeat and not self.is_incremental

    @property
    def follows(self) -> list[str]:
        """The incremental sources in which it has a position."""
        return sorted({each.source for each in self.filters})


def read_request(nodes: Mapping[str, Node], source: SourceNode) -> Read[ReadOptions]:
    """The request for all of the source's rows."""
    writer = nodes.get(source.written_by or "")
    written = writer.options if isinstance(writer, SinkNode) else None
    return Read(entity=source.entity, options=source.options, written=written)


def write_request(sink: SinkNode, token: str) -> Write[WriteOptions]:
    """What holds for every write of the sink."""
    return Write(
        entity=sink.entity,
        options=sink.options,
        token=token,
        tracked=sink.is_tracked,
        on_delete=sink.on_delete,
        is_whole=sink.is_whole,
        descriptions=sink.descriptions,
    )


def refresh_request(
    nodes: Mapping[str, Node], source: SourceNode, target: str
) -> Refresh[ReadOptions]:
    """The request for all of a mirrored source's rows."""
    return Refresh(
        read=read_request(nodes, source),
        connection=source.connection,
        target=None if target == DEFAULT_TARGET else target,
    )
