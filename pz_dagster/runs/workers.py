"""Under an executor that uses several machines, each has a work folder of its own."""

import re
from contextlib import suppress

import dagster as dg

from pz_core import Graph, ProjectError, SinkNode
from pz_core.errors import Code
from pz_core.operations import local_state_warning

_Context = dg.AssetExecutionContext | dg.OpExecutionContext
_SHARE_STORE = (
    "write `store: { connection: <name> }`, or for a work folder that lasts and that every run "
    "shares, `state: { durable: true }`"
)


def has_store_on_each_worker(graph: Graph, context: _Context) -> bool:
    settings = graph.project.settings
    if settings.store is None or settings.store.connection or settings.state.durable:
        return False
    return _spreading_executor(context) is not None


def refuse_store_on_each_worker(graph: Graph, context: _Context) -> None:
    """For a table that passes to or from Python, which no other worker could make again."""
    if has_store_on_each_worker(graph, context):
        message = f"under the {_spreading_executor(context)} executor no two workers share a store"
        place = graph.project.settings.at("store")
        raise ProjectError(place.problem(Code.FRAGILE_STATE, message, _SHARE_STORE))


def warn_of_local_folders(
    graph: Graph, selected: set[str], context: dg.AssetExecutionContext
) -> None:
    executor = _spreading_executor(context)
    if executor is None:
        return
    warning = local_state_warning(graph.project, f"the {executor} executor")
    if warning and any(sink.is_incremental for sink in graph.all(SinkNode, selected)):
        context.log.warning(warning.render("warning"))
    if has_store_on_each_worker(graph, context):
        warning = graph.project.settings.at("store").problem(
            Code.FRAGILE_STATE,
            f"under the {executor} executor each worker has a store of its own, so every source "
            "that a step needs is brought up to date, and two steps may see two versions of it",
            _SHARE_STORE,
        )
        context.log.warning(warning.render("warning"))


def _spreading_executor(context: _Context) -> str | None:
    with suppress(dg.DagsterError):  # An asset that is called directly has no job.
        name = context.job_def.executor_def.name
        if re.search("celery|k8s|dask|docker|ecs", name):
            return name
    return None
