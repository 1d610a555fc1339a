"""What the database servers share: a test's own database, and a folder to run in."""

import os
import pwd
import shutil
import tempfile
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pymysql

from support.places import Place
from support.processes import wait_until
from support.proxy import proxy_to

PASSWORD = "p@ss/w'o$rd é"
"""Of the user `pz`, who may do anything on every server."""


@dataclass
class Database(Place):
    port: int = 0
    """The server's own, where `connection` has the proxy's."""

    def sql(self, *statements):
        with closing(self.open()) as db, db.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def open(self):
        return CONNECT[self.connection["connector"]](self.port, self.connection["database"])


def _postgres(port, database="postgres"):
    return psycopg.connect(
        host="127.0.0.1", port=port, user="pz", password=PASSWORD, dbname=database, autocommit=True
    )


def _mysql(port, database=None):
    return pymysql.connect(
        host="127.0.0.1",
        port=port,
        user="pz",
        password=PASSWORD.encode(),
        database=database,
        autocommit=True,
        ssl_disabled=True,
    )


CONNECT = {"postgres": _postgres, "mysql": _mysql}
KILL_POINTS = {"postgres": 25, "mysql": 27}


@contextmanager
def server_folder(owner):
    """Yields a folder, and the `subprocess` options that run a program in it.

    Most servers refuse to run as root, and no other user can enter pytest's own folders.
    """
    user = owner if os.geteuid() == 0 else None
    if user and user not in [account.pw_name for account in pwd.getpwall()]:
        user = "nobody"  # The server did not come from a package that adds its account.
    with tempfile.TemporaryDirectory(prefix="pz-db-") as folder:
        if user:
            shutil.chown(folder, user)
        yield Path(folder), {"user": user, "cwd": folder}


def wait_for_database(connector, port, process):
    def is_up():
        assert process.poll() is None, "the server stopped"
        with suppress(psycopg.Error, pymysql.Error), closing(CONNECT[connector](port)):
            return True
        return False

    wait_until(is_up, every=0.1)


@contextmanager
def new_database(connector, port, *, through=None):
    """An empty database. `through` is the port of a pooler that stands before the server."""
    name = f"d{uuid.uuid4().hex}"
    with closing(CONNECT[connector](port)) as db:
        db.cursor().execute(f"CREATE DATABASE {name}")
    with proxy_to(through or port) as proxy:
        connection = {"connector": connector, "host": "127.0.0.1", "port": proxy.port}
        connection |= {"database": name, "user": "pz", "password": PASSWORD}
        kill_points = KILL_POINTS[connector]
        yield Database(connection, proxy=proxy, secret=PASSWORD, kill_points=kill_points, port=port)
