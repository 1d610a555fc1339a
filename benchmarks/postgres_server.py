"""A throwaway PostgreSQL server on loopback, with its default settings."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workload import BenchmarkError, Command


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"postgresql://bench:{self.password}@127.0.0.1:{self.port}/postgres?sslmode=disable"

    @property
    def pz_connection(self) -> dict[str, object]:
        address = {"host": "127.0.0.1", "port": self.port, "ssl_mode": "disable"}
        login = {"database": "postgres", "user": "bench", "password": self.password}
        return {"connector": "postgres", **address, **login}

    def psql(self, *statements: str) -> Command:
        options = ["-qX", "--set=ON_ERROR_STOP=1", *(f"--command={s}" for s in statements)]
        return [self.programs / "psql", *options, self.url]


StartPostgres = Callable[..., Postgres]
"""Starts a server that lasts as long as the workload. It takes the flags of `postgres_server`."""


@contextmanager
def postgres_server(*flags: str) -> Iterator[Postgres]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Postgres(_programs(), probe.getsockname()[1], secrets.token_hex())
    # Postgres refuses to run as root, and its own user may be unable to enter the work folder.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pz-bench-") as folder:

        def call(program: str, *options: str) -> None:
            command: Command = [server.programs / program, "-D", "data", *options]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(server.password, encoding="utf-8")
        login = ["-Ubench", "--pwfile=password", "-Ascram-sha-256"]
        call("initdb", *login, "-EUTF8", "--no-locale", "--no-sync")
        settings = f"-p {server.port} --listen_addresses=127.0.0.1 --unix_socket_directories="
        call("pg_ctl", "start", "--wait", "--log=log", f"--options={settings} {' '.join(flags)}")
        try:
            yield server
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def _programs() -> Path:
    # Debian keeps the server's programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    initdb = shutil.which("initdb") or next(iter(debian), None)
    if not initdb:
        raise BenchmarkError("initdb was not found; install PostgreSQL")
    return Path(initdb).resolve().parent
