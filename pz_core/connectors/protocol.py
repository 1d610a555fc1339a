"""What the engine asks of a connector."""

import hashlib
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pz_core.connectors.bounds import Bounds
from pz_core.connectors.identity import Identity
from pz_core.connectors.options import ConnectionOptions, ReadOptions, Strategy, WriteOptions
from pz_core.connectors.stage import Stage

ABSENT = "absent"
"""The fingerprint of an entity that does not exist."""


def digest(facts: object) -> str:
    """A fingerprint that changes with the `repr` of `facts`."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]


C = TypeVar("C", bound=ConnectionOptions)
R = TypeVar("R", bound=ReadOptions)
W = TypeVar("W", bound=WriteOptions)


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a connector can do, so that a project that asks for more fails when it compiles."""

    read: bool = True
    strategies: frozenset[Strategy] = frozenset()
    remote: bool = False
    """It uses the network, so `pz validate` leaves it alone unless given `--connect`."""
    bounded_reads: bool = False
    """It makes use of `Read.bounds`."""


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
    any_row: bool = False
    """One row within the bounds is enough."""
    in_place: bool = False
    """The relation may be a view of the source, if `stage.confirm_unchanged` is then set."""
    used_columns: frozenset[str] | None = None
    """No query reads a column whose lower-case name is not among these."""
    stopping: threading.Event = field(default_factory=threading.Event, compare=False)
    """For `fingerprint`, which has no stage: set once nobody waits for its answer any more."""


Expectation = Literal["no rows", "earlier rows"] | None


@dataclass(frozen=True, kw_only=True)
class Write(Generic[W]):
    entity: str
    options: W
    token: str
    """32 hex digits that are unique to this delivery."""
    tracked: bool = False
    """`settle` may be asked about it, since repeating it would add its rows twice."""
    window: Bounds | None = None
    """What a `replace` is to replace, if not everything. It holds every row."""
    window_name: str | None = None
    """A name for `window` that is safe in a path."""
    expects: Expectation = None
    """What the sink's positions imply of the destination. Anything else is worth a warning."""


class Connector(Generic[C, R, W]):
    """One connection. Several threads may call it at once, each with its own `Stage`."""

    abilities: ClassVar[Abilities]
    connection_options: ClassVar[type[ConnectionOptions]] = ConnectionOptions
    read_options: ClassVar[type[ReadOptions]] = ReadOptions
    write_options: ClassVar[type[WriteOptions]] = WriteOptions
    probes_cheaply: ClassVar[bool] = False
    """It answers a `Read.any_row` for any bounds exactly, and without reading everything."""

    def __init__(self, options: C, project_dir: Path) -> None:
        """Must not connect: a run builds its connectors before any node starts."""
        self.options = options
        self.project_dir = project_dir

    @classmethod
    def kind(cls, options: ReadOptions | WriteOptions) -> str | None:
        """The icon for an entity in Dagster, if it is not the connector's name."""
        return None

    def read(self, request: Read[R], stage: Stage) -> str | None:
        """Create `stage.relation` from the entity. Raise PZ0312 if there is no such entity.

        Return the fingerprint of what was read, if that is known at no extra cost.
        """
        raise NotImplementedError

    def shortcut(self, request: Read[R]) -> Literal["in_place", "used_columns"] | None:
        """Which of these fields of `Read` would pay. The engine sets it where that is safe."""
        return None

    def write(self, request: Write[W], stage: Stage) -> str:
        """Commit every row of `stage.relation` or none, and return where they are.

        Call `stage.before_commit()` just before the rows become visible.
        """
        raise NotImplementedError

    def settle(self, request: Write[W], receipt: str, stage: Stage) -> bool:
        """Whether a write that had reached `before_commit(receipt)` committed.

        If it did not, undo any part of it that is visible, and see that it never commits.
        Left as it is, this has the rows sent again: at least once, and not exactly once.
        """
        return False

    def check(self, stage: Stage) -> None:
        """For `pz validate --connect`: reach the server and sign in, changing nothing."""

    def address(self, entity: str, options: R | W) -> str:
        """How another program finds the entity, such as a path or a URL. Holds no secret."""
        return entity

    def identity(self, request: Read[R] | Write[W]) -> Identity | None:
        """What orders and locks an entity under all its names. Must not connect.

        With None, the entity is known only by its name and its connection's.
        """
        return None

    def fingerprint(self, request: Read[R]) -> str | None:
        """A cheap, short text that changes when the entity does; None if there is no such thing."""
        return None

    def overlaps(self, request: Read[R], writer: Self, entity: str, options: W) -> bool:
        """Whether a write by `writer`, of the same kind, changes the fingerprint of `request`."""
        read = self.identity(request)
        written = writer.identity(Write(entity=entity, options=options, token=""))
        if read and written:
            return written.is_read_by(read)
        return self.address(request.entity, request.options) == writer.address(entity, options)


AnyConnector = Connector[Any, Any, Any]
