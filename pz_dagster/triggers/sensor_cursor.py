"""What a sensor remembers between ticks: two short fingerprints a source, and its last request."""

import uuid
from typing import Literal

from pydantic import BaseModel, Field

from pz_core.project.targets import DEFAULT_TARGET


class Watched(BaseModel):
    seen: str | None
    """The fingerprint at the last tick; None if the source could not be reached."""
    handled: str | None
    """The fingerprint for which a run was last requested."""
    unsettled_ticks: int = 0
    """For how many in a row it has differed from `handled`."""


class Request(BaseModel):
    sources: list[str]
    left_out: list[str] = []
    """What an earlier run has done or would fail in again, and sources that need no new read."""
    taken_along: list[str] = []
    """What an earlier failure has held back, and this change may have mended."""
    failed_runs: list[str] = []
    """Those of earlier attempts, which may have committed more than they reported."""
    begun_by: dict[str, str] = {}
    """For each append that it takes over from a failed request, the first run of that one."""
    partition: str | None = None
    partitioning: str | None = None
    """That of `partition`, in words."""
    later: list[str] = []
    """What has other partitions or waits for those, and so gets a run after this one."""
    attempt: int = 1
    gave_up: bool = False


class Undone(BaseModel):
    """A node that was given up on, and all that it held back."""

    nodes: list[str]
    since: float


class Cursor(BaseModel):
    version: Literal[1] = 1
    epoch: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    """Keeps run keys new after someone resets the cursor."""
    requests: int = 0
    watched: dict[str, Watched] = {}
    unloaded: list[str] = []
    """Sources that have changed and the user's assets below them, until a run has done each."""
    overtaken: list[str] = []
    """What a run has written from an older version of a source than another run had loaded."""
    last: Request | None = None
    undone: dict[str, Undone] = {}
    """By the node that failed."""
    followed_up: int = 0
    """The last of Dagster's events for which a sink that was behind got another run."""
    targets: dict[str, "Cursor"] = {}
    """Those of the other targets, since Dagster knows a sensor only by its name."""

    def of_target(self, name: str) -> "Cursor":
        return self if name == DEFAULT_TARGET else self.targets.setdefault(name, Cursor())

    @property
    def run_key(self) -> str:
        """The same for a tick that is evaluated again, so that Dagster starts only one run."""
        return f"{self.epoch}-{self.requests}"
