"""What a connector is given to work with, besides its request."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from pz_core.connectors.api.meter import Meter
from pz_core.errors import Problem
from pz_core.sql import Database, identifier


class Cancelled(Exception):
    """The run was told to stop."""


@dataclass(kw_only=True)
class Context:
    """Ways to report and to stop. Work that moves no rows needs no more than this."""

    stopping: threading.Event = field(default_factory=threading.Event)
    notices: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    meter: Meter = field(default_factory=Meter)

    def notify(self, message: str) -> None:
        """Tell the user what was detected or decided, beside the node's result."""
        if message not in self.notices:
            self.notices.append(message)

    def warn(self, code: str, message: str, hint: str) -> None:
        warning = Problem(code=code, message=message, hint=hint)
        if warning not in self.warnings:
            self.warnings.append(warning)

    def raise_if_cancelled(self) -> None:
        """Call this between batches of any long work outside DuckDB."""
        if self.stopping.is_set():
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Wait, unless the run is cancelled."""
        self.stopping.wait(seconds)
        self.raise_if_cancelled()


@dataclass(kw_only=True)
class Stage(Context):
    """A context with a place for rows: one relation in staging, and a folder for files."""

    db: Database
    """A DuckDB connection of this call's own."""
    relation: str
    """The quoted name of the relation to create, or to write out."""
    scratch: Path
    """Where temporary files go. It may not exist yet, and is removed afterwards."""
    row_folder: Path | None = None
    """Set by the engine if the relation may be a view of files that a read puts in this folder."""
    confirm_unchanged: Callable[[], None] | None = None
    """Set by a read in place. It raises if the source is no longer what it was."""
    has_ended_early: bool = False
    """Set by a read that has left rows to the next run, as `Read.increment` may allow."""
    is_piecemeal: bool = False
    """Set by a read that took several looks at a source, which may have changed between them."""
    on_commit: Callable[[str], None] = lambda receipt: None
    """Set by the engine for a write. A connector reaches it through `before_commit`."""

    def create_empty(self, columns: Mapping[str, str]) -> None:
        """Create the relation with these names and DuckDB types, and no rows."""
        listed = ", ".join(f"{identifier(name)} {type_}" for name, type_ in columns.items())
        self.db.execute(f"CREATE OR REPLACE TABLE {self.relation} ({listed})")

    @contextmanager
    def aside(self) -> Iterator["Stage"]:
        """The same with another relation, which is dropped after the block."""
        other = replace(self, relation=f"aside_{uuid.uuid4().hex}", row_folder=None)
        try:
            yield other
        finally:
            with suppress(duckdb.Error):  # As in a transaction that has failed.
                self.db.execute(f"DROP TABLE IF EXISTS {other.relation}")

    def scratch_file(self) -> Path:
        """A new name in the scratch folder."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self.scratch / uuid.uuid4().hex

    def file_for_rows(self) -> Path:
        """A new name in `row_folder`, or in the scratch folder if there is none."""
        folder = self.row_folder or self.scratch
        folder.mkdir(parents=True, exist_ok=True)
        return folder / uuid.uuid4().hex

    def before_commit(self, receipt: str = "") -> None:
        """Raises if the write must not become visible after all. `settle` is given `receipt`."""
        self.raise_if_cancelled()
        self.on_commit(receipt)
