"""Loads a stored result for Python code."""

import uuid
from collections.abc import Collection, Mapping, Sequence

from pz_core.engine.request import Materialized
from pz_core.engine.reuse.handover import (
    alike_rows,
    no_result,
    outdated_by_inputs,
    require_latest,
    require_parts,
    require_whole,
)
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import Graph, Node, SinkNode, SourceNode, fold, staged
from pz_core.operations.handover.gates import require_passed_checks
from pz_core.operations.handover.session import Session
from pz_core.operations.handover.staleness import Staleness
from pz_core.operations.handover.to_python import RELATION, kind_for, may_be_none, to_python
from pz_core.project.partitions import Window
from pz_core.store.assets import Partition, Parts, StoredAsset
from pz_core.store.missed import Missed
from pz_core.store.results import Input, Result
from pz_core.store.slots import Slot


class Wanted(Frozen, kw_only=True):
    graph: Graph
    """That of the load whose asset it is, or which reads it."""
    asset: str
    """Its key in Dagster."""
    annotation: object
    partitions: Sequence[Partition] | None
    """None if the asset has none."""
    allows_missing: bool
    materialized: Mapping[str | None, Materialized]
    """By partition."""
    passed_checks: Collection[str]
    """Those of the asset that have passed in this run."""


def load_node(session: Session, node: Node, wanted: Wanted) -> object:
    """A source or a pipeline of the project."""
    _require_all_rows(wanted.graph, node, wanted.asset)
    with session.explaining(wanted.asset):
        staleness, results, missing = Staleness(session, wanted.graph), {}, []
        for key, window in _windows_of(node, wanted).items():
            slot = Slot(node.name, window.name if window else None)
            found = session.pinned(slot, wanted.asset)
            found = found or _outside_the_run(session, slot, key, wanted, staleness)
            if found is None:
                missing.append(key or "")
                continue
            results[slot] = found = _pinned(session, slot, found, wanted)
            require_passed_checks(
                session, wanted.graph, node, window, [found], wanted.passed_checks
            )
        if wanted.partitions is not None:
            _require_parts(session, Parts(list(results), missing), wanted)
        elif missing:
            raise no_result(wanted.asset)
        return _load(session, list(results.values()), wanted)


def load_python_asset(session: Session, wanted: Wanted) -> object:
    key, store, context = wanted.asset, session.store, session.context
    with session.explaining(key):
        asset = StoredAsset(store, key, context)
        is_own = asset.target == store.target
        parts = Parts([Slot.of_asset(key)], missing=[])
        if wanted.partitions is not None:
            parts = asset.parts_of(list(wanted.partitions))
            _require_parts(session, parts, wanted)
        results = []
        for slot in parts.slots:
            latest = store.history(slot, context, asset.target).latest
            if latest and is_own:
                require_latest(key, latest, wanted.materialized.get(latest.partition))
            results.append(_pinned(session, slot, session.pinned(slot, key) or latest, wanted))
            if is_own:
                outdated = outdated_by_inputs(key, results[-1], store)
                context.warnings += [each for each in outdated if each not in context.warnings]
        for source in wanted.graph.all(SourceNode):
            if results and source.is_python_asset and source.entity == key:
                passed = wanted.passed_checks
                require_passed_checks(session, wanted.graph, source, None, results, passed)
        return _load(session, results, wanted)


def _outside_the_run(
    session: Session, slot: Slot, partition: str | None, wanted: Wanted, staleness: Staleness
) -> Result | None:
    """The latest result, unless that is not this asset's."""
    graph, asset, last = wanted.graph, wanted.asset, wanted.materialized.get(partition)
    history = session.store.history(slot, session.context)
    latest, partitioning = history.latest, graph.nodes[slot.node].partitioning
    if (
        not latest
        or latest.is_increment
        or latest.basis.get("partitions", "None") != str(partitioning)
    ):
        return None
    hint = f"materialize {asset} again. Several machines must share one store"
    if not latest.is_steady and Missed.of(graph.project).outdates(slot.node, latest):
        raise no_result(asset, "has a newer result than the store has", hint)
    require_latest(asset, latest, last, hint)
    cause = staleness.made_otherwise(slot.node, slot.window)
    if cause and last and last.version != latest.version:
        for result in history.results:
            if result.version == last.version:
                return result
        raise no_result(asset, f"has no stored result of its own, since {cause}")
    if cause := cause or staleness.left_behind(slot.node, slot.window):
        message = f"{asset} is out of date, since {cause}"
        session.context.warn(Code.OUTDATED_INPUT, message, f"materialize {asset} too")
    return latest


def _pinned(session: Session, slot: Slot, result: Result | None, wanted: Wanted) -> Result:
    """What the run sees of the slot from now on."""
    if result:
        result = session.pin(slot, wanted.asset, result, is_new=False)
    result = require_whole(wanted.asset, result, session.store, session.context)
    session.inputs.append(Input(slot=slot, version=result.version))
    return result


def _load(session: Session, results: list[Result], wanted: Wanted) -> object:
    asset, store, context = wanted.asset, session.store, session.context
    kind = kind_for(wanted.annotation, asset)
    if not results:
        if may_be_none(wanted.annotation):
            return None
        hint = "annotate the input with `| None`, and it is None then"
        raise no_result(asset, "has no stored partition for this run", hint)
    session.let_pins_go()
    parts = alike_rows(asset, results, "cast it to one type, and materialize them again")
    relations = StoredRelations(session.staging, store, context)
    catalog, name = f"input_{uuid.uuid4().hex}", f"_{fold(asset)}"
    # The user's own files may change while the rows are in use, so they are copied first.
    is_in_place = any(each.local_files for rows in parts for each in rows.parts())
    if len(parts) > 1 or is_in_place:
        relations.gather(parts, catalog, name)
    else:
        relations.open(parts[0], catalog, name)
    if is_in_place:
        for result in results:
            require_whole(asset, result, store, context)
    db = session.db if kind is RELATION else session.open_cursor()
    table = to_python(db, f"{catalog}.{staged(name)}", kind, asset)
    if not kind.is_lazy:
        session.staging.drop(catalog)
    return table


def _require_all_rows(graph: Graph, node: Node, asset: str) -> None:
    if isinstance(node, SinkNode):
        message = f"{asset} is a sink, whose rows are at its destination and not in the store"
        hint = f"take {node.pipeline} as the input, or put the sink in `deps` and ask its address"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, hint)
    if node.name in graph.below_increments:
        message = f"{asset} has only the new rows of each run, since it follows an incremental read"
        hint = "make that source a mirror, or read the sink back with source()"
        raise ConnectorError(Code.BAD_PYTHON_ASSET, message, hint)


def _windows_of(node: Node, wanted: Wanted) -> dict[str | None, Window | None]:
    """By partition key."""
    own = node.partitioning
    if own is None or wanted.partitions is None:
        return {None: None}
    return {key: own.window(own.index_at(each.start)) for key, each in wanted.partitions if each}


def _require_parts(session: Session, parts: Parts, wanted: Wanted) -> None:
    allows_missing = wanted.allows_missing
    require_parts(wanted.asset, parts, allows_missing=allows_missing, context=session.context)
