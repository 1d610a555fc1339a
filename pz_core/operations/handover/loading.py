"""Loads a stored result for Python code."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pz_core.engine.nodes.check import check_failed
from pz_core.engine.request import Materialized
from pz_core.engine.reuse.handover import (
    alike_rows,
    has_missed,
    no_result,
    outdated_by_inputs,
    require_parts,
    require_whole,
)
from pz_core.engine.reuse.keys import parent_version, query_basis
from pz_core.engine.reuse.latest import LatestResults
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import Code, ConnectorError, PzError
from pz_core.graph import CheckNode, Node, PipelineNode, SinkNode, fold, staged
from pz_core.operations.handover.session import Session
from pz_core.operations.handover.to_python import RELATION, kind_for, to_python
from pz_core.store.assets import Partition, Parts, StoredAsset
from pz_core.store.missed import Missed
from pz_core.store.results import Input, Result, Slot


@dataclass(frozen=True, kw_only=True)
class Wanted:
    asset: str
    """Its key in Dagster."""
    annotation: object
    partitions: Sequence[Partition] | None
    """None if the asset has none."""
    allows_missing: bool
    materialized: Materialized | None
    materialized_in: str | None
    """The key of the partition that `materialized` is about."""


def load_node(session: Session, node: Node, wanted: Wanted) -> object:
    """A source or a pipeline of the project."""
    _require_all_rows(session, node, wanted.asset)
    with session.explaining(wanted.asset):
        results, missing = {}, []
        for key, slot in _slots_of(node, wanted).items():
            latest = _latest_of(session, node, slot)
            if latest and key == wanted.materialized_in:
                _require_latest(session, node, latest, wanted)
            if found := session.pinned(slot) or latest:
                results[slot] = found
            else:
                missing.append(key or "")
        if wanted.partitions is not None:
            _require_parts(session, Parts(list(results), missing), wanted)
        elif missing:
            raise no_result(wanted.asset)
        for slot, result in results.items():
            _require_passed_checks(session, node, slot, result)
        if not node.partitioning and not session.pinned(Slot(node.name)):
            _warn_if_outdated(session, node, wanted.asset)
        return _load(session, results, wanted)


def load_python_asset(session: Session, wanted: Wanted) -> object:
    key, store, context = wanted.asset, session.store, session.context
    with session.explaining(key):
        asset = StoredAsset(store, key, context)
        if asset.latest is None:
            raise no_result(key)
        if asset.target == store.target and has_missed(asset.latest, wanted.materialized):
            raise no_result(key, "has been materialized since its rows were stored here")
        parts = Parts([Slot.of_asset(key)], missing=[])
        if wanted.partitions is not None:
            parts = asset.parts_of(list(wanted.partitions))
            _require_parts(session, parts, wanted)
        results = {}
        for slot in parts.slots:
            found = session.pinned(slot) or store.history(slot, context, asset.target).latest
            results[slot] = require_whole(key, found, store, context)
            if asset.target == store.target:
                outdated = outdated_by_inputs(key, results[slot], store)
                context.warnings += [each for each in outdated if each not in context.warnings]
        return _load(session, results, wanted)


def _load(session: Session, results: dict[Slot, Result], wanted: Wanted) -> object:
    asset, store, context = wanted.asset, session.store, session.context
    kind = kind_for(wanted.annotation, asset)
    seen = []
    for slot, result in results.items():
        seen.append(require_whole(asset, session.pin(slot, result, is_new=False), store, context))
        session.inputs.append(Input(slot=slot, version=seen[-1].version))
    session.let_pins_go()
    parts = alike_rows(asset, seen, "cast it to one type, and materialize them again")
    relations = StoredRelations(session.staging, store, context)
    catalog, name = f"input_{uuid.uuid4().hex}", f"_{fold(asset)}"
    # The user's own files may change while the rows are in use, so they are copied first.
    is_in_place = any(each.local_files for rows in parts for each in rows.parts())
    if len(parts) > 1 or is_in_place:
        relations.gather(parts, catalog, name)
    else:
        relations.open(parts[0], catalog, name)
    if is_in_place:
        for result in seen:
            require_whole(asset, result, store, context)
    db = session.db if kind is RELATION else session.open_cursor()
    table = to_python(db, f"{catalog}.{staged(name)}", kind, asset)
    if not kind.is_lazy:
        session.staging.drop(catalog)
    return table


def _require_all_rows(session: Session, node: Node, asset: str) -> None:
    if isinstance(node, SinkNode):
        message = f"{asset} is a sink, whose rows are at its destination and not in the store"
        hint = f"take {node.pipeline} as the input, or put the sink in `deps` and ask its address"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, hint)
    if node.name in session.graph.below_increments:
        message = f"{asset} has only the new rows of each run, since it follows an incremental read"
        hint = "make that source a mirror, or read the sink back with source()"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, hint)


def _slots_of(node: Node, wanted: Wanted) -> dict[str | None, Slot]:
    """By partition key."""
    if node.partitioning is None or wanted.partitions is None:
        return {None: Slot(node.name)}
    windows = {key: window for key, window in wanted.partitions if window}
    return {
        key: Slot(node.name, node.partitioning.window(node.partitioning.index_at(each.start)).name)
        for key, each in windows.items()
    }


def _latest_of(session: Session, node: Node, slot: Slot) -> Result | None:
    """None if it is of the time before the node's partitions changed, or it was incremental."""
    latest = session.store.history(slot, session.context).latest
    if latest is None or latest.is_increment:
        return None
    return latest if latest.basis.get("partitions", "None") == str(node.partitioning) else None


def _require_latest(session: Session, node: Node, latest: Result, wanted: Wanted) -> None:
    missed = Missed.of(session.graph.project)
    was_missed = not latest.is_steady and missed.outdates(node.name, latest)
    if was_missed or has_missed(latest, wanted.materialized):
        hint = f"materialize {wanted.asset} again. Several machines must share one store"
        raise no_result(wanted.asset, "has been materialized since its rows were stored here", hint)


def _require_parts(session: Session, parts: Parts, wanted: Wanted) -> None:
    allows_missing = wanted.allows_missing
    require_parts(wanted.asset, parts, allows_missing=allows_missing, context=session.context)


def _require_passed_checks(session: Session, node: Node, slot: Slot, result: Result) -> None:
    """Dagster holds an asset back only for a check that fails in the same run."""
    graph = session.graph
    for check in graph.all(CheckNode, graph.children[node.name]):
        if not check.blocking or check.subject != node.name:
            continue
        sql_now = query_basis(graph, check, None, {})["sql"]
        for verdict in session.store.history(
            Slot(check.name, slot.window), session.context
        ).results:
            is_about_it = parent_version(verdict, node.name) == result.version
            if is_about_it and verdict.basis["sql"] == sql_now:
                if verdict.count:
                    raise PzError(check_failed(check, verdict.count))
                break


def _warn_if_outdated(session: Session, node: Node, asset: str) -> None:
    latest = LatestResults(session.graph, session.staging, session.store, session.context)
    if isinstance(node, PipelineNode) and (cause := latest.why_outdated(node)):
        message = f"{asset} is out of date, since {cause}"
        session.context.warn(Code.OUTDATED_INPUT, message, f"materialize {asset} too")
