"""What a unit test reports."""

from dataclasses import dataclass
from typing import Literal

from pz_core.errors import Problem
from pz_core.operations.differences import RowDifference


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    problem: Problem
    columns: tuple[str, ...] = ()
    rows: tuple[RowDifference, ...] = ()


@dataclass(frozen=True, kw_only=True)
class UnitTestFinished:
    pipeline: str
    name: str
    status: Literal["success", "failed"]
    duration_ms: int
    failures: tuple[Mismatch, ...]
    notices: tuple[str, ...]
    warnings: tuple[Problem, ...]
