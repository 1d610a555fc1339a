"""PostgreSQL, alone and behind pgbouncer."""

import signal
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from support.processes import free_port, require_program, started, wait_until
from support.servers.databases import (
    CONNECT,
    PASSWORD,
    new_database,
    server_folder,
    wait_for_database,
)

DROP_SLOTS = """
    select case when not active then pg_drop_replication_slot(slot_name) end
    from pg_replication_slots where database = current_database()"""

PGBOUNCER_SETTINGS = """
[databases]
* = host=127.0.0.1 port={postgres_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
auth_user = pz
pool_mode = {mode}
"""


@contextmanager
def postgres_server(*settings):
    with postgres_cluster(*settings) as (_, running), running() as port:
        yield port


@contextmanager
def postgres_cluster(*settings):
    """Yields its data folder, and a context in which its server runs, always on the same port."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = Path(require_program("initdb", "postgresql", *folders)).parent
    port = free_port()
    with server_folder("postgres") as (folder, how):
        (folder / "password").write_text(PASSWORD, encoding="utf-8")
        options = ["--username=pz", "--pwfile=password", "--auth=scram-sha-256"]
        options += ["--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [programs / "initdb", "-D", "data", *options], check=True, capture_output=True, **how
        )
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        command = [programs / "postgres", "-D", "data", "-p", port, *(f"--{s}" for s in settings)]

        @contextmanager
        def running():
            with started(command, log=folder / "log", **how) as server:
                wait_for_database("postgres", port, server)
                yield port

        yield folder / "data", running


@contextmanager
def pgbouncer(postgres_port, mode, *settings):
    """Yields the port of a pooler for every database of a server."""
    program = require_program("pgbouncer", "pgbouncer", "/usr/sbin")
    port = free_port()
    with server_folder("postgres") as (folder, how):
        usual = PGBOUNCER_SETTINGS.format(postgres_port=postgres_port, port=port, mode=mode)
        (folder / "pgbouncer.ini").write_text(usual + "\n".join(settings) + "\n")
        (folder / "users.txt").write_text(f'"pz" "{PASSWORD}"\n', encoding="utf-8")
        command = [program, "pgbouncer.ini"]
        with started(command, log=folder / "log", stop_with=signal.SIGKILL, **how) as pooler:
            wait_for_database("postgres", port, pooler)
            yield port


def left_in_the_pool(port, database, sessions):
    """The settings that other clients of a pooler meet, on each of its sessions."""
    with ExitStack() as stack:
        found = []
        for _ in range(sessions):
            client = stack.enter_context(closing(CONNECT["postgres"](port, database)))
            client.execute("begin")
            found += client.execute(
                "select name from pg_settings where source = 'session'"
            ).fetchall()
            stack.callback(client.execute, "commit")
    # pgbouncer sets these two for each client.
    return {name for (name,) in found} - {"application_name", "client_encoding"}


@pytest.fixture(scope="session")
def postgres_port():
    # Unusual settings, which no result may depend on.
    unusual = ["timezone=Asia/Kolkata", "datestyle=SQL,DMY"]
    # Autovacuum would write to the log at any moment, which adds to what a slot holds.
    with postgres_server("fsync=off", "wal_level=logical", "autovacuum=off", *unusual) as port:
        yield port


@pytest.fixture
def postgres_place(postgres_port):
    with new_database("postgres", postgres_port) as database:
        yield database
        wait_until(lambda: not database.sql(DROP_SLOTS))


@pytest.fixture
def pgbouncer_place(postgres_port):
    """Its connection goes through pgbouncer in transaction mode, and its `sql` does not."""
    with (
        pgbouncer(postgres_port, "transaction") as port,
        new_database("postgres", postgres_port, through=port) as database,
    ):
        yield database
