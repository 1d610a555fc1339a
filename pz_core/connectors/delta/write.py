"""Writes staged rows to a table in one commit, and finds out later whether that was made.

Each commit holds a transaction that is named for the delivery's token, and Delta lets no second
commit of that name through. Without it, the driver commits again when an answer is lost.
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector

from pz_core.connectors.api import (
    RowChanges,
    Stage,
    Survey,
    Write,
    strategy_of,
    warn_of_missing_table,
    warn_of_rows_already_there,
)
from pz_core.connectors.delta.failures import translating
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.delta.options import DeltaWriteOptions
from pz_core.connectors.delta.plan import plan_commit
from pz_core.connectors.delta.rows import DeltaRows, fit_rows
from pz_core.connectors.delta.strategies import Commit
from pz_core.connectors.delta.types import column_types, delta_rule, grown_field
from pz_core.connectors.files.writers.exactness import exact_select
from pz_core.connectors.values.arrow_batches import metered
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.type_pairs import refuse_hopeless_types
from pz_core.errors import Code, ConnectorError

_BATCH_ROWS = 65_536
_NO_CHANGE = "no change"
"""The receipt of a write that had nothing to commit."""
# The versions of a delivery's transaction.
_ABANDONED = 0
_DELIVERED = 1


def write_table(
    location: TableLocation, request: Write[DeltaWriteOptions], stage: Stage
) -> RowChanges | None:
    with translating(location):
        table = location.open()
        plan = plan_commit(table, request, stage)
        if request.expects == "no rows" and table and table.file_uris():
            warn_of_rows_already_there(request.entity, stage)
        if request.expects == "earlier rows" and table is None:
            warn_of_missing_table(request.entity, stage)
    if plan.changes_nothing:
        stage.before_commit(_NO_CHANGE)
        return plan.counts

    properties = _commit_properties(request.token, _DELIVERED)
    description = table.metadata().description if table else None
    comments = request.descriptions.of_columns(plan.rows.names) if table is None else {}
    with (
        exact_select(replace(stage, relation=plan.relation), delta_rule) as query,
        _streaming(query, plan.own_fields, comments, location, stage) as batches,
    ):
        if table is None:
            _create(location, plan.rows, batches, properties, request.descriptions.table)
        else:
            plan.write(
                Commit(
                    table=table,
                    rows=plan.rows,
                    batches=batches,
                    properties=properties,
                    changes=plan.changes,
                    keeps_history=strategy_of(request.options).keeps_history,
                )
            )
    if table and description and not table.metadata().description:
        _describe_again(table, description, location, stage)
    return plan.counts


def _describe_again(table: DeltaTable, text: str, location: TableLocation, stage: Stage) -> None:
    """The driver drops it when columns change. The rows are committed, so this only warns."""
    try:
        with translating(location):
            table.alter.set_table_description(text)
    except ConnectorError as error:
        message = f"the table has lost its description: {error.problems[0].message}"
        stage.warn(Code.REFUSED, message, "set it again")


def rehearse_write(
    location: TableLocation, request: Write[DeltaWriteOptions], stage: Stage
) -> None:
    """Fit the columns to the table's, reading none of its rows."""
    with translating(location):
        table = location.open()
        types = column_types(stage.db, table) if table else {}
        stage = with_kept_times(stage, request, types)
        if table:
            refuse_other_kind_of_table(stage, request, types, has_a_key_twice=lambda: False)
        if request.options.schema_policy == "follow":
            table, types = None, {}
        refuse_hopeless_types(stage, types, request.entity)
        rows = fit_rows(table, request, stage)
    with exact_select(replace(stage, relation=rows.subquery), delta_rule):
        pass  # It raises for a type that Delta lacks.


def _create(
    location: TableLocation,
    rows: DeltaRows,
    batches: pa.RecordBatchReader,
    properties: CommitProperties,
    description: str | None,
) -> None:
    # If another writer has created it meanwhile, the rows must first be fitted to its types.
    properties.max_commit_retries = 0
    write_deltalake(
        location.uri,
        batches,
        mode="error",
        description=description,
        # Opening a table reads each commit since the last checkpoint, by default up to 100.
        configuration={"delta.checkpointInterval": "10"},
        partition_by=rows.partition_by or None,
        storage_options=location.storage_options(),
        commit_properties=properties,
    )


def was_delivered(location: TableLocation, token: str, receipt: str) -> bool:
    if receipt == _NO_CHANGE:
        return True
    with translating(location):
        table = location.open()
        if table is None:
            return False
        version = table.transaction_version(_transaction_name(token))
        if version is None:
            # Takes the name, in case the writer or its last request is still under way.
            table.create_write_transaction(
                [],
                "append",
                table.schema(),
                table.metadata().partition_columns,
                commit_properties=_commit_properties(token, _ABANDONED),
            )
        return version == _DELIVERED


def survey_table(location: TableLocation, tokens: Collection[str]) -> Survey:
    with translating(location):
        table = location.open()
        if table is None:
            return Survey(is_table=True, exists=False)
        held = frozenset(token for token in tokens if _has_delivery(table, token))
        return Survey(is_table=True, exists=True, is_empty=not table.file_uris(), tokens=held)


def is_last_commit(table: DeltaTable, location: TableLocation, token: str) -> bool:
    if not _has_delivery(table, token):
        return False
    before = location.open(table.version() - 1) if table.version() else None
    return before is None or not _has_delivery(before, token)


def has_all_its_files(table: DeltaTable, location: TableLocation) -> bool:
    """The log does not show that a data file was removed, as by a bucket's lifecycle rule."""
    storage = DeltaStorageHandler(location.uri, location.storage_options())
    listed = storage.get_file_info_selector(FileSelector("", recursive=True))
    # By their last names, which are unique, since the log escapes those of the folders.
    sizes = {file.base_name: file.size for file in listed}
    logged = pa.table(table.get_add_actions()).select(["path", "size_bytes"]).to_pylist()
    return all(sizes.get(posixpath.basename(file["path"])) == file["size_bytes"] for file in logged)


def _has_delivery(table: DeltaTable, token: str) -> bool:
    return table.transaction_version(_transaction_name(token)) == _DELIVERED


def _transaction_name(token: str) -> str:
    return f"pz-{token}"


def _commit_properties(token: str, version: int) -> CommitProperties:
    return CommitProperties(app_transactions=[Transaction(_transaction_name(token), version)])


@contextmanager
def _streaming(
    query: str,
    own_fields: Mapping[str, pa.Field],
    comments: Mapping[str, str],
    location: TableLocation,
    stage: Stage,
) -> Iterator[pa.RecordBatchReader]:
    """The query's rows, for the driver to pull from its own threads.

    `stage.db` is busy until it has. A column that is among `own_fields` is given as that field.
    """
    raised: list[Exception] = []
    stage.meter.rewind()  # A merge has read the table's rows.

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for batch in metered(result, stage):
                stage.raise_if_cancelled()
                yield batch.cast(schema) if own_fields or comments else batch
            stage.before_commit()  # The driver has no later point at which it can be stopped.
        except Exception as error:
            raised.append(error)
            raise

    with closing(stage.db.sql(query).to_arrow_reader(_BATCH_ROWS)) as result:
        fields = [grown_field(own_fields.get(field.name), field) for field in result.schema]
        schema = pa.schema(
            field.with_metadata({"comment": comments[field.name]})
            if field.name in comments
            else field
            for field in fields
        )
        try:
            with translating(location):
                yield pa.RecordBatchReader.from_batches(schema, batches())
        except Exception:
            if raised:  # The driver passes on only its text.
                raise raised[0] from None
            raise
