"""Connects with PyMySQL, and words its errors. It and result_rows.py use private names."""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pymysql

from pz_core.connectors.databases import failures, tls
from pz_core.connectors.databases.mysql.options import MySqlOptions
from pz_core.errors import Code, ConnectorError

NO_SUCH_TABLE = 1146
NO_SUCH_DATABASE = 1049
_BUFFER_BYTES = 2**17
_KILL_WITHIN_SECONDS = 2
_DENIED = {1044, 1045, 1130, 1142, 1143, 1227, 1698}
_GONE = {0, 1040, 1053, 1927, 2003, 2006, 2013, 2026, 4031}
_WORTH_REPEATING = {1205, 1213}  # A lock time-out, or a deadlock.


class ResultColumn(NamedTuple):
    """What the server says of a column of a result."""

    name: str
    type_code: int
    flags: int
    length: int
    scale: int
    charset: int


def open_socket(options: MySqlOptions, seconds: float) -> socket.socket:
    """A socket to give to the driver. The watchdog could not reach one that the driver opened."""
    try:
        line = socket.create_connection((options.host, options.port), seconds)
    except OSError as error:
        raise failures.unreachable(options, error.strerror or str(error)) from None
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return line


def sign_in(
    line: socket.socket, options: MySqlOptions, project_dir: Path, seconds: float | None = None
) -> Any:
    """`seconds` limits each wait for the server, on a connection that no watchdog guards."""
    db: Any = pymysql.connect(
        host=options.host,
        database=options.database,
        user=options.user,
        # As bytes, since the driver would encode text as Latin-1.
        password=options.password.get_secret_value().encode() if options.password else b"",
        charset="utf8mb4",
        ssl=_tls_context(options, project_dir),
        ssl_disabled=options.ssl_mode == "disabled",
        read_timeout=seconds,
        write_timeout=seconds,
        defer_connect=True,
    )
    db.connect(line)
    # Nothing is under way now. The larger the buffer, the more rows result_rows.py takes at once.
    db._rfile.close()
    db._rfile = db._sock.makefile("rb", _BUFFER_BYTES)
    return db


def kill(connection_id: int, options: MySqlOptions, project_dir: Path) -> None:
    """End another connection, and the statement that it is running. A silent server is left."""
    with (
        open_socket(options, _KILL_WITHIN_SECONDS) as line,
        closing(sign_in(line, options, project_dir, _KILL_WITHIN_SECONDS)) as db,
    ):
        db.cursor().execute(f"KILL {connection_id}")


def _tls_context(options: MySqlOptions, project_dir: Path) -> ssl.SSLContext | None:
    if options.ssl_mode in ("disabled", "preferred"):
        return None
    if options.ssl_mode == "required":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    authority = tls.authority_file(options, project_dir, must_exist=True)
    try:
        context = ssl.create_default_context(cafile=authority)
    except ssl.SSLError:
        raise tls.unusable_authority(authority, "it holds no PEM certificate") from None
    # Python 3.13 demands extensions that the certificates which MySQL generates do not have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = options.ssl_mode == "verify_identity"
    return context


def result_columns(cursor: Any) -> list[ResultColumn]:
    # The cursor's public description lacks signs and character sets.
    return [
        ResultColumn(f.name, f.type_code, f.flags, f.length, f.scale, f.charsetnr)
        for f in cursor._result.fields
    ]


def abandon_result(db: Any) -> None:
    """Make the driver forget a result that is half read.

    It would try to read the rest from the closed socket, and print a traceback. Its only public
    way to end a result is to read all of it.
    """
    if db._result is not None:
        db._result.unbuffered_active = False


def number_of(error: pymysql.Error) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


@contextmanager
def ignoring(*numbers: int) -> Iterator[None]:
    """As `contextlib.suppress`, for the server's errors with these numbers."""
    try:
        yield
    except pymysql.Error as error:
        if number_of(error) not in numbers:
            raise


def explain(error: pymysql.Error, options: MySqlOptions) -> ConnectorError:
    number = number_of(error)
    text = str(error.args[-1]) if error.args else ""
    reason = text or "it broke"
    if number in _GONE:
        if fault := re.search(r"certificate verify failed: ([^(]*)", reason):
            return tls.untrusted(options, fault[1].rstrip(". "))
        return failures.unreachable(options, reason)
    if number in _DENIED:
        return failures.denied(reason)
    if number == NO_SUCH_DATABASE:
        return failures.no_database(options)
    if number == NO_SUCH_TABLE:
        return ConnectorError(Code.NOT_FOUND, reason, "check the table's name and case")
    return failures.refusal(reason, transient=number in _WORTH_REPEATING)
