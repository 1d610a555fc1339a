"""PostgreSQL and MariaDB, each in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pymysql
import pytest

from support.places import Place
from support.processes import free_port, require_program, started, wait_until
from support.proxy import proxy_to

PASSWORD = "p@ss/w'o$rd é"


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


@contextmanager
def _folder(owner):
    """Neither server runs as root, and no other user can enter pytest's folders."""
    with tempfile.TemporaryDirectory(prefix="pz-db-") as folder:
        user = owner if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        yield Path(folder), {"user": user, "cwd": folder}


def _wait_for(connect, port):
    def is_up():
        with suppress(psycopg.Error, pymysql.Error), closing(connect(port)):
            return True

    wait_until(is_up, every=0.1)


@contextmanager
def postgres_server(*settings):
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = Path(require_program("initdb", "postgresql", *folders)).parent
    port = free_port()
    with _folder("postgres") as (folder, how):
        (folder / "password").write_text(PASSWORD, encoding="utf-8")
        options = [
            "-U",
            "pz",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
        ]
        subprocess.run(
            [programs / "initdb", "-D", "data", "--no-sync", *options],
            check=True,
            capture_output=True,
            **how,
        )
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        command = [programs / "postgres", "-D", "data", "-p", port, *(f"--{s}" for s in settings)]
        with started(command, log=folder / "log", **how):
            _wait_for(_postgres, port)
            yield port


@pytest.fixture(scope="session")
def postgres_port():
    # Unusual settings, which no result may depend on.
    with postgres_server("fsync=off", "timezone=Asia/Kolkata", "datestyle=SQL,DMY") as port:
        yield port


@pytest.fixture(scope="session")
def mysql_port():
    server = require_program("mariadbd", "mariadb-server", "/usr/sbin")
    install = require_program("mariadb-install-db", "mariadb-server")
    port = free_port()
    with _folder("mysql") as (folder, how):
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        subprocess.run(
            [install, *options, "--skip-test-db"], check=True, capture_output=True, **how
        )
        quoted = PASSWORD.replace("'", "''")
        grant = (
            f"SET NAMES utf8mb4;\nGRANT ALL ON *.* TO pz@'127.0.0.1' IDENTIFIED BY '{quoted}';\n"
        )
        (folder / "init.sql").write_text(grant, encoding="utf-8")
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        options += [f"--init-file={folder}/init.sql", "--skip-name-resolve"]
        options += [
            "--default-time-zone=+05:30",
            "--sql-mode=",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        with started([server, *options], log=folder / "log", stop_with=signal.SIGTERM, **how):
            _wait_for(_mysql, port)
            yield port


@contextmanager
def new_database(connector, port):
    name = f"d{uuid.uuid4().hex}"
    with closing(CONNECT[connector](port)) as db:
        db.cursor().execute(f"CREATE DATABASE {name}")
    with proxy_to(port) as proxy:
        connection = {"connector": connector, "host": "127.0.0.1", "port": proxy.port}
        connection |= {"database": name, "user": "pz", "password": PASSWORD}
        yield Database(connection, proxy=proxy, secret=PASSWORD, port=port)


@pytest.fixture
def postgres_place(postgres_port):
    with new_database("postgres", postgres_port) as database:
        yield database


@pytest.fixture
def mysql_place(mysql_port):
    with new_database("mysql", mysql_port) as database:
        yield database
