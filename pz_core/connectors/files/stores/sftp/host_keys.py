"""Decides whether a server is the one that the connection means, before anything is sent to it."""

import base64
import hmac
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from paramiko import PKey

from pz_core.connectors.files.stores.key_files import key_file_path
from pz_core.connectors.files.stores.sftp.options import USUAL_PORT, SftpOptions
from pz_core.errors import Code, ConnectorError

_USERS_FILE = "~/.ssh/known_hosts"


class _Line(NamedTuple):
    number: int
    is_revoked: bool
    kind: str
    key: str
    """In Base64."""


class HostKeys:
    """paramiko's own class stops at a line with `@`, and knows no wildcards or revoked keys."""

    def __init__(self, options: SftpOptions, project_dir: Path) -> None:
        self._options = options
        self._pinned = options.host_key_fingerprint
        self._file = options.known_hosts or _USERS_FILE
        host = options.host.lower()
        self._name = host if options.port == USUAL_PORT else f"[{host}]:{options.port}"
        self._lines = (
            [] if self._pinned else list(_lines_about(self._name, self._text(project_dir)))
        )

    @property
    def known_kinds(self) -> set[str]:
        """Such as ssh-rsa. A fingerprint does not tell its key's."""
        return {line.kind for line in self._lines if not line.is_revoked}

    def trusts(self, key: PKey) -> bool:
        if self._pinned:
            return key.fingerprint == self._pinned
        lines = [line for line in self._lines if line.key == key.get_base64()]
        return bool(lines) and not any(line.is_revoked for line in lines)

    def refusal(self, key: PKey) -> ConnectorError:
        server, file = self._options.server, self._file
        pin = f'host_key_fingerprint: "{key.fingerprint}"'
        line = f"{self._name} {key.get_name()} {key.get_base64()}"
        ask = f"ask the server's owner whether its key is {key.fingerprint}. If so, "
        revoked = [each for each in self._lines if each.is_revoked and each.key == key.get_base64()]
        if revoked:
            message = f"the host key of {server} is revoked in {file}:{revoked[0].number}"
            hint = "tell the server's owner"
        elif self._pinned:
            message = f"{server} has no host key with the fingerprint that the connection gives"
            hint = f"{ask}write:\n  {pin}"
        elif self.known_kinds:
            known = next(each for each in self._lines if not each.is_revoked)
            message = f"the host key of {server} is not the one in {file}:{known.number}"
            hint = f"{ask}put this in the place of that line:\n  {line}"
        else:
            message = f"the host key of {server} is not known"
            hint = f"{ask}add this line to {file}:\n  {line}"
            if not self._options.known_hosts:
                hint += f"\nor this one to the connection:\n  {pin}"
        return ConnectorError(Code.UNREACHABLE, f"{message}, so pz did not sign in", hint)

    def _text(self, project_dir: Path) -> str:
        path = key_file_path(project_dir, self._file)
        try:
            return path.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return ""
        except OSError as error:
            message = f"cannot read {self._file}: {error.strerror}"
            raise ConnectorError(Code.BAD_OPTION, message, "check `known_hosts`") from None


def _lines_about(name: str, text: str) -> Iterator[_Line]:
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        is_revoked = fields[:1] == ["@revoked"]
        if is_revoked:
            del fields[0]
        if len(fields) >= 3 and not fields[0].startswith(("#", "@")) and _names(fields[0], name):
            yield _Line(number, is_revoked, kind=fields[1], key=fields[2])


def _names(hosts: str, name: str) -> bool:
    """Whether a line's first field stands for the name: as a hash, or in a list of patterns."""
    if hosts.startswith("|1|"):
        with suppress(ValueError):
            salt, hashed = map(base64.b64decode, hosts.split("|")[2:])
            return hmac.digest(salt, name.encode(), "sha1") == hashed
        return False
    patterns = hosts.lower().replace("[", "[[]").split(",")
    matching = [each for each in patterns if fnmatchcase(name, each.removeprefix("!"))]
    return bool(matching) and not any(each.startswith("!") for each in matching)
