"""Appends to, replaces or merges into a table, in one commit.

Each commit holds a transaction that is named for the delivery's token, and Delta lets no second
commit of that name through. Without it, the driver commits again when an answer is lost.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake

from pz_core import sql
from pz_core.connectors.api import Stage, Write, warn_of_missing_table, warn_of_rows_already_there
from pz_core.connectors.delta.failures import translating
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.rows import Shape, shape_rows
from pz_core.connectors.delta.types import arrow_schema, delta_rule, grown_field
from pz_core.connectors.files.writing.exactness import exact_select

_BATCH_ROWS = 65_536
_NO_CHANGE = "no change"
# The versions of a delivery's transaction.
_ABANDONED, _DELIVERED = 0, 1


def write_table(location: TableLocation, request: Write[DeltaWriteOptions], stage: Stage) -> None:
    with translating(location):
        table = location.open()
        shape = shape_rows(table, request, stage)
        if request.expects == "no rows" and table and table.file_uris():
            warn_of_rows_already_there(request.entity, stage)
        if request.expects == "earlier rows" and table is None:
            warn_of_missing_table(request.entity, stage)
    strategy = request.options.strategy
    has_rows = sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})")
    if not (has_rows or shape.adds_columns or strategy == "replace"):
        stage.before_commit(_NO_CHANGE)
        return
    commit = _commit(request.token, _DELIVERED)
    # When it adds a column, the driver drops the NOT NULL of any that arrives as nullable.
    kept = {f.name: f for f in arrow_schema(table)} if table and shape.adds_columns else {}
    with (
        exact_select(replace(stage, relation=shape.rows), delta_rule) as query,
        _streaming(query, kept, location, stage) as rows,
    ):
        if table is None:
            # If another writer has created it meanwhile, the rows must be fitted to its types.
            commit.max_commit_retries = 0
            write_deltalake(
                location.uri,
                rows,
                mode="error",
                # Opening a table reads each commit since the last checkpoint, by default up to 100.
                configuration={"delta.checkpointInterval": "10"},
                partition_by=shape.partition_by or None,
                storage_options=location.storage_options(),
                commit_properties=commit,
            )
        elif strategy == "merge" and has_rows:
            _merge(table, rows, shape, commit)
        elif strategy != "replace":  # A merge of no rows would not add its columns.
            write_deltalake(
                table,
                rows,
                mode="append",
                schema_mode="merge" if shape.adds_columns else None,
                commit_properties=commit,
            )
        else:
            write_deltalake(
                table,
                rows,
                mode="overwrite",
                predicate=shape.window,
                schema_mode="merge" if shape.adds_columns else None,
                commit_properties=commit,
            )


def was_delivered(location: TableLocation, token: str, receipt: str) -> bool:
    if receipt == _NO_CHANGE:
        return True
    with translating(location):
        if (table := location.open()) is None:
            return False
        if (found := table.transaction_version(_application(token))) is None:
            # Takes the name, in case the writer or its last request is still under way.
            table.create_write_transaction(
                [],
                "append",
                table.schema(),
                table.metadata().partition_columns,
                commit_properties=_commit(token, _ABANDONED),
            )
        return found == _DELIVERED


def _application(token: str) -> str:
    return f"pz-{token}"


def _commit(token: str, version: int) -> CommitProperties:
    return CommitProperties(app_transactions=[Transaction(_application(token), version)])


def _merge(
    table: DeltaTable, rows: pa.RecordBatchReader, shape: Shape, commit: CommitProperties
) -> None:
    matching = " AND ".join(f"t.{key} = s.{key}" for key in map(sql.identifier, shape.keys))
    values = {name: f"s.{name}" for name in map(sql.identifier, shape.names)}
    merger = table.merge(
        rows,
        matching,
        source_alias="s",
        target_alias="t",
        merge_schema=shape.adds_columns,
        commit_properties=commit,
    )
    merger.when_matched_update(values).when_not_matched_insert(values).execute()


@contextmanager
def _streaming(
    query: str, kept: Mapping[str, pa.Field], location: TableLocation, stage: Stage
) -> Iterator[pa.RecordBatchReader]:
    """The rows, for the driver to pull from its own threads. Until then `stage.db` is busy."""
    raised: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for batch in result:
                stage.raise_if_cancelled()
                yield batch.cast(schema) if kept else batch
            stage.before_commit()  # The driver has no later point at which it can be stopped.
        except Exception as error:
            raised.append(error)
            raise

    with closing(stage.db.sql(query).to_arrow_reader(_BATCH_ROWS)) as result:
        schema = pa.schema([grown_field(kept.get(field.name), field) for field in result.schema])
        try:
            with translating(location):
                yield pa.RecordBatchReader.from_batches(schema, batches())
        except Exception:
            if raised:  # The driver passes on only its text.
                raise raised[0] from None
            raise
