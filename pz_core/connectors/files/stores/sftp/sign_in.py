"""Opens one SFTP session: connects, checks the host's key, and only then signs in."""

import logging
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType
from paramiko.ssh_exception import IncompatiblePeer

from pz_core.connectors.files.stores.key_files import key_file_path
from pz_core.connectors.files.stores.objects.client import SILENCE_SECONDS
from pz_core.connectors.files.stores.objects.failures import CUT, NO_ANSWER
from pz_core.connectors.files.stores.sftp.failures import not_connected, not_signed_in, unreachable
from pz_core.connectors.files.stores.sftp.host_keys import HostKeys
from pz_core.connectors.files.stores.sftp.options import SftpOptions
from pz_core.errors import Code, ConnectorError

BROKEN = (paramiko.SSHException, paramiko.SFTPError, EOFError, OSError)
"""All that paramiko raises when a connection fails."""

# paramiko logs a traceback for each error that it also raises. With no handler, that is printed.
logging.getLogger(__name__).addHandler(logging.NullHandler())


class Session:
    def __init__(self, transport: paramiko.Transport, channel: paramiko.Channel) -> None:
        self._transport = transport
        self._channel = channel
        self.sftp = paramiko.SFTPClient(_QuietChannel(channel))  # type: ignore[arg-type]

    @property
    def is_open(self) -> bool:
        channel = self._channel
        return self._transport.is_active() and not (channel.closed or channel.eof_received)

    def close(self) -> None:
        self._transport.close()


class SignIn:
    def __init__(self, options: SftpOptions, project_dir: Path) -> None:
        self._options = options
        self._project_dir = project_dir
        self._host_keys = HostKeys(options, project_dir)
        self._likely_kinds = self._host_keys.known_kinds

    def new_session(self) -> Session:
        """A server shows one of its keys at a time, and a fingerprint may be that of another."""
        untrusted: list[paramiko.PKey] = []
        while not untrusted or self._options.host_key_fingerprint:
            with self._connected() as transport:
                if not self._shake_hands(transport, {key.get_name() for key in untrusted}):
                    break
                key = transport.get_remote_server_key()
                if self._host_keys.trusts(key):
                    self._likely_kinds = {key.get_name()}
                    self._authenticate(transport)
                    return self._start_sftp(transport)
                untrusted.append(key)
                transport.close()
        if untrusted:
            raise self._host_keys.refusal(untrusted[0])
        message = f"{self._options.server} offers no algorithms that are still thought safe"
        raise ConnectorError(Code.REFUSED, message, "ask its owner to update it")

    @contextmanager
    def _connected(self) -> Iterator[paramiko.Transport]:
        """The block has a time limit, which some of paramiko's waits lack."""
        options, seconds = self._options, self._options.connect_timeout_seconds
        try:
            wire = socket.create_connection((options.host, options.port), seconds)
        except (OSError, UnicodeError) as error:
            raise not_connected(options, error) from None
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = paramiko.Transport(wire)
        transport.set_log_channel(__name__)
        transport.banner_timeout = transport.handshake_timeout = seconds + 1
        transport.auth_timeout = seconds + 1
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

        alarm = threading.Timer(seconds, give_up)
        alarm.start()
        with ExitStack() as unless_kept:
            unless_kept.callback(wire.close)
            unless_kept.callback(transport.close)
            try:
                yield transport
            except BROKEN:
                reason = CUT if transport.remote_version else "no SSH server answers there"
                raise unreachable(options, NO_ANSWER if is_late.is_set() else reason) from None
            finally:
                alarm.cancel()
            unless_kept.pop_all()

    def _shake_hands(self, transport: paramiko.Transport, seen: Collection[str]) -> bool:
        """False if the server has no kind of key but those `seen`, or no algorithm of ours."""
        security = transport.get_security_options()
        unseen = [each for each in security.key_types if _kind_of(each) not in seen]
        security.key_types = sorted(
            unseen, key=lambda each: _kind_of(each) not in self._likely_kinds
        )
        try:
            transport.start_client()
        except IncompatiblePeer:
            return False
        return True

    def _authenticate(self, transport: paramiko.Transport) -> None:
        options = self._options
        what = "password" if options.password else "key"
        try:
            if options.password:
                more = transport.auth_password(
                    options.username, options.password.get_secret_value()
                )
            else:
                more = transport.auth_publickey(options.username, self._private_key)
        except paramiko.BadAuthenticationType as error:
            hint = f"it takes {', '.join(error.allowed_types)}"
            raise not_signed_in(options, f"it takes no {what}", hint) from None
        except paramiko.AuthenticationException:
            if not transport.is_active():
                raise
            reason = f"it does not accept the {what}"
            raise not_signed_in(options, reason, f"check `username` and the {what}") from None
        if more:
            hint = "pz gives a password or a key, and not both; ask for an account that needs one"
            raise not_signed_in(options, f"it asks for more than the {what}", hint)

    @cached_property
    def _private_key(self) -> paramiko.PKey:
        options = self._options
        assert options.private_key_path is not None
        path = key_file_path(self._project_dir, options.private_key_path)
        secret = options.private_key_passphrase
        passphrase: Any = secret.get_secret_value().encode() if secret else None  # Not its `str`.
        try:
            return paramiko.PKey.from_path(path, passphrase)
        except OSError as error:
            # Not by its name, which may be the key itself.
            reason = f"cannot read `private_key_path`: {error.strerror}"
            raise not_signed_in(options, reason, "give a path, relative to the project") from None
        except (
            ValueError,
            TypeError,
            UnsupportedAlgorithm,
            paramiko.SSHException,
            UnknownKeyType,
        ):
            hint = (
                "check private_key_passphrase, and that the file is a private RSA, ECDSA or "
                "Ed25519 key as ssh-keygen writes it"
            )
            raise not_signed_in(options, "cannot open the private key", hint) from None

    def _start_sftp(self, transport: paramiko.Transport) -> Session:
        try:
            channel = transport.open_session()
            channel.settimeout(SILENCE_SECONDS)
            channel.invoke_subsystem("sftp")
            return Session(transport, channel)
        except (paramiko.SSHException, paramiko.SFTPError):
            if not transport.is_active():
                raise
            message = f"{self._options.server} offers no SFTP to {self._options.username}"
            raise ConnectorError(Code.REFUSED, message, "ask its owner to allow it") from None


def _kind_of(algorithm: str) -> str:
    """The kind of key that signs by it."""
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm


class _QuietChannel:
    """Leaves it to the next read to report a cut.

    paramiko asks for a file's chunks from a thread of its own, which would die with a traceback.
    """

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def send(self, data: bytes) -> int:
        try:
            return self._channel.send(data) or len(data)
        except TimeoutError:
            raise
        except BROKEN:
            return len(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)
