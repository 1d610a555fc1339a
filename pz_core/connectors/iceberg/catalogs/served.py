"""What the REST and SQL catalogs share: calls to one of the library's.

That is always built from its class. `load_catalog` would add the settings of ~/.pyiceberg.yaml
and of PYICEBERG_ variables to those of the connection.
"""

import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

import pyiceberg.table
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog as Library
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.objects.failures import NO_ANSWER, cannot_reach
from pz_core.connectors.iceberg.catalogs.catalog import WritableCatalog
from pz_core.connectors.iceberg.failures import WORDED, conflict, reason_of
from pz_core.connectors.iceberg.names import catalog_address, require_whole_name
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.waiting import ends_within
from pz_core.errors import Code, ConnectorError

T = TypeVar("T")

LONGEST_CALL_SECONDS = 120


class ServedCatalog(WritableCatalog):
    @abstractmethod
    def connected(self, context: Context) -> AbstractContextManager[Library]: ...

    @abstractmethod
    def find(self, name: str, library: Library) -> pyiceberg.table.Table | None:
        """None only if there surely is no such table, since a sink then loads from the start."""

    @abstractmethod
    def explain(self, error: Exception) -> ConnectorError | None:
        """None if the error is not particular to this kind of catalog."""

    def offered_for(self, table: pyiceberg.table.Table) -> Mapping[str, str]:
        """What the catalog says of the storage of this table."""
        return {}

    @property
    def label(self) -> str:
        return f"the catalog at {catalog_address(self.options, self.project_dir)}"

    def not_found(self, name: str) -> ConnectorError:
        hint = "write its name as in namespace.table, in the case that the catalog has"
        return ConnectorError(Code.NOT_FOUND, f"{self.label} has no table {name}", hint)

    def load(self, name: str, context: Context) -> Table | None:
        require_whole_name(name)

        def load_table(library: Library) -> Table | None:
            found = self.find(name, library)
            if found is None:
                return None
            return Table(name, found.metadata, self.storage(self.offered_for(found), context))

        return self.call(load_table, context)

    def create(
        self, name: str, schema: Schema, properties: Mapping[str, str], context: Context
    ) -> Table:
        def create_table(library: Library) -> None:
            # Asked first, since the right to make tables in one does not include making it.
            *namespace, _ = name.split(".")
            if not library.namespace_exists(tuple(namespace)):
                for depth in range(1, len(namespace) + 1):
                    library.create_namespace_if_not_exists(tuple(namespace[:depth]))
            with suppress(exceptions.TableAlreadyExistsError):
                library.create_table(name, schema, properties=dict(properties))

        self.call(create_table, context)
        table = self.load(name, context)
        if table is None:
            message = f"{self.label} does not make the table {name}"
            raise ConnectorError(Code.REFUSED, message, "check whether a view has that name")
        return table

    def commit(
        self,
        table: Table,
        requirements: Sequence[TableRequirement],
        updates: Sequence[TableUpdate],
        context: Context,
    ) -> TableMetadata:
        # Not through a transaction of the library's, which would commit again over other writers.
        def commit_table(library: Library) -> TableMetadata:
            name = tuple(table.name.split("."))
            handle = pyiceberg.table.Table(name, table.metadata, "", table.storage, library)
            try:
                return library.commit_table(handle, tuple(requirements), tuple(updates)).metadata
            except exceptions.CommitFailedException:
                raise conflict(table.name) from None
            except (exceptions.BadRequestError, ValueError) as error:
                if "than last sequence number" in str(error):
                    raise conflict(table.name) from None  # That commit was to another branch.
                raise

        return self.call(commit_table, context)

    def call(self, work: Callable[[Library], T], context: Context) -> T:
        """In a thread that can be left behind, since the library's calls cannot be interrupted."""
        outcome: futures.Future[Any] = futures.Future()

        def run() -> None:
            try:
                with self.connected(context) as library:
                    result = work(library)
                outcome.set_result(result)
            except WORDED as error:
                outcome.set_exception(error)
            except Exception as error:
                outcome.set_exception(self.explain(error) or self._unusable(error))

        context.raise_if_cancelled()
        threading.Thread(target=run, name="pz-iceberg-catalog", daemon=True).start()
        if not ends_within(LONGEST_CALL_SECONDS, outcome, context):
            raise self.unreachable(NO_ANSWER, "check the network")
        result: T = outcome.result()
        return result

    def unreachable(self, reason: str, hint: str) -> ConnectorError:
        return cannot_reach(self.label, reason, hint)

    def _unusable(self, error: Exception) -> ConnectorError:
        message = f"the Iceberg library cannot use what {self.label} gave: {reason_of(error)}"
        hint = "check the catalog's address, and that pyiceberg knows the table's types"
        return ConnectorError(Code.REFUSED, message, hint)
