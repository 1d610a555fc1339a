"""What a connector is asked to read, and to write."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Generic, Literal, NamedTuple, TypeVar

from pz_core.connectors.api.bounds import Bounds, Value
from pz_core.connectors.api.options import OnDelete, ReadOptions, WriteOptions
from pz_core.frozen import Frozen

R = TypeVar("R", bound=ReadOptions)
W = TypeVar("W", bound=WriteOptions)
W_co = TypeVar("W_co", bound=WriteOptions, covariant=True)


class Increment(Frozen, kw_only=True):
    """Makes a read incremental: the next run goes on from the greatest cursor in this one."""

    cursor: str
    floor: Value | None = None
    """A row above it is new to every reader. With None, any row is."""
    may_end_early: bool = False
    """If the rows come in order, the read may leave the rest to the next run, and set
    `stage.has_ended_early`. It must have staged two values above `floor` by then, since the rows
    of the greatest are dropped: more of them may follow."""


@dataclass(frozen=True, kw_only=True)
class Read(Generic[R]):
    entity: str
    options: R
    written: WriteOptions | None = None
    """How the project writes this entity, if it does."""
    columns_only: bool = False
    """Only the columns are wanted: stage no rows."""
    bounds: Bounds | None = None
    """Only these rows are wanted. Staging more does no harm, since the engine filters again."""
    increment: Increment | None = None
    any_row: bool = False
    """One row within the bounds is enough."""
    in_place: bool = False
    """The relation may be a view of the source, if `stage.confirm_unchanged` is then set."""
    used_columns: frozenset[str] | None = None
    """No query reads a column whose lower-case name is not among these."""
    stopping: threading.Event = field(default_factory=threading.Event, compare=False)
    """For `fingerprint`, which has no stage: set once nobody waits for its answer any more."""


Expectation = Literal["no rows", "earlier rows"] | None


class Differences(NamedTuple):
    """Two relations on the stage's connection."""

    changed: str
    """The rows whose key is new, or has other values."""
    gone: str
    """The keys that are no longer there."""


class LastWrite(NamedTuple):
    """An earlier write by the same options, whose rows the store still has."""

    version: str
    """While the table has this `Written.version`, only the differences need to be written."""
    find_differences: Callable[[], Differences]


class Descriptions(Frozen, kw_only=True):
    """For the comments of a table that a write creates."""

    table: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """By lower-case name."""

    def of_columns(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.columns[name.lower()] for name in names if name.lower() in self.columns}


@dataclass(frozen=True, kw_only=True)
class Write(Generic[W_co]):
    entity: str
    options: W_co
    token: str
    """32 hex digits that are unique to this delivery."""
    tracked: bool = False
    """`settle` may be asked about it, since repeating it would add its rows twice."""
    window: Bounds | None = None
    """What it may replace or delete, if not everything. It holds every row."""
    window_name: str | None = None
    """A name for `window` that is safe in a path."""
    expects: Expectation = None
    """What the sink's positions imply of the destination. Anything else is worth a warning."""
    on_delete: OnDelete = "ignore"
    """For the keys that the rows lack, within `window`. Unlike the option, it is always settled."""
    is_whole: bool = False
    """The rows are all of the sink's, and not an increment or one window."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the run began, in UTC."""
    wants_version: bool = False
    last_write: LastWrite | None = None
    descriptions: Descriptions = field(default_factory=Descriptions)
