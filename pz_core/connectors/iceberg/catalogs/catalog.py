"""What pz asks of a catalog."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate

from pz_core.connectors.api import Context
from pz_core.connectors.iceberg.options import IcebergOptions
from pz_core.connectors.iceberg.s3 import S3, s3_options
from pz_core.connectors.iceberg.storage import Storage
from pz_core.connectors.iceberg.table import Table
from pz_core.errors import Code, ConnectorError


class Catalog(ABC):
    """That of one connection. It connects on first use, and threads may share it.

    Each table's name has its namespace.
    """

    def __init__(self, options: IcebergOptions, project_dir: Path) -> None:
        self.options = options
        self.project_dir = project_dir
        self._s3_with = lru_cache(maxsize=4)(S3)  # A catalog may hand out new keys each time.

    @abstractmethod
    def load(self, name: str, context: Context) -> Table | None:
        """None if there is no such table."""

    def load_version(self, name: str, version: str, context: Context) -> Table | None:
        """As one of its metadata files has it."""
        message = "`metadata_version` has no effect unless the connection has catalog: files"
        raise ConnectorError(Code.BAD_OPTION, message, "use `version` or `timestamp`")

    @abstractmethod
    def not_found(self, name: str) -> ConnectorError: ...

    @abstractmethod
    def check(self, context: Context) -> None:
        """Sign in, changing nothing."""

    def storage(self, offered: Mapping[str, str], context: Context) -> Storage:
        return Storage(lambda: self._s3_with(s3_options(self.options, offered)), context)


class WritableCatalog(Catalog):
    def require_place_for(self, name: str) -> None:
        """Raise if the connection's options leave no way to create this table."""

    @abstractmethod
    def create(
        self, name: str, schema: Schema, properties: Mapping[str, str], context: Context
    ) -> Table:
        """An empty table, with its namespace. If another writer was first, it is that one's."""

    @abstractmethod
    def commit(
        self,
        table: Table,
        requirements: Sequence[TableRequirement],
        updates: Sequence[TableUpdate],
        context: Context,
    ) -> TableMetadata:
        """Returns the table's, as the catalog says it now is.

        Raises `Conflict` if a requirement fails. After any other error, it may have landed.
        """
