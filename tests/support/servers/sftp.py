"""OpenSSH on loopback, with a folder on it for each test; and a second server for passwords."""

import asyncio
import getpass
import os
import shutil
import subprocess
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from pz_core.connectors.files.stores.sftp import store
from support.places import Place
from support.processes import free_port, require_program, started, wait_until
from support.proxy import Proxy, proxy_to
from support.servers.databases import server_folder

PASSWORD = "s3cr@t/'pa$s"
SETTINGS = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_ed25519
HostKey {folder}/host_rsa
AuthorizedKeysFile {folder}/authorized_keys
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
"""
HOST_KEYS = {"ed25519": 256, "rsa": 2048}
KEYS = {"usual": "", "no_posix_rename": "-P posix-rename", "read_only": "-R"}
"""Each key that may sign in, and how the server then behaves."""


def new_key(file, *options):
    """Returns its line, as in a .pub file."""
    keygen = require_program("ssh-keygen", "openssh-server")
    command = [keygen, "-q", "-C", "", "-f", file, *(options or ("-t", "ed25519", "-N", ""))]
    subprocess.run(command, check=True)
    return Path(f"{file}.pub").read_text().strip()


@dataclass
class OpenSsh:
    folder: Path
    port: int
    user: str

    def host_key(self, kind="ed25519"):
        return (self.folder / f"host_{kind}.pub").read_text().strip()

    @cached_property
    def fingerprints(self):
        """By the kind of key, as OpenSSH itself prints them."""
        printed = {
            kind: subprocess.check_output(["ssh-keygen", "-lf", self.folder / f"host_{kind}.pub"])
            for kind in HOST_KEYS
        }
        return {kind: line.split()[1].decode() for kind, line in printed.items()}

    def log(self):
        return (self.folder / "log").read_text()


@pytest.fixture(scope="session")
def openssh():
    program = require_program("sshd", "openssh-server", "/usr/sbin")
    with server_folder("sshd") as (folder, how):
        server = OpenSsh(folder, free_port(), how["user"] or getpass.getuser())
        for kind, bits in HOST_KEYS.items():
            new_key(folder / f"host_{kind}", "-t", kind, "-b", str(bits), "-N", "")
            shutil.chown(folder / f"host_{kind}", server.user)
        sftp = f"internal-sftp -d {folder}"
        lines = [
            f'command="{sftp} {flags}" {new_key(folder / name)}\n' for name, flags in KEYS.items()
        ]
        locked = new_key(folder / "locked", "-t", "ecdsa", "-a", "1", "-N", PASSWORD)
        (folder / "authorized_keys").write_text("".join(lines) + f'command="{sftp}" {locked}')
        (folder / "settings").write_text(SETTINGS.format(folder=folder, port=server.port))
        command = [program, "-D", "-e", "-f", folder / "settings"]
        with started(command, log=folder / "log", **how) as process:
            wait_until(lambda: "listening" in server.log() or process.poll() is not None)
            assert process.poll() is None
            yield server


@dataclass
class SftpFolder:
    server: OpenSsh
    path: Path
    proxy: Proxy

    def put(self, key, content):
        file = self.path / key
        for folder in reversed(file.parents):
            if not folder.exists():
                folder.mkdir()
                shutil.chown(folder, self.server.user)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        shutil.chown(file, self.server.user)
        return file

    def keys(self):
        found = (Path(folder, name) for folder, _, names in os.walk(self.path) for name in names)
        return sorted(file.relative_to(self.path).as_posix() for file in found)

    def connection(self, key="usual"):
        return {
            "connector": "sftp",
            "host": "127.0.0.1",
            "port": self.proxy.port,
            "username": self.server.user,
            "private_key_path": str(self.server.folder / key),
            "host_key_fingerprint": self.server.fingerprints["ed25519"],
            "root": self.path.name,
        }


@pytest.fixture
def sftp_folder(openssh):
    with proxy_to(openssh.port) as proxy:
        yield SftpFolder(openssh, openssh.folder / uuid.uuid4().hex, proxy)


@pytest.fixture
def sftp_place(sftp_folder, monkeypatch):
    """Its reads do not wait for a new file to be quiet, which has tests of its own."""
    monkeypatch.setattr(store, "QUIET_SECONDS", 0)
    return Place(
        sftp_folder.connection(),
        watched={"path": "t/*.parquet"},
        proxy=sftp_folder.proxy,
        secret=(sftp_folder.server.folder / "usual").read_text().splitlines()[4],
        kill_points=26,
    )


@contextmanager
def password_server(folder, files=None):
    """Yields a connection to it. `files` is a subclass of `asyncssh.SFTPServer`.

    OpenSSH takes passwords only from the system's accounts.
    """
    import asyncssh

    class Door(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            tried.append(password)
            return (username, password) == ("ann", PASSWORD)

    def listen():
        return asyncssh.listen(
            "127.0.0.1",
            port=0,
            server_factory=Door,
            server_host_keys=[key],
            sftp_factory=lambda channel: (files or asyncssh.SFTPServer)(channel, chroot=folder),
            config=None,
            gss_host=None,
        )

    async def serve():
        async with listen() as server:
            ready.append((server.get_port(), asyncio.get_running_loop(), asyncio.Event()))
            await ready[0][2].wait()

    tried, ready = [], []
    key = asyncssh.generate_private_key("ssh-ed25519")
    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    [(port, loop, stopping)] = wait_until(lambda: ready, every=0.005)
    connection = {"connector": "sftp", "host": "127.0.0.1", "port": port, "username": "ann"}
    connection |= {"password": PASSWORD, "host_key_fingerprint": key.get_fingerprint()}
    try:
        yield connection, tried
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join(5)
