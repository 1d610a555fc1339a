"""A pytest plugin that empties a run's DuckDB when it is closed, and gives it to the next run.

Building and freeing DuckDB's catalog of functions is a third of a small run. `make test-fast` saves
that time. `make test` does not, so there each run has a new database, as it has for a user.
"""

import re

import duckdb

from pz_core.sql import identifier, literal

Connection = duckdb.DuckDBPyConnection
real_connect, real_execute, real_close = duckdb.connect, Connection.execute, Connection.close

idle = []
lent = {}
"""The database behind each connection that a run holds."""
changed_settings = set()
"""Those that any run has set. Asking DuckDB for them would take longer than the rest of this."""


def pytest_configure():
    duckdb.connect, Connection.execute, Connection.close = connect, execute, close


def connect(*arguments, **keywords):
    config = keywords.get("config", {})
    if "file_search_path" not in config:  # Only a run's database has one.
        return real_connect(*arguments, **keywords)
    try:
        database = idle.pop()
    except IndexError:
        database = real_connect()
    connection = database.cursor()
    for name, value in config.items():
        connection.execute(f"SET GLOBAL {name} = {literal(value)}")
    lent[connection] = database
    return connection


def execute(connection, query, *arguments, **keywords):
    changed_settings.update(re.findall(r"^SET GLOBAL (\w+)", str(query)))
    return real_execute(connection, query, *arguments, **keywords)


def close(connection):
    real_close(connection)
    if database := lent.pop(connection, None):
        try:
            empty(database)
        except duckdb.Error:  # As on a full disk, which closing passes over.
            real_close(database)
        else:
            idle.append(database)


def empty(database):
    """Detaching a file writes and unlocks it, as closing the database does."""
    with database.cursor() as db:
        attached = db.execute("SELECT database_name FROM duckdb_databases() WHERE NOT internal")
        statements = [
            "ATTACH ':memory:' AS emptying; USE emptying",
            *(f"DETACH {identifier(name)}" for (name,) in attached.fetchall()),
            "ATTACH ':memory:' AS memory; USE memory; DETACH emptying",
            *(f"RESET GLOBAL {name}" for name in changed_settings.copy()),
        ]
        db.execute(";".join(statements))
