"""What a run reports. The command line and Dagster both consume exactly these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pz_core.connectors.api import Capture, RowChanges
from pz_core.errors import Problem
from pz_core.graph import Kind
from pz_core.project.partitions import Window
from pz_core.sql import Column

NodeStatus = Literal["success", "failed", "skipped"]
RunStatus = Literal["success", "failed", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A few rows as text, with long cells cut and redacted columns masked."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str | None, ...], ...]


@dataclass(frozen=True, kw_only=True)
class RunStarted:
    run_id: str
    started_at: datetime
    nodes: tuple[str, ...]
    """Every node that will report, parents first."""


@dataclass(frozen=True, kw_only=True)
class NodeStarted:
    name: str
    kind: Kind


@dataclass(frozen=True, kw_only=True)
class NodeWaiting:
    """A sink or a mirror takes its turn after another run that is writing it."""

    name: str


@dataclass(frozen=True, kw_only=True)
class NodeFinished:
    """Comes once for each node of the run, and after those of its parents."""

    name: str
    kind: Kind
    status: NodeStatus
    rows: int | None = None
    """Rows staged or written. A check's rows are its violations."""
    duration_ms: int = 0
    error: Problem | None = None
    held_by: str | None = None
    """The failed node that made this one skip. None when the whole run was stopped."""
    notices: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    columns: tuple[Column, ...] = ()
    sample: Sample | None = None
    """A check's violations, or a preview if the run asked for one."""
    destination: str | None = None
    """Where a sink's rows are."""
    data_version: str | None = None
    """Changes when a source's data does, if its connector can tell. With the store on, it changes
    when any source, pipeline or sink does, but for an append."""
    ranges: tuple[str, ...] = ()
    """For people: the cursors or windows that a source loaded, or that a sink has now received."""
    behind: bool = False
    """A sink needs another run: its `max_window` or a retry left rows, or another run has stored a
    newer version of one of its sources meanwhile."""
    reused: bool = False
    """A stored result served, so it was not read, run or written."""
    fingerprint: str | None = None
    """What a sensor would have seen of a source when its rows were read."""
    changes: RowChanges | None = None
    """Of a mirror, a merge or a history."""
    cdc: Capture | None = None
    rows_in_all: int | None = None
    """Those that a sink's destination holds now, if that is known."""
    is_final: bool = False
    """Its failure lies in the SQL or the data, so that it would fail again as they are."""
    window: Window | None = None
    """Set in each of `windows`."""
    windows: tuple["NodeFinished", ...] = ()
    """For a partitioned node, its result in each window, oldest first."""


@dataclass(frozen=True, kw_only=True)
class RunFinished:
    run_id: str
    status: RunStatus
    finished_at: datetime
    nodes: tuple[NodeFinished, ...]
    warnings: tuple[Problem, ...] = ()
    """Those that are about no one node."""


Event = RunStarted | NodeStarted | NodeWaiting | NodeFinished | RunFinished


def timestamp(moment: datetime) -> str:
    """How a moment in UTC is written in JSON."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
