"""MySQL and MariaDB, which one connector serves."""

import getpass
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.processes import free_port, require_conda_program, require_program, started
from support.servers.databases import PASSWORD, new_database, server_folder, wait_for_database

CREATE_USER = """SET NAMES utf8mb4;
CREATE USER pz@'127.0.0.1' IDENTIFIED BY '{password}';
GRANT ALL ON *.* TO pz@'127.0.0.1' WITH GRANT OPTION;
"""
# Unusual settings, which no result may depend on.
UNUSUAL = ["--default-time-zone=+05:30", "--sql-mode=", "--innodb-flush-log-at-trx-commit=0"]


@contextmanager
def mysql_server(*options):
    program = require_conda_program("mysqld")
    with server_folder(None) as (folder, how):
        # As this user, even if it is root, since the program is in this user's home.
        command = [program, "--no-defaults", f"--user={getpass.getuser()}"]
        command += [f"--datadir={folder}/data", "--innodb-redo-log-capacity=32M", "--skip-log-bin"]
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True, **how)
        with _serving([*command, "--mysqlx=OFF", *options], folder, how) as port:
            yield port


@contextmanager
def mariadb_server(*options):
    program = require_program("mariadbd", "mariadb-server", "/usr/sbin")
    install = require_program("mariadb-install-db", "mariadb-server")
    with server_folder("mysql") as (folder, how):
        storage = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        subprocess.run(
            [install, *storage, "--skip-test-db"], check=True, capture_output=True, **how
        )
        with _serving([program, *storage, *options], folder, how) as port:
            yield port


@contextmanager
def _serving(command, folder, how):
    port = free_port()
    create_user = CREATE_USER.format(password=PASSWORD.replace("'", "''"))
    (folder / "init.sql").write_text(create_user, encoding="utf-8")
    command = [*command, *UNUSUAL, f"--init-file={folder}/init.sql", "--skip-name-resolve"]
    command += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
    # Its data is thrown away, so there is no need to wait for a clean shutdown.
    with started(command, log=folder / "log", stop_with=signal.SIGKILL, **how) as server:
        wait_for_database("mysql", port, server)
        yield port


@pytest.fixture(scope="session")
def mysql_port():
    # Without TLS, so that the proxy can see the statements that it is to cut.
    with mysql_server("--tls-version=") as port:
        yield port


@pytest.fixture(scope="session")
def mariadb_port():
    with mariadb_server() as port:
        yield port


@pytest.fixture
def mysql_place(mysql_port):
    with new_database("mysql", mysql_port) as database:
        yield database


@pytest.fixture
def mariadb_place(mariadb_port):
    with new_database("mysql", mariadb_port) as database:
        yield database
