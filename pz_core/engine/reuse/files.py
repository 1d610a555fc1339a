"""Gets a task's rows into a file of the store, and writes large ones only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pz_core.engine.events import Sample
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import TaskOutput
from pz_core.engine.nodes.parents import open_stored
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.reuse.run_store import RunStore
from pz_core.engine.staging.samples import take_sample
from pz_core.graph import staged
from pz_core.store import tables
from pz_core.store.results import DataFile, Rows


class Draft(tables.DraftFile):
    """For an action, which is given `context`."""

    def __init__(self, kept: RunStore, context: TaskContext) -> None:
        super().__init__(context.stage.db, kept.store.drafts)
        self._kept = kept
        self.context = context.on(self.relation)

    def keep(self, output: TaskOutput) -> DataFile:
        if tables.is_small(output.rows, output.columns):
            return keep_copy(self._kept, output, self.context)
        return _add(self._kept, self.finish(self.context.stage), self.context)

    def view_text(self) -> str | None:
        """Its query, if the action has made a view and no table."""
        found = self._db.execute(
            "SELECT sql FROM duckdb_views() WHERE database_name = ?", [self.catalog]
        ).fetchall()
        return found[0][0].partition(" AS ")[2].removesuffix(";") if found else None

    def keep_view(self, output: TaskOutput, guard: Callable[[], None] | None) -> DataFile:
        """Copy the rows of a view of files. `guard` raises if they have changed meanwhile."""
        stage, drafts = self.context.stage, self._kept.store.drafts
        small = tables.is_small(output.rows, output.columns)
        if tables.suits_parquet(output.columns):
            path = tables.copy_to_parquet(stage, output.columns, drafts, small=small)
        else:
            path = tables.copy_to_file(stage, output.columns, drafts, small=small)
        if guard:
            guard()
        return _add(self._kept, path, self.context)


@contextmanager
def drafting(kept: RunStore, context: TaskContext) -> Iterator[Draft]:
    draft = Draft(kept, context)
    try:
        yield draft
    finally:
        draft.close()


def keep_copy(kept: RunStore, output: TaskOutput, context: TaskContext) -> DataFile:
    """Of the rows of `context.stage.relation`."""
    small = tables.is_small(output.rows, output.columns)
    path = tables.copy_to_file(context.stage, output.columns, kept.store.drafts, small=small)
    return _add(kept, path, context)


def _add(kept: RunStore, draft: Path, context: TaskContext) -> DataFile:
    file = kept.store.describe_draft(draft)
    with kept.tolerating(context.reports):
        return kept.store.add(file, context.reports)
    return file  # The rest of the run reads the draft.


def preview_of(kept: RunStore, rows: Rows, task: AnyTask, context: TaskContext) -> Sample | None:
    """Of a reused node. Only `pz preview` downloads a large file for it."""
    name, request = task.node.name, kept.request
    if not request.preview_rows or not kept.is_selected(name):
        return None
    if not request.leaves_no_trace and not kept.store.is_at_hand(rows):
        return None
    open_stored(rows, name, task, context)
    return take_sample(context.stage.db, staged(name), request.preview_rows, context.redacted)
