"""Stages a table for a source, or what has changed in it for a mirror."""

from functools import partial

from pydantic import BaseModel

from pz_core import sql
from pz_core.connectors.api import FILE, Fetched, LoadInFull, Read, Refresh, Stage
from pz_core.connectors.iceberg.manifests import live_files
from pz_core.connectors.iceberg.options import IcebergReadOptions
from pz_core.connectors.iceberg.scan import copy_rows
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.iceberg.types import column_types
from pz_core.connectors.lakehouse.bounds import has_row, pushable
from pz_core.connectors.values.columns import find_column


class Ledger(BaseModel):
    """A mirror's position."""

    shape: str
    version: str
    labels: list[str]
    """Of the files whose rows it has."""


def read_table(table: Table, request: Read[IcebergReadOptions], stage: Stage) -> None:
    types = column_types(stage.db, table)
    wanted = _wanted(types, request.options)
    stage.create_empty(wanted)
    if request.columns_only:
        return
    bounds = pushable(request.bounds, types) if request.bounds else None
    files = live_files(table, [bounds] if bounds else None)
    is_enough = partial(has_row, bounds, stage) if request.any_row and bounds else None
    copy_rows(table, files, list(wanted), stage.relation, stage, is_enough=is_enough)


def fetch_changes(table: Table, request: Refresh[IcebergReadOptions], stage: Stage) -> Fetched:
    """By files, and not by the snapshots in between, which may have expired."""
    earlier = Ledger.model_validate_json(request.held.position) if request.held else None
    if earlier and earlier.shape != table.shape:
        raise LoadInFull("its columns have changed, or it is another table")
    if earlier and earlier.version == table.version:
        return Fetched(position=earlier.model_dump_json(), match_by=[FILE], has_rows=False)

    files = live_files(table)
    held = set(earlier.labels) if earlier else set()
    wanted = _wanted(column_types(stage.db, table), request.read.options) | {FILE: "VARCHAR"}
    stage.create_empty(wanted)
    new = [file for file in files if file.label not in held]
    copy_rows(table, new, list(wanted), stage.relation, stage)
    labels = [file.label for file in files]
    gone = sql.literal(sorted(held.difference(labels)))
    stage.db.execute(f"CREATE TABLE {request.gone} AS SELECT unnest({gone}::VARCHAR[]) AS {FILE}")
    return Fetched(
        position=Ledger(shape=table.shape, version=table.version, labels=labels).model_dump_json(),
        match_by=[FILE],
        has_gone=True,
        is_everything=earlier is None,
    )


def _wanted(types: dict[str, str], options: IcebergReadOptions) -> dict[str, str]:
    names = [find_column(name, list(types)) for name in options.columns or types]
    return {name: types[name] for name in names}
