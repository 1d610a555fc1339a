"""Tables in every kind of database, made and read with the database's own driver."""

import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from psycopg.types.json import set_json_loads

from pz_core.operations import fingerprint_sources
from pz_core.sql import literal
from support.places import Place, Trial
from support.projects import DB, into

MYSQLS = ("mysql", "mariadb")
SERVERS = ("postgres", *MYSQLS)
DATABASES = ("duckdb", "sqlite", *SERVERS)
EVERY_TABLE = (*DATABASES, "delta")
"""But for Iceberg, which compares rows as Delta does, and is named where it has its own part."""
_GROUPS = {name: name for name in SERVERS} | {"iceberg": "postgres"}
"""The server that each needs. Iceberg has its catalog in one."""


@dataclass
class FilePlace(Place):
    def sql(self, *statements):
        path = Path(self.connection["path"])
        if self.connection["connector"] == "duckdb":
            opened = duckdb.connect(path)
        else:
            opened = closing(sqlite3.connect(path, isolation_level=None))
        with opened as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]


class Tables(Trial):
    """A project whose connection `it` is the database `system`."""

    def __init__(self, system, request, folder):
        self.system = system
        self.folder = folder
        if system in SERVERS:
            place = request.getfixturevalue(f"{system}_place")
        elif system == "delta":
            place = Place({"connector": "deltalake", "root": str(folder / "delta")})
        elif system == "iceberg":
            place = request.getfixturevalue("lake")
        else:
            place = FilePlace({"connector": system, "path": str(folder / "tables.db")})
        super().__init__(folder / "project", place)

    def sql(self, *statements):
        return self.place.sql(*statements)

    def rows_of(self, table="t", columns="*"):
        if self.system in ("delta", "iceberg"):
            with DB.cursor() as db:
                db.register("held", self._in_arrow(table))
                return _rows_in(db.sql(f"select {columns} from held"))
        # psycopg reads no timestamp in the test server's style.
        settings = ["set datestyle = 'ISO'"] if self.system == "postgres" else []
        query = f"select {columns} from {table}"
        if self.system == "duckdb":
            with duckdb.connect(self.place.connection["path"]) as db:
                return _rows_in(db.sql(query))
        return sorted(self.sql(*settings, query), key=repr)

    def _in_arrow(self, table):
        if self.system == "iceberg":
            return self.place.table(table).scan().to_arrow()
        return pa.table(DeltaTable(self.folder / "delta" / table).scan())

    def fingerprint(self, **options):
        """What a sensor would see of the table `t`."""
        graph = self.write(w="select 1", r=f"from {self.source(**options)}").compile()
        return fingerprint_sources(graph, [graph.nodes["src_it__t"]])["src_it__t"]

    def create_each(self, types):
        """For each name and type, a table with the one column `v`. Lakes take DuckDB's types."""
        if self.system in DATABASES:
            self.sql(*(f"create table {name} (v {type_})" for name, type_ in types.items()))
            return
        for name, type_ in types.items():
            schema = DB.sql(f"select null::{type_} as v").to_arrow_table().schema
            if self.system == "iceberg":
                self.place.create(schema, name)
            else:
                DeltaTable.create(self.folder / "delta" / name, schema)

    def read_each(self, types):
        """The values in each of those tables."""
        if self.system not in DATABASES:
            return {name: self._in_arrow(name)["v"].to_pylist() for name in types}
        found = {name: [] for name in types}
        if self.system in SERVERS:
            opened = closing(self.place.open())
        elif self.system == "duckdb":
            opened = duckdb.connect(self.place.connection["path"])
        else:
            opened = closing(sqlite3.connect(self.place.connection["path"]))
        with opened as db, closing(db.cursor()) as cursor:
            if self.system in MYSQLS:
                cursor.execute("set time_zone = '+00:00'")
            if self.system == "postgres":
                cursor.execute("set datestyle = 'ISO'")
                set_json_loads(bytes.decode, cursor)
            for name, values in found.items():
                # MySQL would print a FLOAT with only six digits.
                is_short = types[name] == "float" and self.system in MYSQLS
                cursor.execute(f"select {'v + 0e0' if is_short else 'v'} from {name}")
                values += [value for (value,) in cursor.fetchall()]
        return found

    def append_each(self, values):
        """In one run, append each SQL value to the table of its name. Returns each one's error."""
        pipelines = {
            f"into_{name}": into(name, f"select {value} as v", "it", strategy="append")
            for name, value in values.items()
        }
        outcome = self.write(**pipelines).attempt([f"it.{name}" for name in values])
        assert not outcome.having("skipped"), outcome.errors
        return {name: outcome[f"it.{name}"].error for name in values}


def _rows_in(relation):
    """By way of Arrow, since DuckDB itself needs pytz for a time with a zone."""
    columns = (column.to_pylist() for column in relation.to_arrow_table().columns)
    return sorted(zip(*columns, strict=True), key=repr)


def sign_in_with(tables, *grants):
    """As a new user who has these grants alone. `{all}` in one stands for the whole database."""
    user, database = f"u{uuid.uuid4().hex[:12]}", tables.place.connection["database"]
    if tables.system == "postgres":
        grantee, whole = user, f"database {database}"
        tables.sql(
            f"create user {user} password 'secret'", f"revoke temporary on {whole} from public"
        )
    else:
        grantee, whole = f"{user}@'127.0.0.1'", f"{database}.*"
        tables.sql(f"create user {grantee} identified by 'secret'")
    for grant in grants:
        tables.sql(f"grant {grant.format(all=whole)} to {grantee}")
    tables.connect(user=user, password="secret")
    return user


def temporary(tables):
    return (
        "temporary on {all}" if tables.system == "postgres" else "create temporary tables on {all}"
    )


def counts(node):
    """The rows that it has inserted, updated and deleted."""
    return node.changes.inserted, node.changes.updated, node.changes.deleted


def in_utc(stored):
    """A timestamp from any driver, as one with no zone."""
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment


def values(*rows, names="id, note"):
    """A query of these rows."""
    listed = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    return f"select * from (values {listed}) as given({names})"


def on(*systems):
    """Runs a test for each of these, which its `tables` fixture is then given."""
    params = [
        pytest.param(name, marks=[pytest.mark.server, pytest.mark.xdist_group(_GROUPS[name])])
        if name in _GROUPS
        else name
        for name in systems
    ]
    return pytest.mark.parametrize("tables", params, indirect=True)
