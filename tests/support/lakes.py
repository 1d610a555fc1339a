"""Iceberg tables as another program sees and makes them, and the connector without the engine.

Most tests do without pyiceberg, so it is imported only where it is used.
"""

import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pz_core import sql
from pz_core.connectors.api import Read, Stage, Write, WriteOptions
from pz_core.connectors.iceberg.connector import Iceberg
from pz_core.connectors.iceberg.options import IcebergOptions, IcebergReadOptions
from pz_core.errors import ConnectorError
from support.places import Place
from support.servers.databases import PASSWORD


@dataclass
class Lake(Place):
    catalog: Any = None
    """pyiceberg's own, on the same catalog as `connection`."""
    folder: Path | None = None

    def table(self, name="t"):
        return self.catalog.load_table(f"default.{name}")

    def create(self, schema, name="t", **how):
        self.catalog.create_namespace_if_not_exists("default")
        return self.catalog.create_table(f"default.{name}", schema, **how)

    def data_files(self, name="t"):
        return {task.file.file_path for task in self.table(name).scan().plan_files()}


@contextmanager
def lake_in_postgres(port, folder):
    """A catalog of its own in the server's first database, with its tables in the folder."""
    import sqlalchemy
    from pyiceberg.catalog.sql import SqlCatalog

    name, uri = uuid.uuid4().hex, f"postgresql+psycopg://pz@127.0.0.1:{port}/postgres"
    connection = {"connector": "iceberg", "catalog": "sql", "uri": uri, "password": PASSWORD}
    connection |= {"catalog_name": name, "warehouse": str(folder)}
    url = sqlalchemy.make_url(uri).set(password=PASSWORD)
    with closing(SqlCatalog(name, uri=url, warehouse=folder.as_uri())) as catalog:
        yield Lake(connection, secret=PASSWORD, catalog=catalog, folder=folder)


class Direct:
    """Calls the connector as the engine would."""

    def __init__(self, connection, folder, **changes):
        given = {key: value for key, value in (connection | changes).items() if value is not None}
        del given["connector"]
        self.connector = Iceberg(IcebergOptions(**given), folder)
        self.db = sql.connect()
        self.scratch = folder / "scratch"
        self.receipts = {}

    def stage(self, **how):
        relation = f"staged_{uuid.uuid4().hex}"
        return Stage(db=self.db.cursor(), relation=relation, scratch=self.scratch, **how)

    def write(self, query, strategy="append", *, entity="t", token=None, meanwhile=None, **given):
        """`meanwhile` is called just before the commit. The rest are options, or of the request."""
        token = token or uuid.uuid4().hex
        options = {key: given.pop(key) for key in ("keys", "schema_policy") if key in given}
        options = WriteOptions(strategy=strategy, **options)

        def on_commit(receipt):
            self.receipts[token] = receipt
            if meanwhile:
                meanwhile()

        stage = self.stage(on_commit=on_commit)
        stage.db.execute(f"create table {stage.relation} as {query}")
        request = Write(entity=entity, options=options, token=token, **given)
        return self.connector.write(request, stage).changes

    def settle(self, token, entity="t"):
        request = Write(entity=entity, options=WriteOptions(), token=token)
        return self.connector.settle(request, self.receipts[token], self.stage())

    def read(self, select="*", *, entity="t", bounds=None, any_row=False, **options):
        """The rows, sorted."""
        stage, options = self.stage(), IcebergReadOptions(**options)
        request = Read(entity=entity, options=options, bounds=bounds, any_row=any_row)
        self.connector.read(request, stage)
        return stage.db.execute(f"select {select} from {stage.relation} order by all").fetchall()

    def texts(self, query):
        """Its rows as `read(AS_TEXTS)` would give them."""
        return self.db.execute(f"select {AS_TEXTS} from ({query}) order by all").fetchall()


AS_TEXTS = "columns(*)::varchar"


def failure(call, *arguments, **keywords):
    """The problem that the call raises."""
    with pytest.raises(ConnectorError) as caught:
        call(*arguments, **keywords)
    return caught.value.problems[0]
