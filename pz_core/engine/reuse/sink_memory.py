"""What the store knows of a sink's last write, from which the next one can tell its differences."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from pz_core import sql
from pz_core.connectors.api import Context, Differences, LastWrite, digest
from pz_core.connectors.values.columns import find_column
from pz_core.connectors.values.differences import rows_differ, same_key
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.keys import differs_only_in_parents, parent_version, sink_basis
from pz_core.engine.reuse.run_store import RunStore
from pz_core.engine.staging.stored import StoredRelations
from pz_core.frozen import Frozen
from pz_core.graph import PipelineNode, SinkNode, staged
from pz_core.store.mirrors import without_shared_rows
from pz_core.store.results import Result, Rows

_CHANGED, _GONE = "__pz_changed", "__pz_gone"


class SinkMemory(Frozen):
    kept: RunStore
    task: Task[SinkNode]
    inputs: Inputs
    context: TaskContext

    @property
    def _sink(self) -> SinkNode:
        return self.task.node

    @cached_property
    def _result(self) -> Result:
        """The pipeline's, which is to be written."""
        return self.inputs.parents[self._sink.pipeline].result_for(self.task.window_name)

    @cached_property
    def _recorded(self) -> Result | None:
        if self._sink.strategy.overwrites_by_key:
            with self.kept.tolerating(self.context.reports):
                return self.kept.store.history(self.task.slot, Context()).latest
        return None

    @property
    def latest(self) -> Result | None:
        """That of the last write, if this run may build on it."""
        return None if self.kept.request.fresh else self._recorded

    @property
    def rows_to_keep(self) -> Rows | None:
        """Not those of a user's view, which could break ties otherwise when it is read again."""
        sink = self._sink
        is_view = self.kept.graph.get(PipelineNode, sink.pipeline).materialization == "view"
        if is_view or not (sink.is_whole and sink.strategy.overwrites_by_key):
            return None
        return self._result.rows

    def last_write(self) -> LastWrite | None:
        latest, rows = self.latest, self.rows_to_keep
        if not (latest and latest.table_version and latest.rows and rows):
            return None
        basis = sink_basis(self.kept.graph, self._sink, None, self.inputs.results_for(None))
        is_comparable = (
            differs_only_in_parents(basis, latest) and latest.rows.columns == rows.columns
        )
        if self.kept.request.full_refresh or not is_comparable:
            return None
        with self.kept.tolerating(self.context.reports):
            if self.kept.is_usable(latest, self._sink.name, Context()):
                return LastWrite(latest.table_version, self._find_differences)
        return None

    def _find_differences(self) -> Differences:
        latest, db, new = self.latest, self.context.stage.db, self.context.stage.relation
        assert latest is not None
        assert latest.rows is not None
        columns = sql.columns_of(db, new)
        keys = [find_column(key, [name for name, _ in columns]) for key in self._sink.options.keys]
        changed = f"FROM {new} LIMIT 0"
        gone = f"SELECT {', '.join(map(sql.identifier, keys))} FROM ({changed})"
        if parent_version(latest, self._sink.pipeline) != self._result.version:
            assert self._result.rows is not None
            unshared = without_shared_rows(latest.rows, self._result.rows)
            after = self._open(unshared.new)
            changed = _changed_rows(self._open(unshared.comparable), after, keys, columns)
            gone = _gone_keys(self._open(unshared.old), after, keys, columns)
        db.execute(f"CREATE OR REPLACE TEMP TABLE {_CHANGED} AS {changed}")
        if self._sink.on_delete == "ignore":
            gone = f"FROM ({gone}) LIMIT 0"
        db.execute(f"CREATE OR REPLACE TEMP TABLE {_GONE} AS {gone}")
        return Differences(changed=_CHANGED, gone=_GONE)

    def _open(self, rows: Rows) -> str:
        run, name = self.context.run, f"__pz_{digest(rows)}"
        relations = StoredRelations(run.staging, self.kept.store, self.context.reports)
        relations.open(rows, self.task.catalog, name)
        return staged(name)

    @property
    def sources_read_at(self) -> dict[str, datetime]:
        if not self._sink.strategy.keeps_history or self._sink.is_incremental:
            return {}
        read_at = {}
        for name, source in self.inputs.sources.items():
            if used := source.results.get(source.window_read_by(self.task.window_name)):
                read_at[name] = used.made_at
        return read_at

    def has_later_history(self) -> bool:
        """As under a retry. Its older rows would come back as versions that never were."""
        if self._recorded is None:
            return False
        theirs, ours = self._recorded.sources_read_at, self.sources_read_at
        shared = ours.keys() & theirs.keys()
        if all(ours[name] == theirs[name] for name in shared):
            return False
        now = datetime.now(UTC)  # A time that is yet to come is from a clock that was wrong.
        return all(ours[name] <= theirs[name] <= now for name in shared)


def _changed_rows(old: str, new: str, keys: list[str], columns: Sequence[sql.Column]) -> str:
    return (
        f"SELECT _s.* FROM {new} AS _s LEFT JOIN {old} AS _t ON {_is_same_key(keys, columns)} "
        f"WHERE _t.{sql.identifier(keys[0])} IS NULL OR {rows_differ(columns)}"
    )


def _gone_keys(old: str, new: str, keys: list[str], columns: Sequence[sql.Column]) -> str:
    listed = ", ".join(map(sql.identifier, keys))
    return (
        f"SELECT {listed} FROM {old} AS _t ANTI JOIN {new} AS _s ON {_is_same_key(keys, columns)}"
    )


def _is_same_key(keys: list[str], columns: Sequence[sql.Column]) -> str:
    """A collation may take two keys for one, and the table may not."""
    key_columns = [column for column in columns if column.name in keys]
    return f"{same_key(keys)} AND NOT ({rows_differ(key_columns)})"
