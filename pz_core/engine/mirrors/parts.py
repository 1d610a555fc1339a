"""Puts the files of a mirror in the store."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.store import tables
from pz_core.store.mirrors import Part
from pz_core.store.results import Rows
from pz_core.store.shelf import StoreUnusable
from pz_core.store.store import Store
from pz_core.store.tables import DraftFile


@dataclass(kw_only=True)
class Parts:
    store: Store
    stage: Stage
    draft: DraftFile
    """Has the fetched rows."""
    failures: list[StoreUnusable] = field(default_factory=list)
    """The run can still read a file that the store has not taken."""

    def keep_fetched(self) -> Part:
        """A large table is kept as it was fetched, and not written a second time."""
        return self._keep_draft(self.draft)

    def keep(self, query: str) -> Part:
        with closing(DraftFile(self.stage.db, self.store.drafts)) as draft:
            self.stage.db.execute(f"CREATE TABLE {draft.relation} AS {query}")
            return self._keep_draft(draft)

    def keep_any(self, query: str) -> Part | None:
        has_rows = sql.fetch_value(self.stage.db, f"SELECT EXISTS ({query})")
        return self.keep(query) if has_rows else None

    def _keep_draft(self, draft: DraftFile) -> Part:
        stage = replace(self.stage, relation=draft.relation)
        columns = sql.columns_of(stage.db, stage.relation)
        count = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
        if tables.is_small(count, columns):
            path = tables.copy_to_file(stage, columns, self.store.drafts, small=True)
        else:
            path = draft.finish(stage)
        return Part(rows=self._add(path, columns), count=count)

    def _add(self, path: Path, columns: tuple[sql.Column, ...]) -> Rows:
        file = self.store.describe_draft(path)
        try:
            file = self.store.add(file, self.stage)
        except StoreUnusable as error:
            self.failures.append(error)
        return Rows(columns=columns, file=file)
