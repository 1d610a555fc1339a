"""One step's use of the store for Python code, with a database to work in."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

import duckdb

from pz_core import disk, sql
from pz_core.connectors.api import Context
from pz_core.engine.execution.redaction import Redaction
from pz_core.engine.staging.database import StagingDatabase
from pz_core.errors import Code, ConnectorError
from pz_core.graph import Graph
from pz_core.secrets import Scrubber
from pz_core.store.location import open_store
from pz_core.store.results import Input, Pin, Progress, Result
from pz_core.store.shelf import StoreUnusable
from pz_core.store.slots import Slot
from pz_core.store.store import Store


@dataclass(kw_only=True)
class Session:
    graph: Graph
    store: Store
    staging: StagingDatabase
    db: sql.Database
    """One for all the relations that are loaded, so that they can be joined."""
    open_cursor: Callable[[], sql.Database]
    """For a stream, which another query on its connection would end."""
    run_id: str | None
    pin_owner: str | None
    redacted: frozenset[str]
    context: Context = field(default_factory=Context)
    inputs: list[Input] = field(default_factory=list)
    """What has been loaded."""
    streams: list[object] = field(default_factory=list)
    """Those that have been stored, and so have no rows left."""

    def pinned(self, slot: Slot, asset: str) -> Result | None:
        if self.pin_owner is None:
            return None
        pin = self.store.pin_of(self.pin_owner, slot, asset, self.context)
        return pin.result if pin else None

    def pin(self, slot: Slot, asset: str, result: Result, *, is_new: bool) -> Result:
        """Returns what the run is to see, which for an older result is what it has seen before."""
        if self.pin_owner is None:
            return result
        handed = result.model_copy(update={"key": asset})
        pin = Pin(result=handed, read_by=self.run_id if is_new else None)
        return self.store.pin(self.pin_owner, slot, pin, keeps=lambda earlier: not is_new)

    def let_pins_go(self) -> None:
        """Those of a run with no step of pz's would else be kept as long as a failed run's."""
        ended = Progress(done=frozenset(), awaited=frozenset(), has_failed=False)
        if self.pin_owner:
            self.store.change_progress(self.pin_owner, lambda progress: progress or ended)

    @contextmanager
    def explaining(self, asset: str) -> Iterator[None]:
        """Raises a `PzError` in the place of the store's or DuckDB's own."""
        try:
            yield
        except StoreUnusable as error:
            raise self.store.unusable(error) from None
        except duckdb.Error as error:
            message = Scrubber(self.graph.secrets).text(sql.explain_error(error).message)
            if self.redacted:
                message = Redaction(self.redacted).of_sql_error(message)
            hint = "check the table's types and values"
            raise ConnectorError(Code.NODE_FAILED, f"{asset}: {message}", hint) from None


@contextmanager
def open_session(
    graph: Graph, *, run_id: str | None, pin_owner: str | None, redacted: frozenset[str]
) -> Iterator[Session]:
    """With no run, it sees the latest results. `pin_owner` is the run's first attempt."""
    project = graph.project
    if project.settings.store is None:
        message = f"tables pass to and from Python through the store, and {graph.name} has it off"
        raise ConnectorError(Code.NO_RESULT, message, "write `store: on` in project.yml")
    store = open_store(project)
    # Not in the system's folder, which may be too small for what DuckDB spills.
    parent = project.work_dir / "python"
    disk.remove_abandoned_drafts(parent)
    with ExitStack() as stack:
        folder = stack.enter_context(disk.draft_folder(parent, uuid.uuid4().hex))
        staging = stack.enter_context(closing(StagingDatabase(project)))
        stack.enter_context(store.visit(folder / "scratch"))
        staging.open(folder)

        def open_cursor() -> sql.Database:
            return stack.enter_context(staging.stage("unused")).db

        yield Session(
            graph=graph,
            store=store,
            staging=staging,
            db=open_cursor(),
            open_cursor=open_cursor,
            run_id=run_id,
            pin_owner=pin_owner,
            redacted=redacted,
        )
