"""Blocking checks hold Python back as they do SQL. Dagster sees to that only within one run."""

import uuid
from collections.abc import Collection, Sequence

from pz_core.engine.digests import digest_of
from pz_core.engine.nodes.check import check_failed
from pz_core.engine.reuse.handover import require_whole
from pz_core.engine.reuse.keys import query_basis
from pz_core.engine.staging.queries import execute_within, set_variables
from pz_core.engine.staging.stored import StoredRelations
from pz_core.engine.staging.windows import window_variables
from pz_core.errors import PzError
from pz_core.graph import CheckNode, Graph, Node, SourceNode, staged
from pz_core.operations.handover.session import Session
from pz_core.project.partitions import Window
from pz_core.store.assets import StoredAsset
from pz_core.store.results import Result
from pz_core.store.slots import Slot


def require_passed_checks(
    session: Session,
    graph: Graph,
    node: Node,
    window: Window | None,
    results: Sequence[Result],
    passed: Collection[str],
) -> None:
    """`results` are the node's in this window. `passed` names the checks that this run has seen."""
    for check in graph.all(CheckNode, graph.children[node.name]):
        if not check.blocking or check.subject != node.name or check.short_name in passed:
            continue
        others = graph.all(Node, check.upstream[1:])
        parents = {node.name: results} | {n.name: _latest(session, n, window) for n in others}
        count = _stored_count(session, graph, check, window, parents)
        if count is None:
            count = _count(session, check, window, parents)
        if count:
            raise PzError(check_failed(check, count))


def _latest(session: Session, node: Node, window: Window | None) -> list[Result]:
    store, context = session.store, session.context
    slots, target = [Slot(node.name, window.name if window and node.partitioning else None)], None
    if isinstance(node, SourceNode) and node.is_python_asset:
        asset = StoredAsset(store, node.entity, context)
        slots, target = asset.parts_within(window).slots, asset.target
    found = [store.history(slot, context, target).latest for slot in slots] or [None]
    return [require_whole(node.name, result, store, context) for result in found]


def _stored_count(
    session: Session,
    graph: Graph,
    check: CheckNode,
    window: Window | None,
    parents: dict[str, Sequence[Result]],
) -> int | None:
    if any(len(results) > 1 for results in parents.values()):
        return None
    basis = query_basis(graph, check, window, {name: each[0] for name, each in parents.items()})
    slot = Slot(check.name, window.name if window else None)
    verdict = session.store.history(slot, session.context).newest_with(digest_of(basis))
    return verdict.count if verdict else None


def _count(
    session: Session, check: CheckNode, window: Window | None, parents: dict[str, Sequence[Result]]
) -> int:
    catalog = f"check_{uuid.uuid4().hex}"
    relations = StoredRelations(session.staging, session.store, session.context)
    for name, results in parents.items():
        parts = [result.rows for result in results if result.rows]
        if len(parts) == 1:
            relations.open(parts[0], catalog, name)
        else:
            relations.gather(parts, catalog, name)
    with session.staging.stage(staged(check.subject), catalog) as stage:
        set_variables(stage.db, window_variables(window) if window else {})
        [(count,)] = execute_within(stage.db, "SELECT count(*) FROM", check.violations)
    session.staging.drop(catalog)
    return int(count)
