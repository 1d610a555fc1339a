"""Iceberg tables as another program sees and makes them, through pyiceberg alone."""

import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from support.places import Place
from support.servers.databases import PASSWORD


@dataclass
class Lake(Place):
    catalog: Any = None
    """pyiceberg's own, on the same catalog as `connection`."""

    def table(self, name="t"):
        return self.catalog.load_table(f"default.{name}")

    def create(self, schema, name="t", **how):
        self.catalog.create_namespace_if_not_exists("default")
        return self.catalog.create_table(f"default.{name}", schema, **how)


@contextmanager
def lake_in_postgres(port, folder):
    """A catalog of its own in the server's first database, with its tables in the folder."""
    # Most tests do without these.
    import sqlalchemy
    from pyiceberg.catalog.sql import SqlCatalog

    name, uri = uuid.uuid4().hex, f"postgresql+psycopg://pz@127.0.0.1:{port}/postgres"
    connection = {"connector": "iceberg", "catalog": "sql", "uri": uri, "password": PASSWORD}
    connection |= {"catalog_name": name, "warehouse": str(folder)}
    url = sqlalchemy.make_url(uri).set(password=PASSWORD)
    with closing(SqlCatalog(name, uri=url, warehouse=folder.as_uri())) as catalog:
        yield Lake(connection, secret=PASSWORD, catalog=catalog)
