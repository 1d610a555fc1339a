"""Runs a project in a process that kills itself right after its n-th change to the outside.

A change is seen where it leaves the process: in `os`, or in a driver. Nothing here knows a name in
pz_core, so moving or renaming code keeps every kill point. Each test states how many it has.
"""

import multiprocessing
import os
import re
import signal
import sqlite3
from functools import partial, wraps
from itertools import count
from pathlib import Path

import duckdb

import pz_core

CHANGING_SQL = re.compile(
    r"\s*(INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|COMMIT|DETACH)\b"
    r"|CREATE_REPLICATION_SLOT|SELECT pg_(drop_)?replication_slot",
    re.I,
)
CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = ["tests.support.preloaded"]  # The server starts in the repository.
CONTEXT.set_forkserver_preload(PRELOADED)


def run_killed(project, point):
    """False if the run made fewer changes than `point`, and so finished."""
    process = CONTEXT.Process(target=_run, args=(project.root, point))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run(root, point):
    graph = pz_core.compile_project(root)
    killer = _Killer(root, point)
    killer.watch_files()
    killer.watch_sqlite()
    killer.watch_duckdb()
    # Importing every driver would take longer than most of these runs.
    connections = (root / "connections.yml").read_text()
    for connector, watch in (
        ("postgres", killer.watch_postgres),
        ("mysql", killer.watch_mysql),
        ("adbc", killer.watch_adbc),
        ("s3", killer.watch_s3),
        ("azureblob", killer.watch_requests),
        ("gcs", killer.watch_requests),
        ("sftp", killer.watch_sftp),
        ("deltalake", killer.watch_delta),
        ("iceberg", killer.watch_iceberg),
    ):
        if re.search(rf"connector: {connector}\b", connections):
            watch()
    assert list(pz_core.run(graph))[-1].status == "success"


class _Killer:
    def __init__(self, root, point):
        self.root, self.point = root, point
        self.numbers = count(1)  # Two threads never draw the same one.

    def kill_after(self, owner, name, is_change=lambda *arguments: True):
        """Count each call of the function that `is_change` accepts and that returns."""
        function = getattr(owner, name)

        @wraps(function)
        def counting(*arguments, **keywords):
            result = function(*arguments, **keywords)
            if is_change(*arguments) and next(self.numbers) == self.point:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, counting)

    def is_kept(self, path):
        """Locks and a run's own folder mean nothing once it is dead, except for its results."""
        path = Path(path)
        if path.name == "run_results.json":
            return True
        if not path.is_relative_to(self.root) or path.suffix == ".lock":
            return False
        in_work_folder = path.is_relative_to(self.root / ".pz")
        return not in_work_folder or path.name == "state.db" or "store" in path.parts

    def watch_files(self):
        for name in ("mkdir", "rmdir", "unlink"):
            self.kill_after(os, name, lambda path, *_: self.is_kept(path))
        for name in ("replace", "rename", "link"):
            self.kill_after(os, name, lambda _, target: self.is_kept(target))

    def watch_sqlite(self):
        killer = self

        class Watched(sqlite3.Connection):
            def __init__(self, file, *arguments, **keywords):
                super().__init__(file, *arguments, **keywords)
                self.is_kept = killer.is_kept(file)

        for name in ("execute", "executemany"):
            self.kill_after(Watched, name, lambda db, text, *_: db.is_kept and _changes(text))
        sqlite3.connect = partial(sqlite3.connect, factory=Watched)

    def watch_duckdb(self):
        """Staging is a DuckDB too, so only statements about another attached file count."""
        catalogs = []

        def is_change(_db, text, *_):
            attached = re.match(r"ATTACH '(.*)' AS (\w+)", text)
            if attached and self.is_kept(attached[1]):
                catalogs.append(attached[2])
            return _changes(text) and (text == "COMMIT" or any(name in text for name in catalogs))

        self.kill_after(duckdb.DuckDBPyConnection, "execute", is_change)

    def watch_postgres(self):
        import psycopg

        self.kill_after(psycopg.Cursor, "execute", lambda _, text, *values: _changes(text))
        self.kill_after(psycopg.Transaction, "__exit__")

    def watch_mysql(self):
        import pymysql

        self.kill_after(pymysql.Connection, "query", lambda _, text, *more: _changes(text))

    def watch_adbc(self):
        import adbc_driver_manager as manager

        # Its own classes are compiled, and take no new methods.
        class Statement(manager.AdbcStatement):
            text = "INSERT"  # An ingestion has no SQL.

            def set_sql_query(self, text):
                self.text = text
                super().set_sql_query(text)

        class Connection(manager.AdbcConnection):
            pass

        self.kill_after(Statement, "execute_update", lambda statement: _changes(statement.text))
        self.kill_after(Connection, "commit")
        manager.AdbcStatement, manager.AdbcConnection = Statement, Connection

    def watch_s3(self):
        from botocore.httpsession import URLLib3Session

        self.kill_after(
            URLLib3Session, "send", lambda _, request: request.method not in ("GET", "HEAD")
        )

    def watch_requests(self):
        """The libraries of Azure and of Google both send through this one."""
        from requests.adapters import HTTPAdapter

        def is_change(_adapter, request):
            return request.method not in ("GET", "HEAD") and not request.url.endswith("/token")

        self.kill_after(HTTPAdapter, "send", is_change)

    def watch_sftp(self):
        from paramiko import SFTPClient, SFTPFile

        for name in ("mkdir", "rmdir", "remove", "rename", "posix_rename"):
            self.kill_after(SFTPClient, name)
        self.kill_after(SFTPClient, "open", lambda _, path, mode: "w" in mode)
        self.kill_after(SFTPFile, "write")

    def watch_iceberg(self):
        from requests.adapters import HTTPAdapter

        self.watch_s3()
        self.kill_after(HTTPAdapter, "send", lambda _, request: request.method == "POST")

    def watch_delta(self):
        import deltalake

        self.kill_after(deltalake, "write_deltalake")
        self.kill_after(deltalake.DeltaTable, "create_write_transaction")


def _changes(statement):
    text = statement.decode() if isinstance(statement, bytes) else str(statement)
    return CHANGING_SQL.match(text) is not None
