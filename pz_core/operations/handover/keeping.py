"""Puts what a Python asset has returned in the store."""

import uuid
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.engine.events import Sample
from pz_core.engine.staging.samples import take_sample
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.operations.handover.from_python import from_python
from pz_core.operations.handover.session import Session
from pz_core.operations.handover.to_python import name_of
from pz_core.store import tables
from pz_core.store.assets import Partition, record_partitions, record_whole
from pz_core.store.results import Layout, Result, Rows
from pz_core.store.sweep import sweep_store


class Returned(Frozen, kw_only=True):
    asset: str
    """Its key in Dagster."""
    value: object
    layout: Layout | None
    partitions: Sequence[Partition]
    window_column: str | None
    """Says which of the partitions a row belongs to."""
    preview_rows: int


class KeptRows(NamedTuple):
    version: str
    rows: int
    sample: Sample | None


class Kept(NamedTuple):
    stored_at: datetime
    columns: tuple[sql.Column, ...]
    by_partition: dict[str | None, KeptRows]


class _Part(NamedTuple):
    partition: Partition | None
    where: str | None
    described: KeptRows


def keep_python_asset(sessions: Sequence[Session], returned: Returned) -> Kept:
    """In the store of each session. Unlike a pipeline, it fails if a store cannot be written."""
    first = sessions[0]
    if name_of(type(returned.value)) == "pyarrow.RecordBatchReader":
        if any(stream is returned.value for stream in first.streams):
            message = f"the stream of {returned.asset} has been stored as another asset already"
            raise ConnectorError(Code.BAD_PYTHON_ASSET, message, "give each asset its own")
        first.streams.append(returned.value)
    with (
        first.explaining(returned.asset),
        first.staging.stage("unused") as stage,
        closing(tables.DraftFile(stage.db, first.store.drafts)) as draft,
    ):
        stage.relation = draft.relation
        from_python(returned.value, stage.db, stage.relation, returned.asset)
        columns = sql.columns_of(stage.db, stage.relation)
        parts = _parts(returned, stage, columns, first.redacted)
        now = datetime.now(UTC)
        is_small = tables.is_small(sum(part.described.rows for part in parts), columns)
        for session in reversed(sessions):  # The draft itself goes last, to the first.
            with session.explaining(returned.asset):
                if is_small or session is not first:
                    path = tables.copy_to_file(stage, columns, session.store.drafts, small=is_small)
                else:
                    path = draft.finish(stage)
                file = session.store.add(session.store.describe_draft(path), session.context)
                _record(session, returned, Rows(columns=columns, file=file), parts, now)
    by_partition = {p.partition.key if p.partition else None: p.described for p in parts}
    return Kept(now, columns, by_partition)


def _parts(
    returned: Returned, stage: Stage, columns: Sequence[sql.Column], redacted: frozenset[str]
) -> list[_Part]:
    db, parts = stage.db, []
    for partition, where in _conditions(returned, stage, columns, redacted).items():
        rows = f"(FROM {stage.relation} WHERE {where or 'true'})"
        count = sql.fetch_value(db, f"SELECT count(*) FROM {rows}")
        shown = returned.preview_rows
        sample = take_sample(db, rows, shown, redacted) if shown else None
        # With the same version, what reads it is not built again.
        version = tables.digest_rows(db, rows) if tables.is_small(count, columns) else None
        parts.append(_Part(partition, where, KeptRows(version or uuid.uuid4().hex, count, sample)))
    return parts


def _conditions(
    returned: Returned, stage: Stage, columns: Sequence[sql.Column], redacted: frozenset[str]
) -> dict[Partition | None, str | None]:
    """What picks the rows of each partition."""
    asset, column, partitions = returned.asset, returned.window_column, returned.partitions
    windows = {each: each.window for each in partitions if each.window}
    if column is None or not windows:
        if len(partitions) > 1:
            message = f"{asset} has returned one table for several partitions"
            hint = "run one partition at a time"
            if windows:
                hint = 'name its time column, as in @dg.asset(metadata={"window_column": "day"})'
            raise ConnectorError(Code.BAD_PYTHON_ASSET, message, hint)
        return {next(iter(partitions), None): None}
    if not sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})"):
        return dict.fromkeys(partitions)  # Its columns may have no types.
    first, last = min(windows.values()), max(windows.values())
    span = window_bounds(columns, column, first, last)
    value = sql.identifier(span.column)
    outside = f"(SELECT {value} FROM {stage.relation} WHERE {within(span)} IS NOT TRUE)"
    if strays := take_sample(stage.db, outside, 1, redacted).rows:
        message = f"a row of {asset} has {span.column} = {strays[0][0] or 'NULL'}"
        hint = "return only the rows of context.partition_time_window"
        raise ConnectorError(Code.OUTSIDE_WINDOW, f"{message}, outside its partitions", hint)
    return {p: within(window_bounds(columns, column, each, each)) for p, each in windows.items()}


def _record(
    session: Session, returned: Returned, rows: Rows, parts: list[_Part], now: datetime
) -> None:
    store = session.store

    def result_of(part: _Part) -> Result:
        return Result(
            key=returned.asset,
            basis={},
            version=part.described.version,
            partition=part.partition.key if part.partition else None,
            made_at=now,
            count=part.described.rows,
            rows=rows.model_copy(update={"where": part.where}),
            is_steady=False,
            inputs=tuple(session.inputs),
        )

    if returned.layout is None:
        result = result_of(parts[0])
        by_slot = {record_whole(store, returned.asset, result): result}
    else:
        results = {part.partition: result_of(part) for part in parts if part.partition}
        note = Result(
            key=returned.asset,
            basis={},
            version=uuid.uuid4().hex,
            made_at=now,
            count=0,
            is_steady=False,
            layout=returned.layout,
        )
        by_slot = record_partitions(store, returned.asset, note, results)
    for slot, result in by_slot.items():
        session.pin(slot, returned.asset, result, is_new=True)
    session.let_pins_go()
    settings = session.graph.project.settings.store
    assert settings is not None
    sweep_store(store, session.graph.nodes, settings.max_size)
