"""Iceberg tables. The modules that import the library are themselves imported on first use."""

import threading
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pz_core.connectors.api import (
    ABSENT,
    APPEND,
    MERGE,
    REPLACE,
    SCD2,
    Abilities,
    Connector,
    Context,
    ExactVersion,
    Fetched,
    Identity,
    Read,
    Refresh,
    Stage,
    Survey,
    Write,
    WriteOptions,
    Written,
    strategy_names,
)
from pz_core.connectors.iceberg.failures import loading_library
from pz_core.connectors.iceberg.names import catalog_address, full_name, identity_of
from pz_core.connectors.iceberg.options import IcebergOptions, IcebergReadOptions
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import OptionError

if TYPE_CHECKING:
    from pz_core.connectors.iceberg.catalogs.catalog import Catalog, WritableCatalog
    from pz_core.connectors.iceberg.table import Table

_IMPORTING = threading.Lock()
"""The library's modules import each other, so two threads could each find one half loaded."""


class Iceberg(Connector[IcebergOptions, IcebergReadOptions, WriteOptions]):
    """Each method gets its catalog first, since that words a failure to load the library."""

    abilities = Abilities(
        strategies=strategy_names([APPEND, REPLACE, MERGE, SCD2]),
        remote=True,
        bounded_reads=True,
        deletes=True,
    )
    connection_options = IcebergOptions
    read_options = IcebergReadOptions
    probes_cheaply = True

    def read(self, request: Read[IcebergReadOptions], stage: Stage) -> str:
        table = self._existing(request, stage)
        from pz_core.connectors.iceberg.read import read_table

        read_table(table, request, stage)
        return table.version

    @classmethod
    def require_mirroring(cls, options: IcebergReadOptions) -> None:
        assert options.sync is not None
        if options.sync.keeps_deleted and not options.sync.keys:
            message = "Iceberg moves rows between files, so only keys tell which a table has lost"
            raise OptionError(message, "add `keys: [id]`")

    def fetch_changes(self, request: Refresh[IcebergReadOptions], stage: Stage) -> Fetched:
        if request.sync.keeps_deleted:
            return super().fetch_changes(request, stage)
        table = self._existing(request.read, stage)
        from pz_core.connectors.iceberg.read import fetch_changes

        fetched = fetch_changes(table, request, stage)
        return replace(fetched, fingerprint=table.version, exact_version=_exact_version(table))

    def write(self, request: Write[WriteOptions], stage: Stage) -> Written:
        catalog = self._writable()
        from pz_core.connectors.iceberg.write import write_table

        changes = write_table(catalog, request, stage)
        return Written(address=self.address(request.entity, request.options), changes=changes)

    def check_write(self, request: Write[WriteOptions], stage: Stage) -> None:
        catalog = self._writable()
        from pz_core.connectors.iceberg.write import rehearse_write

        rehearse_write(catalog, request, stage)

    def settle(self, request: Write[WriteOptions], receipt: str, stage: Stage) -> bool:
        catalog = self._writable()
        from pz_core.connectors.iceberg.deliveries import was_delivered

        return was_delivered(catalog, full_name(request.entity), request.token, receipt, stage)

    def survey(
        self, request: Write[WriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        table = self._writable().load(full_name(request.entity), stage)
        if table is None:
            return Survey(is_table=True, exists=False)
        from pz_core.connectors.iceberg.deliveries import held_tokens
        from pz_core.connectors.iceberg.manifests import row_count

        held = frozenset(held_tokens(table).intersection(tokens or ()))
        return Survey(is_table=True, exists=True, is_empty=row_count(table) == 0, tokens=held)

    def count_rows(self, request: Write[WriteOptions], stage: Stage) -> int | None:
        table = self._catalog.load(full_name(request.entity), stage)
        from pz_core.connectors.iceberg.manifests import row_count

        return row_count(table) if table else None

    def check(self, stage: Stage) -> None:
        self._catalog.check(stage)

    def address(self, entity: str, options: IcebergReadOptions | WriteOptions) -> str:
        return f"iceberg://{catalog_address(self.options, self.project_dir)}/{full_name(entity)}"

    def read_identity(self, request: Read[IcebergReadOptions]) -> Identity:
        return identity_of(request.entity, self.options, self.project_dir)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return identity_of(entity, self.options, self.project_dir)

    def fingerprint(self, request: Read[IcebergReadOptions]) -> str:
        table = self._open(request, Context(stopping=request.stopping))
        return table.version if table else ABSENT

    def exact_version(
        self, request: Read[IcebergReadOptions], context: Context
    ) -> ExactVersion | None:
        table = self._open(request, context)
        return _exact_version(table) if table else None

    def written_version(self, request: Write[WriteOptions]) -> ExactVersion | None:
        table = self._catalog.load(full_name(request.entity), Context())
        from pz_core.connectors.iceberg.deliveries import is_last_commit
        from pz_core.connectors.iceberg.write import has_all_its_files

        if table and is_last_commit(table, request.token) and has_all_its_files(table):
            return _exact_version(table)
        return None

    @cached_property
    def _catalog(self) -> "Catalog":
        kind: type[Catalog]
        with _IMPORTING, loading_library():
            if self.options.catalog == "rest":
                from pz_core.connectors.iceberg.catalogs.rest import Rest as kind
            elif self.options.catalog == "sql":
                from pz_core.connectors.iceberg.catalogs.sql import Sql as kind
            else:
                from pz_core.connectors.iceberg.catalogs.files import Files as kind
        return kind(self.options, self.project_dir)

    def _writable(self) -> "WritableCatalog":
        catalog = self._catalog
        from pz_core.connectors.iceberg.catalogs.catalog import WritableCatalog

        if not isinstance(catalog, WritableCatalog):
            message = "catalog: files can only be read, since nothing there decides between writers"
            raise ConnectorError(Code.UNSUPPORTED_STRATEGY, message, "use a rest or sql catalog")
        return catalog

    def _existing(self, request: Read[IcebergReadOptions], context: Context) -> "Table":
        table = self._open(request, context)
        if table is None:
            raise self._catalog.not_found(full_name(request.entity))
        return table

    def _open(self, request: Read[IcebergReadOptions], context: Context) -> "Table | None":
        """At the snapshot that the options name."""
        name, options = full_name(request.entity), request.options
        if options.metadata_version:
            table = self._catalog.load_version(name, options.metadata_version, context)
        else:
            table = self._catalog.load(name, context)
        if table and options.version is not None:
            return table.at_snapshot(options.version)
        if table and options.timestamp:
            return table.at_time(options.timestamp)
        return table


def _exact_version(table: "Table") -> ExactVersion:
    return {table.name: table.version}
