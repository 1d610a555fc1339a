"""What is asked of a run, besides its selection."""

from collections.abc import Mapping
from dataclasses import field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pz_core.frozen import Frozen

Span = str | tuple[datetime, datetime]
"""As `--partition` takes it, or a half-open span of time."""


class Materialized(NamedTuple):
    """An orchestrator's latest record of an asset, which the store may have missed."""

    version: str | None
    """None if its rows were not given to the store."""
    not_before: datetime
    """A stored result of another version is outdated if it was made before this."""


class RunRequest(Frozen, kw_only=True):
    fail_fast: bool = False
    full_refresh: bool = False
    fresh: bool = False
    """Use nothing that an earlier run has stored."""
    partition: Span | None = None
    windows_as_of: datetime | None = None
    """The moment whose latest complete window is run by default. None means the run's start."""
    preview_rows: int = 0
    """How many rows of each relation go into its node's result."""
    is_trial: bool = False
    """For `pz test`, `pz preview` and the like: replace no latest result in the store."""
    leaves_no_trace: bool = False
    """For `pz preview`: record no shape, and remove the run's folder."""
    accepts_shapes: bool = False
    """For `pz schema accept`: take the columns of each source as right."""
    copies_sources_to: Path | None = None
    """For `pz diff`: a folder that gets each source's rows."""
    is_catching_up: bool = False
    """One of the runs of `--until-caught-up`, or a retry of one."""
    may_sweep: bool = True
    """A sweep by another commit's graph would take the results of the nodes that it lacks."""

    # An orchestrator gives these.
    run_id: str | None = None
    started_at: datetime | None = None
    step: str | None = None
    """Tells apart the several runs that share one `run_id`."""
    other_steps: frozenset[str] = frozenset()
    """The nodes that the other steps of the orchestrator's run select."""
    never_renewed: frozenset[str] = frozenset()
    """The nodes whose results in this store it may never renew, and which must not stand in."""
    handed_over: Mapping[str, str] = field(default_factory=dict)
    """The nodes whose results pass from one step of that run to another, each with its name there.
    Two loads of one project have the same nodes."""
    materialized: Mapping[str, Mapping[str | None, Materialized]] = field(default_factory=dict)
    """What it last saw of each source that is a Python asset, by partition."""
    also_redacted: frozenset[str] = frozenset()
    """The columns that its other projects mask, which a Python asset may pass on."""
    wants_details: bool = False
    """Also count the rows at each destination, and describe each window of a source."""
    scopes: Mapping[str, str] = field(default_factory=dict)
    """By sink: what tells its write from another that has the same run id."""

    retry_of: str | None = None
    """The first attempt at this run. An append that it committed is not repeated."""
    also_retries: frozenset[str] = frozenset()
    """More runs whose appends are not to be repeated."""
    begun_by: Mapping[str, str] = field(default_factory=dict)
    """By sink: the first attempt at its append, if this run only takes that along."""
    pinned_by: str | None = None
    """The run whose versions of the sources are to be seen, if not the first attempt's."""
    first_selection: frozenset[str] | None = None
    """What the first attempt selected, where that is known."""
    finished_before: frozenset[str] = frozenset()
    """The selected nodes that an earlier step or attempt is known to have finished."""

    def first_attempt_at(self, sink: str) -> str | None:
        """The run under whose id the sink's append is recorded, if that is not this one."""
        return self.begun_by.get(sink, self.retry_of)

    def attempts_at(self, sink: str) -> frozenset[str]:
        """The runs whose append to the sink is not to be repeated."""
        first = self.first_attempt_at(sink)
        if first is None:
            return self.also_retries
        return self.also_retries | {first}

    @property
    def retries_unknown_selection(self) -> bool:
        return self.first_selection is None and bool(self.retry_of or self.also_retries)
