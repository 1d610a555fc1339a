"""What the engine asks of a connector."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pz_core.connectors.api.changes import Written
from pz_core.connectors.api.fingerprints import ExactVersion
from pz_core.connectors.api.identity import Identity
from pz_core.connectors.api.mirrors import Capture, Fetched, Refresh
from pz_core.connectors.api.options import ConnectionOptions, ReadOptions, WriteOptions
from pz_core.connectors.api.requests import R, Read, W, Write
from pz_core.connectors.api.stage import Context, Stage
from pz_core.connectors.api.strategies import StrategyName
from pz_core.connectors.api.survey import Survey
from pz_core.project.model import OptionError

C = TypeVar("C", bound=ConnectionOptions)


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a connector can do, so that a project that asks for more fails when it compiles."""

    read: bool = True
    strategies: frozenset[StrategyName] = frozenset()
    remote: bool = False
    """It uses the network, so `pz validate` leaves it alone unless given `--connect`."""
    bounded_reads: bool = False
    """It makes use of `Read.bounds`."""
    deletes: bool = False
    """Its writes by key follow `Write.on_delete`."""
    captures_changes: bool = False
    """It can serve `mode: cdc`, and is a `Capturing`."""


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

    def skips_by_time(self, request: Read[R]) -> bool:
        """Whether this read makes use of `Read.bounds`, though the connector's others do not.

        It is not first asked for its columns, so a time in the bounds may be of any kind. It is
        given bounds with no ends too, since they name the column.
        """
        return False

    def shortcut(self, request: Read[R]) -> Literal["in_place", "used_columns"] | None:
        """Which of these fields of `Read` would pay. The engine sets it where that is safe."""
        return None

    @classmethod
    def require_mirroring(cls, options: R) -> None:
        """Raise `OptionError` unless `fetch_changes` can serve the `sync` of these options."""
        assert options.sync is not None
        if not (options.sync.keeps_deleted and options.sync.keys):
            raise OptionError(
                "this source cannot tell what has been deleted, nor what identifies a row",
                "write sync: { mode: mirror, keys: [id], cursor: updated_at, deletes: ignore }",
            )

    def fetch_changes(self, request: Refresh[R], stage: Stage) -> Fetched:
        """Create `stage.relation` from the rows that a mirror lacks, or raise `LoadInFull`.

        Left as it is, this reads the rows past the cursor, for a mirror that ignores deletes.
        """
        fingerprint = self.read(request.read, stage)
        keys = request.sync.keys
        return Fetched(position="cursor", match_by=keys, key_names=keys, fingerprint=fingerprint)

    def confirm_changes(
        self, request: Refresh[R], fetched: Fetched, context: Context
    ) -> Capture | None:
        """The mirror has committed these, so the source may forget them."""
        return None

    def write(self, request: Write[W], stage: Stage) -> str | Written:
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

    def survey(
        self, request: Write[W], tokens: Collection[str] | None, stage: Stage
    ) -> Survey | None:
        """Look at an incremental sink's destination, changing nothing. None if it cannot tell.

        With `tokens` None, all that is asked is whether it exists.
        """
        return None

    def count_rows(self, request: Write[W], stage: Stage) -> int | None:
        """How many rows a sink's destination holds. None if that would take long to tell."""
        return None

    def check(self, stage: Stage) -> None:
        """For `pz validate --connect`: reach the server and sign in, changing nothing."""

    def check_write(self, request: Write[W], stage: Stage) -> None:
        """For `pz validate --connect`: raise if a write would be refused, changing nothing.

        `stage.relation` has the columns, and no rows.
        """

    def address(self, entity: str, options: R | W) -> str:
        """How another program finds the entity, such as a path or a URL. Holds no secret."""
        return entity

    def read_identity(self, request: Read[R]) -> Identity | None:
        """What `request` reads, so that it can wait for a write of the same under another name.

        Must not connect. With None, the entity is known only by its name and its connection's.
        """
        return None

    def write_identity(self, entity: str, options: W) -> Identity | None:
        """As `read_identity`, for a sink. Sinks with the same identity take turns."""
        return None

    def fingerprint(self, request: Read[R]) -> str | None:
        """A cheap, short text that changes when the entity does; None if there is no such thing."""
        return None

    def exact_version(self, request: Read[R], context: Context) -> ExactVersion | None:
        """Unlike a fingerprint, this is proof: while it is the same, so are the rows.

        None if there is no such proof short of reading them.
        """
        return None

    def time_of_read_column(self, options: R) -> str | None:
        """The column in which a read with these options puts the time, if there is one."""
        return None

    def written_version(self, request: Write[W]) -> ExactVersion | None:
        """The same for a destination, once `request` has been written to it."""
        return None

    def overlaps(self, request: Read[R], writer: Self, entity: str, options: W) -> bool:
        """Whether a write by `writer`, of the same kind, changes the fingerprint of `request`."""
        read, written = self.read_identity(request), writer.write_identity(entity, options)
        if read and written:
            return written.is_read_by(read)
        return self.address(request.entity, request.options) == writer.address(entity, options)


AnyConnector = Connector[Any, Any, Any]
