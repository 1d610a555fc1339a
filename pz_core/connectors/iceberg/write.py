"""Writes staged rows to a table, in one commit."""

from dataclasses import replace

from pyiceberg.schema import Schema

from pz_core import sql
from pz_core.connectors.api import (
    RowChanges,
    Stage,
    Write,
    WriteOptions,
    warn_of_missing_table,
    warn_of_rows_already_there,
)
from pz_core.connectors.files.stores.objects.parallel import several_at_once
from pz_core.connectors.files.writers.exactness import exact_select
from pz_core.connectors.iceberg.catalogs.catalog import WritableCatalog
from pz_core.connectors.iceberg.data_files import write_data_files
from pz_core.connectors.iceberg.deliveries import NO_CHANGE, deliver
from pz_core.connectors.iceberg.manifests import live_files, row_count
from pz_core.connectors.iceberg.names import full_name
from pz_core.connectors.iceberg.partitions import require_known_transforms
from pz_core.connectors.iceberg.plan import plan_commit, types_to_write
from pz_core.connectors.iceberg.schemas import new_schema
from pz_core.connectors.iceberg.snapshots import require_writable
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import column_types, iceberg_rule
from pz_core.connectors.lakehouse.rows import fit_to_columns
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.type_pairs import refuse_hopeless_types


def write_table(
    catalog: WritableCatalog, request: Write[WriteOptions], stage: Stage
) -> RowChanges | None:
    name = full_name(request.entity)
    table = catalog.load(name, stage)
    if table is None:
        # Made apart from its rows, since a commit that would make it could not be barred.
        catalog.require_place_for(name)
        comment = {"comment": request.descriptions.table} if request.descriptions.table else {}
        table = catalog.create(name, _first_schema(request, stage), comment, stage)
    require_writable(table)
    require_known_transforms(table)
    plan = plan_commit(table, request, stage)
    if request.expects == "no rows" and row_count(table) != 0:
        warn_of_rows_already_there(request.entity, stage)
    if request.expects == "earlier rows" and table.snapshot is None:
        warn_of_missing_table(request.entity, stage)

    schema = table.schema if plan.new_schema is None else plan.new_schema
    added = write_data_files(plan.rows, schema, table, stage)
    if added or plan.removed or plan.new_schema is not None or table.snapshot is None:
        deliver(catalog, table, plan, added, request.token, stage)
    else:
        stage.before_commit(NO_CHANGE)
    return plan.counts


def _first_schema(request: Write[WriteOptions], stage: Stage) -> Schema:
    """Raises for a value that does not fit it, so that such a write leaves no empty table."""
    stage = with_kept_times(stage, request, ())
    rows = fit_to_columns(None, (), request, stage)
    with exact_select(replace(stage, relation=rows.subquery), iceberg_rule) as query:
        sql.fetch_row(stage.db, f"SELECT count(COLUMNS(*)) FROM ({query})")
    docs = request.descriptions.of_columns(rows.names)
    return new_schema(types_to_write(rows.subquery, stage), docs)


def rehearse_write(catalog: WritableCatalog, request: Write[WriteOptions], stage: Stage) -> None:
    """Fit the columns to the table's, reading none of its rows."""
    name = full_name(request.entity)
    table = catalog.load(name, stage)
    if table is None:
        catalog.require_place_for(name)
        _first_schema(request, stage)
        return
    require_writable(table)
    require_known_transforms(table)
    types = column_types(stage.db, table)
    stage = with_kept_times(stage, request, types)
    refuse_other_kind_of_table(stage, request, types, has_a_key_twice=lambda: False)
    follows = request.options.schema_policy == "follow"
    if not follows:
        refuse_hopeless_types(stage, types, request.entity)
    rows = fit_to_columns(None if follows else types, (), request, stage)
    types_to_write(rows.subquery, stage)


def has_all_its_files(table: Table) -> bool:
    """No snapshot shows that a data file was removed, as by a bucket's lifecycle rule."""
    files = [each.file for each in live_files(table)]
    sizes = several_at_once(table.storage.size, [file.file_path for file in files])
    return sizes == [file.file_size_in_bytes for file in files]
