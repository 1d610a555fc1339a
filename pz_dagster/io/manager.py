"""Loads a step's inputs from the store, and keeps its outputs there."""

import atexit
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import dagster as dg

from pz_core import Problem, PzError
from pz_core.errors import Code
from pz_core.operations.handover import (
    Kept,
    Returned,
    Session,
    Wanted,
    keep_python_asset,
    load_node,
    load_python_asset,
    open_session,
)
from pz_dagster.io.partitions import layout_of, partitions_of
from pz_dagster.runs.attempts import first_attempt
from pz_dagster.runs.errors import as_failure
from pz_dagster.runs.loads import Load, loads_of, redacted_by
from pz_dagster.runs.metadata import STORED_AT, STORED_FOR, STORED_VERSION, preview, schema
from pz_dagster.runs.record import last_of_own, last_of_python_asset, passed_in_run
from pz_dagster.runs.workers import refuse_store_on_each_worker


class PzIOManager(dg.IOManager):
    """A step's sessions stay open until the next step begins, since a stream is read in between."""

    def __init__(self) -> None:
        self._step: dg.OpExecutionContext | None = None
        self._sessions: dict[tuple[Path, str], Session] = {}
        self._open = ExitStack()

    def close(self) -> None:
        if self._step is None and self._sessions:  # As in a notebook, where the rows stay in use.
            atexit.register(self._open.pop_all().close)
        self._sessions = {}
        self._open.close()

    def load_input(self, context: dg.InputContext) -> Any:
        with as_failure():
            projects = loads_of(_current_step(context).job_def)
            owners = [each for each in projects if context.asset_key in each.mapping.own]
            project = (owners or _homes(context.asset_key, projects))[0]
        return self.load_from(project, context)

    def load_from(self, project: Load, context: dg.InputContext) -> Any:
        key, node = context.asset_key, project.mapping.own.get(context.asset_key)
        asset = key.to_user_string()
        with as_failure():
            session = self._session(project)
            keys = partitions = None
            if context.has_asset_partitions:
                keys = list(context.asset_partition_keys)
                partitions = partitions_of(context.asset_partitions_def, keys, asset)
            materialized, passed = {}, set[str]()
            if step := self._step:
                last_of = last_of_own if node else last_of_python_asset
                materialized = last_of(key, project.target, step.instance, keys)
                passed = passed_in_run(key, step.run.run_id, step.instance)
            wanted = Wanted(
                graph=project.mapping.graph,
                asset=asset,
                annotation=context.dagster_type.typing_type,
                partitions=partitions,
                allows_missing=bool(context.definition_metadata.get("allow_missing_partitions")),
                materialized=materialized,
                passed_checks=passed,
            )
            table = load_node(session, node, wanted) if node else load_python_asset(session, wanted)
        _log(session, asset)
        return table

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with as_failure():
            step = _current_step(context)
            key, asset = context.asset_key, context.asset_key.to_user_string()
            homes = _homes(key, loads_of(step.job_def))
            layout, partitions = None, []
            if context.has_asset_partitions:
                definition = context.asset_partitions_def
                partitions = partitions_of(definition, context.asset_partition_keys, asset)
                layout = layout_of(definition, step.instance)
            returned = Returned(
                asset=asset,
                value=obj,
                layout=layout,
                partitions=partitions,
                window_column=context.definition_metadata.get("window_column"),
                preview_rows=min(home.preview_rows for home in homes),
            )
            kept = keep_python_asset([self._session(home) for home in homes], returned)
        _describe(kept, homes, context)

    def _session(self, project: Load) -> Session:
        step = _step_if_any()
        if step is not self._step:
            self.close()
            self._step = step
        if project.store not in self._sessions:
            graph = project.mapping.graph
            if step:
                refuse_store_on_each_worker(graph, step)
            opening = open_session(
                graph,
                run_id=step.run.run_id if step else None,
                pin_owner=first_attempt(step.run, step.instance) if step else None,
                redacted=redacted_by(loads_of(step.job_def) if step else [project]),
            )
            self._sessions[project.store] = self._open.enter_context(opening)
        return self._sessions[project.store]


def _homes(key: dg.AssetKey, projects: list[Load]) -> list[Load]:
    """One load for each store that keeps the asset: those that read it, or else the first."""
    if not projects:
        hint = "merge these definitions with those of load_definitions(), resources included"
        raise _misused("pz_io has no project, and so no store", hint)
    readers = [each for each in projects if key in each.mapping.python_assets.values()]
    with_store = [each for each in projects if each.mapping.graph.project.settings.store]
    return list({each.store: each for each in readers or (with_store or projects)[:1]}.values())


def _describe(kept: Kept, homes: list[Load], context: dg.OutputContext) -> None:
    metadata: dict[str, Any] = {
        "dagster/column_schema": schema(kept.columns, {}),
        STORED_AT: dg.MetadataValue.timestamp(kept.stored_at),
        STORED_FOR: " ".join(sorted({home.target for home in homes})),
    }
    for partition, (version, rows, sample) in kept.by_partition.items():
        own = {"dagster/row_count": rows, STORED_VERSION: version, **preview(sample)}
        if partition is None:
            metadata |= own
        else:
            own["dagster/partition_row_count"] = rows
            # An IO manager's own context has one set of metadata for all the partitions.
            context.step_context.add_asset_metadata(own, context.asset_key, partition)
    context.add_output_metadata(metadata)


def _log(session: Session, asset: str) -> None:
    log = dg.get_dagster_logger("pz")
    while session.context.notices:
        log.info(f"{asset}: {session.context.notices.pop(0)}")
    while session.context.warnings:
        log.warning(session.context.warnings.pop(0).render("warning"))


def _step_if_any() -> dg.OpExecutionContext | None:
    with suppress(dg.DagsterInvariantViolationError):
        return dg.OpExecutionContext.get()
    return None


def _current_step(context: dg.InputContext | dg.OutputContext) -> dg.OpExecutionContext:
    if not context.has_asset_key:
        raise _misused("pz_io keeps only assets", "give this op's output another IO manager")
    step = _step_if_any()
    if step is None:
        message = f"outside a run, pz_io cannot tell whose store has {context.asset_key.path[-1]}"
        raise _misused(message, "load a pipeline that selects from it, or use `pz query`")
    return step


def _misused(message: str, hint: str) -> PzError:
    return PzError(Problem(code=Code.BAD_PYTHON_ASSET, message=message, hint=hint))
