"""A connection's sessions. Each read or write that is under way has one to itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pz_core.connectors.files.stores.objects.failures import CUT, NO_ANSWER
from pz_core.connectors.files.stores.sftp.failures import refusal, unreachable
from pz_core.connectors.files.stores.sftp.options import SftpOptions
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from paramiko import SFTPClient

    from pz_core.connectors.files.stores.sftp.sign_in import Session, SignIn

_IDLE_SECONDS = 5
"""Nobody tells a connector that its run is over, and a firewall may forget a quiet connection."""


class Sessions:
    def __init__(self, options: SftpOptions, project_dir: Path) -> None:
        self._options = options
        self._project_dir = project_dir
        self._idle: dict[Session, threading.Timer] = {}
        self._idle_lock = threading.Lock()
        self._sign_in: SignIn | None = None
        self._sign_in_lock = threading.Lock()
        self._refused: ConnectorError | None = None

    @contextmanager
    def using(self, address: str) -> Iterator["SFTPClient"]:
        """Turns the errors within the block into `ConnectorError`, about `address`."""
        from pz_core.connectors.files.stores.sftp.sign_in import BROKEN

        session = self._take_idle() or self._open()
        try:
            try:
                yield session.sftp
            except TimeoutError:
                session.close()
                raise unreachable(self._options, NO_ANSWER) from None
            except BROKEN as error:
                if isinstance(error, OSError) and session.is_open:
                    raise refusal(error, address) from None
                session.close()
                raise unreachable(self._options, CUT) from None
            except UnicodeDecodeError:
                message = f"{address} holds a name that is not UTF-8"
                raise ConnectorError(Code.REFUSED, message, "rename or remove that file") from None
        finally:
            self._put_back(session)

    def _open(self) -> "Session":
        """A wrong password is tried once a run, since servers lock an account after a few tries."""
        from pz_core.connectors.files.stores.sftp.sign_in import SignIn

        with self._sign_in_lock:
            if self._refused:
                [problem] = self._refused.problems
                raise ConnectorError(problem.code, problem.message, problem.hint)
            try:
                self._sign_in = self._sign_in or SignIn(self._options, self._project_dir)
                return self._sign_in.new_session()
            except ConnectorError as error:
                if not error.transient:
                    self._refused = error
                raise

    def _take_idle(self) -> "Session | None":
        with self._idle_lock:
            while self._idle:
                session, timer = self._idle.popitem()
                timer.cancel()
                if session.is_open:
                    return session
                session.close()
        return None

    def _put_back(self, session: "Session") -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._close_if_idle, [session])
        timer.daemon = True
        with self._idle_lock:
            self._idle[session] = timer
        timer.start()

    def _close_if_idle(self, session: "Session") -> None:
        with self._idle_lock:
            if self._idle.pop(session, None):
                session.close()
