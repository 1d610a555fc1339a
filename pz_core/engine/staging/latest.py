"""Makes the latest stored results of nodes stand in staging, outside any run."""

from dataclasses import dataclass

from pz_core import sql
from pz_core.connectors.api import Context, digest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import counted
from pz_core.graph import MAIN_CATALOG, Node, staged
from pz_core.store.results import Result, Rows, Slot
from pz_core.store.store import Store, changed_local_file


@dataclass(frozen=True)
class LatestResults:
    staging: StagingDatabase
    store: Store
    context: Context

    def open(self, node: Node) -> str | None:
        """As `staging.<name>`. If there is none to open, returns the rest of a sentence on why."""
        results = self._of_windows(node) if node.partitioning else self._of_whole(node)
        if not results:
            return "has no stored result"
        stored = [result.rows for result in results.values() if result.rows]
        if not all(self.store.is_intact(rows, self.context) for rows in stored):
            return "has a stored result that is gone or damaged"
        if any(map(changed_local_file, stored)):
            return "reads files in place, and has no stored result since they have changed"
        if any(result.is_increment for result in results.values()):
            self.context.notify(f"{node.name} holds only the rows of its last incremental load")
        relations = StoredRelations(self.staging, self.store, self.context)
        if not node.partitioning:
            relations.open(stored[0], MAIN_CATALOG, node.name)
            return None
        windows = list(results)
        count = counted(len(windows), "window")
        self.context.notify(f"{node.name} holds {count}, from {windows[0]} to {windows[-1]}")
        self._gather(node.name, stored, relations)
        return None

    def _of_whole(self, node: Node) -> dict[str | None, Result]:
        """A source that this target has never read is shown as its runs would borrow it."""
        slot = Slot(node.name)
        latest = self.store.history(slot, self.context).latest
        if node.kind == "SourceLoad" and self.store.lender:
            lent = self.store.history(slot, self.context, self.store.lender).latest
            latest = latest or lent
        return {None: latest} if latest else {}

    def _of_windows(self, node: Node) -> dict[str | None, Result]:
        """Those of an earlier partitioning would overlap with these."""
        assert node.partitioning is not None
        results = {}
        for history in self.store.window_histories(node.name, self.context):
            if history.latest and history.latest.basis["partitions"] == str(node.partitioning):
                results[history.slot.window] = history.latest
        return results

    def _gather(self, name: str, windows: list[Rows], relations: StoredRelations) -> None:
        """Into one table, a window at a time, since a process can have only so many files open."""
        shapes = " UNION ALL BY NAME ".join(dict.fromkeys(map(_empty_like, windows)))
        self.staging.borrow(MAIN_CATALOG, name, "TABLE", shapes)
        catalog = f"window_{digest(name)}"
        for rows in windows:
            relations.open(rows, catalog, name)
            with self.staging.stage(staged(name)) as stage:
                stage.db.execute(
                    f"INSERT INTO {staged(name)} BY NAME FROM {catalog}.{staged(name)}"
                )
            self.staging.drop(catalog)


def _empty_like(rows: Rows) -> str:
    values = [f"NULL::{column.type} AS {sql.identifier(column.name)}" for column in rows.columns]
    return f"(SELECT {', '.join(values)} LIMIT 0)"
