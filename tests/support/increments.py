"""A project with a growing source, and sinks of each local kind."""

import sqlite3
from contextlib import closing

import duckdb

from support.projects import CONNECTIONS, Project, into

ALL_CONNECTIONS = CONNECTIONS + (
    "duck: {connector: duckdb, path: out/d.duckdb}\nlite: {connector: sqlite, path: out/s.db}\n"
)
EVENTS = "{{ source('raw', 'events') }}"
MARK = "{{ watermark('raw', 'events') }}"
NEW_EVENTS = f"select * from {EVENTS} where id > {MARK}"


def appending(entity, query, connection="lake", **options):
    return into(entity, query, connection, strategy="append", duplicates="accept", **options)


def merging(entity, query, connection="duck", keys="id", **options):
    return into(entity, query, connection, strategy="merge", keys=keys, **options)


def synced(**sync):
    sync = {"mode": "incremental", "cursor": "id"} | sync
    return f"select * from {{{{ source('raw', 'events', sync: {sync}) }}}}"


class Feed(Project):
    def __init__(self, root, header="id,note"):
        super().__init__(root)
        self.write({"connections.yml": ALL_CONNECTIONS, "data/events.csv": header + "\n"})

    def add(self, *rows):
        lines = (row if isinstance(row, str) else f"{row},x" for row in rows)
        with (self.root / "data/events.csv").open("a") as file:
            file.writelines(f"{line}\n" for line in lines)
        return self

    def database(self, connection):
        (self.root / "out").mkdir(exist_ok=True)
        if connection == "duck":
            return duckdb.connect(self.root / "out/d.duckdb")
        return closing(sqlite3.connect(self.root / "out/s.db", isolation_level=None))

    def sql(self, connection, *statements):
        with self.database(connection) as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]

    def delivered(self, sink, columns="id"):
        """A sink's rows, sorted; for one column, its values."""
        connection, entity = sink.split(".")
        if connection == "lake":
            rows = self.output(f"{entity}/**/{entity}*.csv", columns)
        elif self.sql(connection, f"select 1 from sqlite_master where name = '{entity}'"):
            rows = sorted(self.sql(connection, f"select {columns} from {entity}"))
        else:
            rows = []
        return rows if "," in columns else [value for (value,) in rows]
