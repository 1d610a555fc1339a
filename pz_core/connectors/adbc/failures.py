"""Words a driver's errors. Few drivers give a telling status, so their texts count too."""

import re
from collections.abc import Mapping
from datetime import timedelta

import adbc_driver_manager as manager

from pz_core.connectors.adbc.credentials import mask
from pz_core.connectors.databases import failures
from pz_core.errors import Code, ConnectorError

_DENIED = re.compile(
    "authentication failed|no password|pg_hba|permission denied|access denied|insufficient privil"
    r"|incorrect username or password|jwt token is invalid|invalid_grant|role \S+ does not exist",
    re.I,
)
_BROKEN = re.compile(
    "connection (refused|reset|not open)|closed the connection|terminating connection|broken pipe"
    "|no connection to the server|could not (send|receive) data|no such host|unexpected eof"
    r"|ssl syscall|code = unavailable|\(unavailable;|database is locked|could not set lock",
    re.I,
)
_MISSING = re.compile(
    r"no such table|not found: (table|dataset)"
    r"|\b(relation|table|object|schema|database|catalog)\b.* (does not exist|not found)",
    re.I,
)
_BAD_SETTING = re.compile(
    r"connection info string|in URI|invalid (percent|connection option|URI|\w+ value|port number)"
    "|options were not recognized|not a valid DuckDB|Is a directory|failed to open"
)
# By SQLSTATE: a broken connection, too many of them, or a server that is starting or stopping.
_GONE = ("08", "53300", "57P")
# A serialization failure, a deadlock or a lock time-out.
_WORTH_REPEATING = ("40001", "40P01", "55P03")
# What follows may quote a whole row, or the statement.
_DETAILS = re.compile(
    r"\n\s*(DETAIL:|LINE \d|Query was:|query:|Also searched)|\. (SQLSTATE|Vendor code): "
)
_PREFIXES = re.compile(r"^([A-Z_]+: )?(\[[\w ]+\] )*(.*?(ERROR|FATAL):  )?")


class DriverError(Exception):
    """Whatever the driver has raised, in one form. Its text may hold secrets."""

    def __init__(self, error: Exception) -> None:
        text = _DETAILS.split(str(error))[0]
        super().__init__(" ".join(_PREFIXES.sub("", text).split()))
        self.status = ""
        """The name of an `AdbcStatusCode`. An error in the midst of a result has none."""
        self.sqlstate = ""
        self.is_from_manager = "[Driver Manager]" in text
        """The driver itself was not reached, as when it cannot be loaded."""
        if isinstance(error, manager.Error):
            self.status = manager.AdbcStatusCode(error.status_code).name
            self.sqlstate = error.sqlstate or ""

    @property
    def is_unsupported(self) -> bool:
        return self.status == "NOT_IMPLEMENTED"

    @property
    def is_denied(self) -> bool:
        return (
            self.status in ("UNAUTHENTICATED", "UNAUTHORIZED")
            or self.sqlstate.startswith(("28", "42501"))
            or _DENIED.search(str(self)) is not None
        )

    @property
    def is_broken(self) -> bool:
        return (
            self.status == "TIMEOUT"
            or self.sqlstate.startswith(_GONE)
            or _BROKEN.search(str(self)) is not None
        )

    @property
    def is_missing(self) -> bool:
        """Whether a table, or what would hold it, is not there."""
        if self.is_denied or self.is_broken:
            return False
        return self.sqlstate in ("42P01", "42S02") or _MISSING.search(str(self)) is not None


def explain(
    error: DriverError, settings: Mapping[str, str], *, is_connecting: bool
) -> ConnectorError:
    reason = mask(str(error), settings, is_connecting=is_connecting)
    if error.is_denied:
        hint = "check the credentials in `uri` and `options`, and what that user is granted"
        return ConnectorError(Code.ACCESS_DENIED, reason, hint)
    if is_connecting and not error.is_broken and _is_bad_setting(error):
        hint = "check `uri` and `options` against the driver's manual. Write @ in a password as %40"
        return ConnectorError(Code.BAD_OPTION, f"the driver does not connect: {reason}", hint)
    if is_connecting or error.is_broken or _is_silent_failure(error):
        hint = "check the address in `uri` and `options`, and that the database is up"
        message = f"no connection to the database: {reason}"
        return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)
    if error.is_missing:
        return ConnectorError(Code.NOT_FOUND, reason, "check the table's name, schema and case")
    if error.sqlstate.startswith("22") or reason.startswith("Conversion Error"):
        return failures.misfit(reason)
    return failures.refusal(reason, transient=error.sqlstate in _WORTH_REPEATING)


def _is_bad_setting(error: DriverError) -> bool:
    is_refused = error.status in ("INVALID_ARGUMENT", "INVALID_STATE", "NOT_IMPLEMENTED")
    return is_refused or error.is_missing or _BAD_SETTING.search(str(error)) is not None


def _is_silent_failure(error: DriverError) -> bool:
    """Some drivers have nothing to say of a connection that is gone."""
    return error.status == "IO" and not error.sqlstate and str(error).endswith(":")


def silent(patience: timedelta, option: str) -> ConnectorError:
    message = f"the driver did not answer for {patience.total_seconds():g} seconds"
    hint = f"check that the database is up and holds no lock, or raise the connection's `{option}`"
    return ConnectorError(Code.UNREACHABLE, message, hint)
