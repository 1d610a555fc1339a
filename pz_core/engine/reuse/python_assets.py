"""A source that is the user's own Dagster asset is never read: the store has its rows."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import field
from functools import partial

from pz_core.connectors.api import Context
from pz_core.connectors.values.loader import conform
from pz_core.engine.digests import digest_of
from pz_core.engine.extract.load import Extent
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import LoadedSource, TaskOutput
from pz_core.engine.nodes.parents import open_stored
from pz_core.engine.nodes.source import compare_shape
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import Decision
from pz_core.engine.reuse.files import drafting, preview_of
from pz_core.engine.reuse.handover import (
    alike_rows,
    no_result,
    outdated_by_inputs,
    require_latest,
    require_parts,
    require_whole,
)
from pz_core.engine.reuse.keys import source_basis
from pz_core.engine.reuse.run_store import RunStore, age_of
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import ConnectorError, counted
from pz_core.frozen import Frozen
from pz_core.graph import SourceNode, staged
from pz_core.store.assets import StoredAsset
from pz_core.store.results import Pin, Result, Rows
from pz_core.store.shelf import StoreUnusable
from pz_core.store.slots import Slot

_Parts = dict[Slot, Result]


class PythonAssets(Frozen):
    """Each is looked up once in a run, so that all its readers see one version."""

    kept: RunStore
    _assets: dict[str, StoredAsset] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def look_up(self, task: Task[SourceNode], context: Context) -> Decision:
        """For `pz plan`, which changes nothing."""
        try:
            parts = self._find(task, context, pins=False)
        except ConnectorError as error:
            [problem] = error.problems
            return Decision(reason=f"{problem.message}, so it will fail; {problem.hint}")
        result = self._as_it_is(task, parts, context)
        if result is None:
            return Decision(reason=f"{task.node.entity} has changed")
        return Decision(reason=_age_of(parts), found={task.window_name: result})

    def provide(self, task: Task[SourceNode], context: TaskContext) -> TaskOutput:
        source, reports = task.node, context.reports
        try:
            parts = self._find(task, reports, pins=True)
            result = self._as_it_is(task, parts, reports) or self._combine(task, parts, context)
        except StoreUnusable as error:
            raise self.kept.store.unusable(error) from None
        assert result.rows is not None
        if min(each.made_at for each in parts.values()) < context.run.started_at:
            reports.notify(_age_of(parts))
        is_watched = self.kept.graph.project.settings.on_source_drift != "ignore"
        if not source.options.columns and (is_watched or self.kept.request.accepts_shapes):
            open_stored(result.rows, source.name, task, context)
            compare_shape(source, context.stage, context.run)
        results = {_slot_of(task, parts).window: result}
        loaded = LoadedSource(
            relation=task.full_relation,
            extent=Extent(),
            guard=None,
            is_untyped=False,
            results=results,
        )
        return TaskOutput(
            results=results,
            columns=result.rows.columns,
            rows=result.count,
            version=result.version,
            sources={source.name: loaded},
            sample=preview_of(self.kept, result.rows, task, context),
            reused=True,
        )

    def warn_of_outdated(self) -> None:
        """At the end of a run, which may itself have built what they were made from."""
        warnings = self.kept.reports.warnings
        for slot, result in self.kept.python_parts.items():
            if self._assets[slot.label].target == self.kept.store.target:
                found = outdated_by_inputs(slot.label, result, self.kept.store)
                warnings += [each for each in found if each not in warnings]

    def _find(self, task: Task[SourceNode], context: Context, *, pins: bool) -> _Parts:
        source, key, seen = task.node, task.node.entity, self.kept.python_parts
        with self._lock:
            if key not in self._assets:
                self._assets[key] = StoredAsset(self.kept.store, key, context)
            asset = self._assets[key]
            if asset.latest is None:
                raise no_result(key, hint=_hint(key))
            self._require_latest(source, asset, asset.latest)
            parts = asset.parts_within(task.window)
            allows_missing = getattr(source.options, "allow_missing_partitions", False)
            require_parts(key, parts, allows_missing=allows_missing, context=context)
            slots = parts.slots or asset.parts_within(None).slots[-1:]
            for slot in slots:
                if slot not in seen:
                    seen[slot] = self._result_in(slot, asset, source, context, pins=pins)
            if not slots:
                raise no_result(key)
            if not parts.slots:
                return {slots[0]: _without_rows(seen[slots[0]])}
            return {slot: seen[slot] for slot in slots}

    def _result_in(
        self, slot: Slot, asset: StoredAsset, source: SourceNode, context: Context, *, pins: bool
    ) -> Result:
        kept = self.kept
        latest = kept.store.history(slot, context, asset.target).latest
        self._require_latest(source, asset, latest)
        binds = partial(kept.is_bound_by, source.name)
        pin = kept.pin_of(slot, asset.key, context)
        if pin and binds(pin):
            return require_whole(asset.key, pin.result, kept.store, context)
        result = require_whole(asset.key, latest, kept.store, context)
        return kept.pin(slot, Pin(result=result, read_by=None), context, binds) if pins else result

    def _require_latest(
        self, source: SourceNode, asset: StoredAsset, latest: Result | None
    ) -> None:
        if latest and asset.target == self.kept.store.target:
            on_record = self.kept.request.materialized.get(source.name, {})
            require_latest(asset.key, latest, on_record.get(latest.partition), _hint(asset.key))

    def _as_it_is(self, task: Task[SourceNode], parts: _Parts, context: Context) -> Result | None:
        """None if the parts have to be joined or converted, and no earlier run has done so."""
        if len(parts) == 1 and not task.node.options.columns:
            return next(iter(parts.values()))
        earlier = self.kept.store.history(_slot_of(task, parts), context).latest
        if earlier and earlier.version == self._version_of(task.node, parts):
            return earlier if self.kept.is_usable(earlier, task.node.name, context) else None
        return None

    def _combine(self, task: Task[SourceNode], parts: _Parts, context: TaskContext) -> Result:
        source, results = task.node, list(parts.values())
        if source.options.columns:  # It is they that make the parts alike.
            stored = [each.rows for each in results if each.rows and each.count]
        else:
            hint = "give it one type in all, or declare the source's `columns`"
            stored = alike_rows(source.entity, results, hint)
        with drafting(self.kept, context) as draft:
            _copy(source, stored, draft.context)
            output = draft.context.describe_rows()
            rows = Rows(columns=output.columns, file=draft.keep(output))
        basis = source_basis(self.kept.graph, source, None)
        result = Result(
            key=digest_of(basis),
            basis=basis,
            version=self._version_of(source, parts),
            made_at=self.kept.began_at,
            count=output.rows,
            rows=rows,
            is_steady=False,
        )
        self.kept.record(_slot_of(task, parts), result, context.reports)
        return result

    def _version_of(self, source: SourceNode, parts: _Parts) -> str:
        versions = [result.version for result in parts.values()]
        return digest_of([source_basis(self.kept.graph, source, None), versions])


def _copy(source: SourceNode, parts: Sequence[Rows], context: TaskContext) -> None:
    """Into the context's relation."""
    run, stage, catalog = context.run, context.stage, f"asset_{uuid.uuid4().hex}"
    assert run.store is not None
    relations = StoredRelations(run.staging, run.store, context.reports)
    opened = f"{catalog}.{staged(source.name)}"
    declared = source.options.columns
    if declared is None:
        relations.gather(parts, catalog, source.name)
        stage.db.execute(f"CREATE TABLE {stage.relation} AS FROM {opened}")
        run.staging.drop(catalog)
        return
    for number, rows in enumerate(parts):
        relations.open(rows, catalog, source.name)
        with stage.aside() as part:
            stage.db.execute(f"CREATE TABLE {part.relation} AS FROM {opened}")
            conform(declared, part)
            if number == 0:
                stage.db.execute(f"CREATE TABLE {stage.relation} AS FROM {part.relation} LIMIT 0")
            stage.db.execute(f"INSERT INTO {stage.relation} FROM {part.relation}")
        run.staging.drop(catalog)
    if not parts:
        stage.create_empty(declared)


def _hint(key: str) -> str:
    return f'materialize {key} in Dagster, with io_manager_key="pz_io"'


def _without_rows(result: Result) -> Result:
    """For a window in which the asset has no partition."""
    assert result.rows is not None
    rows = result.rows.model_copy(update={"where": "false"})
    version = digest_of(["no rows", result.rows.columns])
    return result.model_copy(update={"rows": rows, "count": 0, "version": version})


def _slot_of(task: Task[SourceNode], parts: _Parts) -> Slot:
    """An asset with no partitions is the same for every window."""
    is_partitioned = any(slot.window for slot in parts)
    return task.slot if is_partitioned else Slot(task.node.name)


def _age_of(parts: _Parts) -> str:
    age = age_of(min(parts.values(), key=lambda result: result.made_at))
    if len(parts) == 1:
        return f"as materialized at {age}"
    return f"{counted(len(parts), 'partition')}, the oldest as materialized at {age}"
