"""A catalog in two tables of SQLite or Postgres, as pyiceberg and Java's JDBC catalog keep it."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyiceberg.table
import sqlalchemy
from pyiceberg.catalog import Catalog as Library
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.schema import Schema
from sqlalchemy.exc import DBAPIError, IntegrityError

from pz_core import disk
from pz_core.connectors.api import Context
from pz_core.connectors.extras import missing_extra
from pz_core.connectors.iceberg.catalogs.served import ServedCatalog
from pz_core.connectors.iceberg.failures import conflict
from pz_core.connectors.iceberg.names import location_of, require_whole_name, sqlite_file
from pz_core.connectors.iceberg.storage import given_storage
from pz_core.connectors.iceberg.table import Table
from pz_core.errors import Code, ConnectorError

_LOCK_SECONDS = 60
_POSTGRES_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "30", "application_name": "pz"}
_CHECK_URI = "check `uri` and `password`, that the server is up, and what that user is granted"


class _Library(SqlCatalog):
    def _load_file_io(self, properties: Any = None, location: str | None = None) -> Any:
        """Ours, even if a table's properties name another. The library has no public way."""
        return given_storage(self.properties)


def _has_its_tables(library: Library) -> bool:
    assert isinstance(library, SqlCatalog)
    return sqlalchemy.inspect(library.engine).has_table("iceberg_tables")


class Sql(ServedCatalog):
    """Only a write makes the database's file and the catalog's own tables."""

    @property
    def _file(self) -> Path | None:
        return sqlite_file(self.options, self.project_dir)

    @contextmanager
    def connected(self, context: Context) -> Iterator[Library]:
        settings: dict[str, Any] = {
            "uri": self._url(),
            "init_catalog_tables": "false",
            "py-io-impl": f"{given_storage.__module__}.{given_storage.__name__}",
            "storage": self.storage({}, context),
        }
        if self.options.warehouse:
            settings["warehouse"] = location_of(self.options.warehouse, self.project_dir)
        with closing(_Library(self.options.catalog_name, **settings)) as library:
            yield library

    def _url(self) -> sqlalchemy.URL:
        if self._file:
            wait = {"timeout": str(_LOCK_SECONDS)}
            return sqlalchemy.URL.create("sqlite", database=str(self._file), query=wait)
        if hint := missing_extra("postgres"):
            message = "a catalog in Postgres needs packages that are not installed"
            raise ConnectorError(Code.MISSING_EXTRA, message, hint)
        url = sqlalchemy.make_url(self.options.uri or "")
        password = self.options.password.get_secret_value() if self.options.password else None
        query = {**_POSTGRES_DEFAULTS, **url.query}
        return url.set(drivername="postgresql+psycopg", password=password, query=query)

    def load(self, name: str, context: Context) -> Table | None:
        require_whole_name(name)
        return None if self._lacks_its_file() else super().load(name, context)

    def find(self, name: str, library: Library) -> pyiceberg.table.Table | None:
        if _has_its_tables(library):
            with suppress(NoSuchTableError):
                return library.load_table(name)
        return None

    def not_found(self, name: str) -> ConnectorError:
        if self._lacks_its_file():
            message = f"there is no table {name}, since there is no catalog {self._file}"
            return ConnectorError(Code.NOT_FOUND, message, "check `uri`")
        problem = super().not_found(name).problems[0]
        hint = f"{problem.hint}, and check `catalog_name`"
        return ConnectorError(problem.code, problem.message, hint)

    def check(self, context: Context) -> None:
        if not self._lacks_its_file():
            self.call(_has_its_tables, context)
        if self.options.warehouse:
            self.storage({}, context).check(location_of(self.options.warehouse, self.project_dir))

    def _lacks_its_file(self) -> bool:
        """Connecting would make it."""
        return self._file is not None and not self._file.exists()

    def require_place_for(self, name: str) -> None:
        if not self.options.warehouse:
            message = f"there is no table {name}, and the connection does not say where to make it"
            raise ConnectorError(Code.BAD_OPTION, message, "give it a `warehouse`")

    def create(
        self, name: str, schema: Schema, properties: Mapping[str, str], context: Context
    ) -> Table:
        def create_tables(library: Library) -> None:
            assert isinstance(library, SqlCatalog)
            library.create_tables()

        if self._file:
            disk.make_folder(self._file.parent)
        self.call(create_tables, context)
        return super().create(name, schema, properties, context)

    def explain(self, error: Exception) -> ConnectorError | None:
        if not isinstance(error, DBAPIError):
            return None
        if isinstance(error, IntegrityError) or "already exists" in str(error.orig):
            return conflict(self.label)  # Two writers have made a namespace or the catalog at once.
        if not isinstance(error.orig, sqlite3.Error):
            return self._postgres_failure(error.orig)
        if "locked" in str(error.orig):
            return self.unreachable("it is still locked", "close the program that has it open")
        hint = "check that it is a SQLite file, who may write it, and that its disk has room"
        return ConnectorError(Code.STORAGE, f"cannot use {self._file}: {error.orig}", hint)

    def _postgres_failure(self, error: Any) -> ConnectorError:
        from pz_core.connectors.databases.postgres.driver import explain
        from pz_core.connectors.databases.postgres.options import PostgresOptions

        url = self._url()
        server = PostgresOptions.model_construct(
            host=url.host or "localhost", port=url.port or 5432, database=url.database or ""
        )
        failure = explain(error, server)
        problem = failure.problems[0]
        # By that code, the table would count as not yet written.
        code = Code.REFUSED if problem.code == Code.NOT_FOUND else problem.code
        return ConnectorError(code, problem.message, _CHECK_URI, transient=failure.transient)
