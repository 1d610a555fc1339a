"""What is asked of a run, besides its selection."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pz_core.engine.windows import Span


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    fail_fast: bool = False
    full_refresh: bool = False
    partition: Span | None = None
    windows_as_of: datetime | None = None
    """When "the latest complete window" is meant, if not at the start."""
    preview_rows: int = 0
    run_id: str | None = None
    retry_of: str | None = None
    also_retries: frozenset[str] = frozenset()
    """More runs whose appends are not to be repeated."""
    scopes: Mapping[str, str] = field(default_factory=dict)
    """By sink: what tells its write from another that has the same run id."""
    started_at: datetime | None = None
    step: str | None = None
    leaves_no_trace: bool = False
    accepts_shapes: bool = False
