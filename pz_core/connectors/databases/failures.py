"""The errors into which transports turn those of their drivers."""

from pz_core.connectors.databases.options import EmbeddedOptions, ServerOptions
from pz_core.errors import Code, ConnectorError

# Of a server.


def unreachable(options: ServerOptions, reason: str) -> ConnectorError:
    message = f"no connection to {options.host}:{options.port}: {reason}"
    hint = "check `host`, `port` and `ssl_mode`, and that the server is up"
    return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)


def silent(options: ServerOptions) -> ConnectorError:
    seconds = options.longest_silence.total_seconds()
    message = f"{options.host} did not answer for {seconds:g} seconds"
    hint = "look for a session that holds a lock, or raise the connection's `timeout`"
    return ConnectorError(Code.UNREACHABLE, message, hint)


def denied(reason: str) -> ConnectorError:
    hint = "check `user` and `password`, and what that user is granted"
    return ConnectorError(Code.ACCESS_DENIED, reason, hint)


def no_database(options: ServerOptions) -> ConnectorError:
    message = f"{options.host} has no database '{options.database}'"
    return ConnectorError(Code.BAD_OPTION, message, "check `database`")


def refusal(reason: str, *, transient: bool = False) -> ConnectorError:
    hint = "check the query, or the rows against the table's types and constraints"
    return ConnectorError(Code.REFUSED, reason, hint, transient=transient)


def misfit(reason: str) -> ConnectorError:
    """For a value that the server itself found not to fit its column's type."""
    return ConnectorError(Code.INEXACT, reason, "round or cast it in SQL, or widen the column")


# Of a database file.


def still_locked(options: EmbeddedOptions) -> ConnectorError:
    message = f"{options.path} is still locked after {options.timeout.total_seconds():g} seconds"
    hint = "close the program that has it open, or raise the connection's `timeout`"
    return ConnectorError(Code.UNREACHABLE, message, hint)


def storage_failure(options: EmbeddedOptions, reason: str) -> ConnectorError:
    hint = "check the disk's free space and permissions"
    return ConnectorError(Code.STORAGE, f"cannot use {options.path}: {reason}", hint)


def file_refusal(options: EmbeddedOptions, reason: str) -> ConnectorError:
    hint = "check the rows against the table's constraints, and the file's kind and permissions"
    return ConnectorError(Code.REFUSED, f"{options.path}: {reason}", hint)
