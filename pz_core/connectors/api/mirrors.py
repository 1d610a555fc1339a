"""What a connector is asked, and answers, when a mirror is brought up to date."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any, Generic, Protocol, runtime_checkable

from pz_core.connectors.api.fingerprints import ExactVersion, digest
from pz_core.connectors.api.requests import R, Read
from pz_core.connectors.api.sync import Sync
from pz_core.frozen import Frozen

_LONGEST_NAME = 63

HIDDEN = "__pz_mirror_"
"""Begins the name of each column that a mirror keeps for its connector, and shows to no SQL."""
FILE = f"{HIDDEN}file"
"""The file that a row is from."""


class Held(Frozen, kw_only=True):
    """The mirror as it stands."""

    position: str
    """As the connector gave it with the last changes."""
    count: int
    open: Callable[[], str]
    """Gives a relation of its rows, with the hidden columns. That can mean a download."""


class Former(Frozen, kw_only=True):
    """Where a mirror stood that loads in full, and keeps its rows."""

    position: str
    has_moved: bool
    """Its connection leads to another place."""


class Refresh(Frozen, Generic[R], kw_only=True):
    read: Read[R]
    """Its bounds, if any, are those of the rows that are to be fetched whatever else is."""
    connection: str
    target: str | None
    """None for the default one. These two go into the name of anything made on the server."""
    held: Held | None = None
    """With None, every row is wanted."""
    former: Former | None = None
    gone: str = ""
    """The name for a relation of the `match_by` values whose rows are to go."""

    @property
    def sync(self) -> Sync:
        assert self.read.options.sync is not None
        return self.read.options.sync

    @property
    def slot(self) -> str:
        return self.sync.slot or slot_name(self.connection, self.read.entity, self.target)


def slot_name(*parts: str | None) -> str:
    """The default name of a slot or a publication."""
    name = "_".join(["pz", *filter(None, parts)])
    name = re.sub("[^a-z0-9_]", "_", name.lower())
    if len(name) <= _LONGEST_NAME:
        return name
    # A cut alone would give two tables, or two targets, one slot.
    suffix = f"_{digest(parts)[:8]}"
    return name[: _LONGEST_NAME - len(suffix)] + suffix


class Capture(Frozen, kw_only=True):
    """What one refresh has read from a database's log."""

    slot: str
    position: str
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    retained_bytes: int = 0
    """Of the log, which the server keeps for the slot."""


class Fetched(Frozen, kw_only=True):
    position: str
    """All that the connector needs to go on from here. It is committed with the rows."""
    match_by: Sequence[str]
    """A fetched row takes the place of those that have the same values in these columns."""
    key_names: Sequence[str] = ()
    """If those columns are a key: the user's name for each."""
    unseen: Sequence[str] = ()
    """Columns that tell of the read and not of the row, so that a difference is no change."""
    has_rows: bool = True
    """`stage.relation` was created."""
    has_gone: bool = False
    """`Refresh.gone` was created."""
    is_everything: bool = False
    """The rows are all that the source has."""
    is_out_of_order: bool = False
    """Some of the rows belong before rows that stay, by FILE."""
    read_again: Mapping[str, str] = field(default_factory=dict)
    """Files that are as before, each with its former FILE. They replace no row of another."""
    is_current: bool = False
    """The source has one row for each key, so a fetched one is the newest whatever its cursor."""
    source_count: int | None = None
    """How many rows the source has, if that is known."""
    fingerprint: str | None = None
    exact_version: ExactVersion | None = None
    capture: Capture | None = None


class LoadInFull(Exception):
    """The changes cannot be told. The message completes "loads in full, since"."""


class SlotStatus(Frozen, kw_only=True):
    slot: str
    confirmed: str | None = None
    """How far the server knows it to have been read. None if there is no such slot."""
    stored: str | None = None
    """How far the mirror has got."""
    retained_bytes: int = 0
    fault: str | None = None


@runtime_checkable
class Capturing(Protocol):
    """What a connector that captures changes does besides. `held` gives only the position."""

    def check_capture(self, request: Refresh[Any]) -> None:
        """Raise with every prerequisite that is missing."""

    def pending_fingerprint(self, request: Refresh[Any]) -> str:
        """Changes when changes are waiting, and stays the same when the mirror takes them."""

    def slot_status(self, request: Refresh[Any]) -> SlotStatus: ...

    def all_slots(self) -> list[SlotStatus]:
        """Those of the connection's database, whoever reads them."""

    def drop_slot(self, name: str) -> bool:
        """False if there is none."""
