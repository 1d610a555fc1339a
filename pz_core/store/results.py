"""What the store knows of a result. Nothing here ever holds a secret."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Self

from pydantic import BaseModel, ConfigDict

from pz_core.errors import Problem
from pz_core.sql import Column
from pz_core.store.slots import Slot

KEPT_OTHERS = 9
"""How many results a node keeps beside its latest, so that a look-up never slows down."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class DataFile(Record):
    """It never changes, and its name is never used again."""

    name: str
    target: str
    """Whose store it is in."""
    size: int
    checksum: int
    stamp: str = ""
    """While the file still has this, it need not be read to be trusted."""


class Rows(Record):
    """Either a file, or a view over other rows."""

    columns: tuple[Column, ...]
    file: DataFile | None = None
    where: str | None = None
    """Picks one window from a file that has several."""
    view: str | None = None
    parents: dict[str, "Rows"] = {}
    """What the view reads as `staging.<name>`."""
    match_by: tuple[str, ...] = ()
    """For a mirror's view, the columns by which it leaves out rows of its base."""
    local_files: dict[str, str] = {}
    """The user's own files that the view reads in place, each with its stamp."""

    def parts(self) -> Iterator["Rows"]:
        """These rows, and all that their view unfolds into."""
        yield self
        for parent in self.parents.values():
            yield from parent.parts()

    def files(self) -> list[DataFile]:
        return [part.file for part in self.parts() if part.file]


class Proof(Record):
    """A connector's exact version of a source or a destination."""

    digest: str
    parts: int
    """How many files it covers."""
    token: str = ""
    """For a destination, that of the delivery."""


class SourceRead(Record):
    connection: dict[str, tuple[str, str]]
    """For each setting that says where the rows are, digests of it as written and as resolved."""
    writes: dict[str, str]
    """For each sink that writes the entity, the version of its last write before this read."""
    fingerprint: str | None
    is_untyped: bool
    warnings: tuple[Problem, ...]


class Layout(Record):
    """How a Python asset is partitioned."""

    scheme: str
    """Differs once the same partition keys would stand for other rows."""
    start: datetime | None = None
    """Where its windows begin. None if it is not partitioned by time."""
    end: datetime | None = None
    keys: tuple[str, ...] = ()
    """All its partitions, if they are no windows."""


class Input(Record):
    """A result that a Python asset was given."""

    slot: Slot
    version: str


class Result(Record):
    key: str
    """A digest of `basis`."""
    basis: dict[str, str]
    """All that it was made from."""
    version: str
    """Two results of one version have the same rows, in the same order."""
    made_at: datetime
    """When the read or the run began that made it, or that last found it up to date."""
    count: int
    rows: Rows | None = None
    """None for a check, and for a sink that has no `table_version`."""
    is_steady: bool = True
    """Making it again from the same basis would give the same."""
    is_increment: bool = False
    read: SourceRead | None = None
    proof: Proof | None = None
    destination: str | None = None
    rows_in_all: int | None = None
    table_version: str | None = None
    """While a sink's table has this, only the differences from `rows` need to be written."""
    sources_read_at: dict[str, datetime] = {}
    """For a sink, by each source that its rows come from."""
    inputs: tuple[Input, ...] = ()
    partition: str | None = None
    """The key of a Python asset's."""
    layout: Layout | None = None
    """For a Python asset whose rows are in the results of its partitions."""

    def files(self) -> list[DataFile]:
        return self.rows.files() if self.rows else []


class History(Record):
    """The results of one slot."""

    slot: Slot
    latest: Result | None = None
    others: tuple[Result, ...] = ()
    """Newest first. These are what a sweep may take."""

    @property
    def results(self) -> tuple[Result, ...]:
        return (self.latest, *self.others) if self.latest else self.others

    def newest_with(self, key: str) -> Result | None:
        found = [result for result in self.results if result.key == key]
        return max(found, key=lambda result: result.made_at, default=None)

    def with_latest(self, result: Result) -> Self:
        """Of two runs that overlap, the one that began later has the last word."""
        if self.latest and result.made_at < self.latest.made_at <= datetime.now(UTC):
            return self.with_other(result)
        # Once it is not the latest, a result that is not steady can never be used again.
        others = [each for each in self.results if each.is_steady and each.key != result.key]
        return self.model_copy(update={"latest": result, "others": tuple(others[:KEPT_OTHERS])})

    def with_other(self, result: Result) -> Self:
        """With a result that becomes the latest only if there is none."""
        if self.latest is None:
            return self.with_latest(result)
        others = [result, *(each for each in self.others if each.key != result.key)]
        return self.model_copy(update={"others": tuple(others[:KEPT_OTHERS])})

    def without(self, lost: list[Result]) -> Self:
        latest = None if self.latest in lost else self.latest
        others = tuple(each for each in self.others if each not in lost)
        return self.model_copy(update={"latest": latest, "others": others})


class Pin(Record):
    """The result that a run has seen, and that its other steps and its retries must see too.

    It is found by its result's key. For a step that cannot work that out, it has its asset's key.
    """

    result: Result
    read_by: str | None
    """The run that asked the source itself. None if a stored result stood in."""


class Progress(Record):
    """How far a run that has pins has got."""

    done: frozenset[str]
    """The nodes of the steps that have ended."""
    awaited: frozenset[str]
    """The nodes of steps that are yet to come. While there are any, the run counts as live."""
    has_failed: bool
