"""What a workload is made of: contenders, their outputs and the targets between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """A tool failed or gave other rows, so its times mean nothing."""


@dataclass(frozen=True, kw_only=True)
class Contender:
    tool: str
    folder: Path
    commands: Sequence[Command]
    """Timed, one after another, in `folder`."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    """By name, a DuckDB query that reads each result."""
    variant: str = ""
    """Contenders of one variant do the same work, and must agree."""
    case: str = ""
    """Tells apart contenders of one tool and one variant."""
    setup: Sequence[Command] = ()
    """Run once, untimed."""
    scratch: Sequence[str] = ()
    """Paths in `folder` that are removed before each run."""
    keeps_out: bool = False
    """Otherwise the folder `out` is emptied before each run."""
    before: Sequence[Command] = ()
    """Run before each run, untimed."""
    after: Sequence[Command] = ()
    """Run after each run, untimed, to bring the outputs within DuckDB's reach."""
    env: Mapping[str, str] = field(default_factory=dict)
    read_time: Callable[[], float] | None = None
    """Gives the seconds that the last run spent on its source, by the tool's own record."""

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.tool, self.variant, self.case]))


@dataclass(frozen=True)
class Target:
    """`subject` may take at most `limit` times what the best of `rivals` takes."""

    subject: str
    rivals: Sequence[str]
    limit: float
    measure: Literal["time", "memory", "read"] = "time"


@dataclass(frozen=True)
class Margin:
    """`subject` may take at most `seconds` more than `rival`."""

    subject: str
    rival: str
    seconds: float


@dataclass(frozen=True)
class Pace:
    """`subject` has to get through its `rows` at no less than `per_second`."""

    subject: str
    rows: int
    per_second: int


@dataclass(frozen=True)
class Workload:
    title: str
    contenders: Sequence[Contender]
    targets: Sequence[Target | Margin | Pace] = ()
    warm_up: bool = True


@dataclass(frozen=True, kw_only=True)
class Bench:
    """Where one workload is generated, and how."""

    work: Path
    name: str
    small: bool
    keep_caches: bool

    @property
    def folder(self) -> Path:
        return self.work / ("small" if self.small else "full") / self.name

    def program(self, environment: str, name: str) -> Path:
        return self.work / "envs" / environment / "bin" / name


Generate = Callable[[Bench], Workload]


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
