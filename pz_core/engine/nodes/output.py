"""What a task hands to its children. Nothing else passes from one task to another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import duckdb

from pz_core import sql
from pz_core.connectors.api import Capture, RowChanges
from pz_core.engine.events import Sample
from pz_core.engine.extract.load import Extent
from pz_core.engine.staging.queries import QueryFailed
from pz_core.errors import Problem
from pz_core.frozen import Frozen

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.results import Result


class LoadedSource(Frozen, kw_only=True):
    """What every task below a source needs to know of the load that its rows come from."""

    relation: str
    extent: Extent
    """Has the bounds that SQL reads, and how far each sink advances."""
    guard: Callable[[], None] | None
    """For files that are read in place: raises if they are no longer what they were."""
    is_untyped: bool
    """It had no rows to infer types from, so its columns are text."""
    results: Mapping[str | None, "Result"] = field(default_factory=dict)
    """With the store on, by window. `relation` then stands only once their rows are opened."""
    is_from_earlier: bool = False
    """A stored result serves, and the task has not looked whether the source has changed."""

    def window_read_by(self, window_name: str | None) -> str | None:
        """The key among `results` for a task of this window. None if it was read whole."""
        return None if None in self.results else window_name


class WindowRows(NamedTuple):
    """One window of a source, which is read once for several."""

    rows: int
    sample: Sample | None


class TaskOutput(Frozen, kw_only=True):
    relation: str | None = None
    """With its catalog. None for a check or a sink, and for rows that are only in the store."""
    results: Mapping[str | None, "Result"] = field(default_factory=dict)
    """With the store on, what it holds of the task, by window. Only a source has several."""
    columns: tuple[sql.Column, ...] = ()
    rows: int
    version: str | None = None
    """Changes when its data does, as far as that can be told."""
    sources: Mapping[str, LoadedSource] = field(default_factory=dict)
    """Each source whose rows reach the task, by its node's name."""
    was_committed_before: bool = False
    """A retry has found its append done by an earlier attempt."""

    # The rest is only reported. `NodeFinished` says what each means.
    sample: Sample | None = None
    ranges: tuple[str, ...] = ()
    destination: str | None = None
    behind: bool = False
    reused: bool = False
    fingerprint: str | None = None
    changes: RowChanges | None = None
    cdc: Capture | None = None
    rows_in_all: int | None = None
    by_window: Mapping[str | None, WindowRows] = field(default_factory=dict)
    token: str | None = None
    """That of a sink's delivery."""
    table_version: str | None = None
    """Proof of the state in which a write has left its table."""
    error: Problem | None = None
    """For a check that ran and found violations. Any other failure is raised."""

    def result_for(self, window_name: str | None) -> "Result":
        """What a child that is run for this window reads."""
        return self.results.get(window_name) or self.results[None]


class Inputs(Frozen, kw_only=True):
    """The outputs that a task is given."""

    parents: Mapping[str, TaskOutput]
    """Those whose rows it reads, by node."""
    gates: Sequence[TaskOutput]
    """Those of the checks that had to pass first."""

    @cached_property
    def sources(self) -> Mapping[str, LoadedSource]:
        """For the task's own output."""
        sources: dict[str, LoadedSource] = {}
        for parent in self.parents.values():
            sources |= parent.sources
        return sources

    def results_for(self, window_name: str | None) -> dict[str, "Result"]:
        """With the store on, what it holds of each parent."""
        return {name: output.result_for(window_name) for name, output in self.parents.items()}

    @property
    def untyped_sources(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.is_untyped]

    @property
    def untyped_hint(self) -> str:
        name = self.untyped_sources[0]
        return f"{name} has no rows, so its columns are text: declare its `columns`"

    @property
    def guards(self) -> list[Callable[[], None]]:
        """Those of every source that the task's rows, or the verdicts of its gates, come from."""
        sources = dict(self.sources)
        for gate in self.gates:
            sources |= gate.sources
        return [source.guard for source in sources.values() if source.guard]

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Fail a block of the user's SQL if a file that it reads in place has changed."""
        try:
            yield
        except (QueryFailed, duckdb.Error):
            # Through a view it may have read any of them, and the change may be why it failed.
            self._confirm(list(self.sources))
            raise
        self._confirm([name for name in self.parents if name in self.sources])

    def _confirm(self, names: list[str]) -> None:
        for name in names:
            if guard := self.sources[name].guard:
                guard()
