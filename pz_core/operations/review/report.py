"""What `pz diff` finds. Its JSON is these fields, so a change to them needs a new version."""

from typing import Literal

from pz_core.engine.events import Sample
from pz_core.errors import Problem
from pz_core.frozen import Frozen
from pz_core.graph import Kind
from pz_core.operations.differences import RowDifference

Change = Literal["added", "removed", "changed"]


class ColumnChange(Frozen, kw_only=True):
    name: str
    before: str | None
    """Its type at the commit. None if it is added."""
    after: str | None


class RowsDiff(Frozen, kw_only=True):
    before: int
    after: int
    added: int
    removed: int
    changed: int
    key: tuple[str, ...]
    """With none, whole rows are compared, and one that has changed is removed and added."""
    changed_by_column: dict[str, int]
    columns: tuple[str, ...]
    """Those that are compared, and that the samples have."""
    samples: tuple[RowDifference, ...]


class PipelineDiff(Frozen, kw_only=True):
    name: str
    file: str
    change: Change | Literal["downstream"]
    columns: tuple[ColumnChange, ...] = ()
    rows: RowsDiff | None = None
    """None if either version could not be built."""
    errors: tuple[Problem, ...] = ()
    """Of the present version, or of its sinks' keys."""
    notes: tuple[str, ...] = ()

    @property
    def is_the_same(self) -> bool:
        rows = self.rows
        has_same_rows = rows is not None and not (rows.added or rows.removed or rows.changed)
        return has_same_rows and not (self.columns or self.errors)


class FailingCheck(Frozen, kw_only=True):
    """It passed at the commit, or was not there."""

    name: str
    severity: Literal["error", "warn"]
    violations: int | None
    """None if its query fails."""
    problem: Problem
    sample: Sample | None = None


class OtherChange(Frozen, kw_only=True):
    """Of a source, a check or a sink."""

    name: str
    kind: Kind
    change: Change


class Report(Frozen, kw_only=True):
    version: int = 1
    against: str
    commit: str
    pipelines: tuple[PipelineDiff, ...]
    failing_checks: tuple[FailingCheck, ...]
    other_changes: tuple[OtherChange, ...]
    errors: tuple[Problem, ...]
    """Of the sources that could not be read."""
    notes: tuple[str, ...]

    @property
    def has_failed(self) -> bool:
        """Whether a run of the present version would, on these rows."""
        has_errors = bool(self.errors) or any(each.errors for each in self.pipelines)
        checks = self.failing_checks
        return has_errors or any(c.severity == "error" or c.violations is None for c in checks)
