"""What a unit test reports."""

from typing import Literal

from pz_core.errors import Problem
from pz_core.frozen import Frozen
from pz_core.operations.differences import RowDifference


class Mismatch(Frozen, kw_only=True):
    problem: Problem
    columns: tuple[str, ...] = ()
    rows: tuple[RowDifference, ...] = ()


class UnitTestFinished(Frozen, kw_only=True):
    pipeline: str
    name: str
    status: Literal["success", "failed"]
    duration_ms: int
    failures: tuple[Mismatch, ...]
    notices: tuple[str, ...]
    warnings: tuple[Problem, ...]
