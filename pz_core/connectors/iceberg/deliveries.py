"""Commits a delivery at most once, and finds out later whether it was.

Its token is in its snapshot's summary and, since snapshots expire, in a property of the table. A
commit requires that the table still has the snapshot on which it was built. So one more snapshot
bars a commit that is under way, and a mark in that keeps its writer from building it anew.
"""

import random
from collections.abc import Iterable
from dataclasses import replace

from pydantic import BaseModel
from pyiceberg.manifest import DataFile
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from pz_core.connectors.api import Context, Stage
from pz_core.connectors.iceberg.catalogs.catalog import WritableCatalog
from pz_core.connectors.iceberg.failures import Conflict, conflict
from pz_core.connectors.iceberg.manifests import live_files
from pz_core.connectors.iceberg.plan import Plan
from pz_core.connectors.iceberg.snapshots import Revision, commit_snapshot, write_snapshot
from pz_core.connectors.iceberg.table import Table
from pz_core.errors import Code, ConnectorError

NO_CHANGE = "no change"
"""The receipt of a write that had nothing to commit."""
MOST_REMEMBERED = 64
_MOST_ATTEMPTS = 20
_LONGEST_PAUSE_SECONDS = 1.0

# Keys of a snapshot's summary.
_DELIVERED = "pz.delivery"
_ABANDONED = "pz.abandoned"
# Properties of the table.
_RECENT = "pz.deliveries"
_VERDICT = "pz.delivered.{token}"


class Receipt(BaseModel):
    """The table as it was before the commit."""

    table: str
    snapshot: int | None
    last_token: str | None


def deliver(
    catalog: WritableCatalog,
    table: Table,
    plan: Plan,
    added: list[DataFile],
    token: str,
    stage: Stage,
) -> None:
    """It goes on top of other writers' commits, as long as they leave the plan's rows alone."""
    revision = Revision(
        added=added, removed=plan.removed, new_schema=plan.new_schema, summary={_DELIVERED: token}
    )
    for attempt in range(_MOST_ATTEMPTS):
        recent = [*_recent(table), token][-MOST_REMEMBERED:]
        revision = replace(revision, properties={_RECENT: " ".join(recent)})
        snapshot = write_snapshot(table, revision)
        if attempt == 0:
            stage.before_commit(_receipt_of(table).model_dump_json())
        try:
            commit_snapshot(catalog, table, revision, snapshot, stage)
            return
        except Conflict:
            _pause(attempt, stage)
        newer = catalog.load(table.name, stage)
        if newer and token in held_tokens(newer):
            return  # A proxy has sent the request twice.
        if newer is None or not _can_go_on(table, newer, token):
            break
        files = {file.label: file for file in live_files(newer, plan.scope)}
        if files.keys() != {file.label for file in plan.seen}:
            break
        revision = replace(revision, removed=[files[file.label] for file in plan.removed])
        table = newer
    raise conflict(table.name)


def _can_go_on(table: Table, newer: Table, token: str) -> bool:
    def layout(of: Table) -> tuple[object, ...]:
        known = of.metadata
        return (
            known.table_uuid,
            known.current_schema_id,
            known.last_column_id,
            known.default_spec_id,
        )

    since = _snapshots_since(table.metadata.current_snapshot_id, newer)
    is_barred = since is None or token in _marks(since, _ABANDONED)
    return layout(table) == layout(newer) and not is_barred


def was_delivered(
    catalog: WritableCatalog, name: str, token: str, receipt: str, context: Context
) -> bool:
    """If it was not, it never will be."""
    if receipt == NO_CHANGE:
        return True
    before = Receipt.model_validate_json(receipt)
    for attempt in range(_MOST_ATTEMPTS):
        table = catalog.load(name, context)
        if table is None or str(table.metadata.table_uuid) != before.table:
            return False
        verdict = table.metadata.properties.get(_VERDICT.format(token=token))
        if token in held_tokens(table) or verdict == "true":
            return True
        if token in _marks(table.metadata.snapshots, _ABANDONED):
            return False
        if verdict != "false" and not _would_remember(before, table):
            raise _forgotten(name, token)
        bar = Revision(summary={_ABANDONED: token})
        try:
            commit_snapshot(catalog, table, bar, write_snapshot(table, bar), context)
            return False
        except Conflict:  # That may have been the very commit.
            _pause(attempt, context)
    raise conflict(name)


def held_tokens(table: Table) -> set[str]:
    return {*_recent(table), *_marks(table.metadata.snapshots, _DELIVERED)}


def is_last_commit(table: Table, token: str) -> bool:
    return table.snapshot is not None and token in _marks([table.snapshot], _DELIVERED)


def _receipt_of(table: Table) -> Receipt:
    return Receipt(
        table=str(table.metadata.table_uuid),
        snapshot=table.metadata.current_snapshot_id,
        last_token=next(reversed(_recent(table)), None),
    )


def _would_remember(before: Receipt, table: Table) -> bool:
    """Whether the table still knows of every delivery since then."""
    recent = _recent(table)
    if before.last_token in recent or (not before.last_token and len(recent) < MOST_REMEMBERED):
        return True
    return _snapshots_since(before.snapshot, table) is not None


def _forgotten(name: str, token: str) -> ConnectorError:
    message = (
        f"cannot tell whether an interrupted write to {name} was committed, since the snapshots "
        "of that time have expired"
    )
    key = _VERDICT.format(token=token)
    hint = f"look for its rows, and set the table's property {key} to true or to false"
    return ConnectorError(Code.REFUSED, message, hint)


def _snapshots_since(snapshot_id: int | None, table: Table) -> list[Snapshot] | None:
    """Those that came after it. None if some have expired, or it was rolled back."""
    if table.metadata.current_snapshot_id == snapshot_id:
        return []
    since = []
    for snapshot in ancestors_of(table.snapshot, table.metadata):
        since.append(snapshot)
        # An expiry can leave a later snapshot with no parent, but not with the first number.
        is_first = snapshot.sequence_number == 1
        if snapshot.parent_snapshot_id == snapshot_id and (snapshot_id is not None or is_first):
            return since
    return None


def _recent(table: Table) -> list[str]:
    """The tokens of the last deliveries, oldest first."""
    return table.metadata.properties.get(_RECENT, "").split()


def _marks(snapshots: Iterable[Snapshot], key: str) -> set[str]:
    summaries = (each.summary.additional_properties for each in snapshots if each.summary)
    return {summary[key] for summary in summaries if key in summary}


def _pause(attempt: int, context: Context) -> None:
    """A random while, so that writers who have collided spread out."""
    context.sleep(random.uniform(0, min(0.02 * 2**attempt, _LONGEST_PAUSE_SECONDS)))
