"""A throwaway MySQL server on loopback, with its default settings."""

import getpass
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pymysql

from benchmarks.environments import PYTHON
from benchmarks.workload import BenchmarkError, Command

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_PROGRAM = _CACHE / "pz-dagster/servers/bin/mysqld"
_CLIENT = """\
import sys

import pymysql

port, password, *statements = sys.argv[1:]
login = dict(host="127.0.0.1", port=int(port), user="bench", password=password)
with pymysql.connect(**login, autocommit=True) as db:
    for statement in statements:
        db.cursor().execute(statement)
"""


@dataclass(frozen=True)
class MySql:
    port: int
    password: str

    def url(self, scheme: str, database: str) -> str:
        return f"{scheme}://bench:{self.password}@127.0.0.1:{self.port}/{database}"

    def pz_connection(self, database: str) -> dict[str, object]:
        login = {"database": database, "user": "bench", "password": self.password}
        return {"connector": "mysql", "host": "127.0.0.1", "port": self.port, **login}

    def client(self, *statements: str) -> Command:
        return [PYTHON, "-c", _CLIENT, str(self.port), self.password, *statements]


@contextmanager
def mysql_server() -> Iterator[MySql]:
    """It offers no TLS, which only some of the tools would take up, and may use any file."""
    if not _PROGRAM.exists():
        raise BenchmarkError("mysqld was not found; run `make servers`")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = MySql(probe.getsockname()[1], secrets.token_hex())
    with tempfile.TemporaryDirectory(prefix="pz-bench-") as folder:
        Path(folder, "init.sql").write_text(
            f"CREATE USER bench@'127.0.0.1' IDENTIFIED BY '{server.password}';\n"
            "GRANT ALL ON *.* TO bench@'127.0.0.1';\n",
            encoding="utf-8",
        )
        command = [_PROGRAM, "--no-defaults", f"--user={getpass.getuser()}"]
        command += [f"--datadir={folder}/data", f"--log-error={folder}/log"]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        command += [f"--port={server.port}", "--bind-address=127.0.0.1", "--mysqlx=OFF"]
        command += [f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        command += ["--skip-name-resolve", "--tls-version=", "--secure-file-priv="]
        with subprocess.Popen(command) as process:
            try:
                _wait_for(server, process)
                yield server
            finally:
                process.kill()


def _wait_for(server: MySql, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        try:
            login = {"user": "bench", "password": server.password}
            pymysql.connect(host="127.0.0.1", port=server.port, **login).close()
            return
        except pymysql.OperationalError:
            time.sleep(0.2)
    raise BenchmarkError("mysqld did not start")
