"""What it means when a server, or the way to it, fails."""

import socket

from pz_core.connectors.files.stores.objects import failures
from pz_core.connectors.files.stores.sftp.options import SftpOptions
from pz_core.errors import Code, ConnectorError


def unreachable(options: SftpOptions, reason: str) -> ConnectorError:
    return failures.cannot_reach(options.server, reason, "check `host`, `port` and the network")


def not_connected(options: SftpOptions, error: Exception) -> ConnectorError:
    if isinstance(error, socket.gaierror):
        return unreachable(options, "there is no such host")
    if isinstance(error, TimeoutError):
        return unreachable(options, failures.NO_ANSWER)
    if isinstance(error, ConnectionRefusedError):
        return unreachable(options, "nothing listens there")
    return unreachable(options, getattr(error, "strerror", None) or str(error))


def not_signed_in(options: SftpOptions, reason: str, hint: str) -> ConnectorError:
    message = f"cannot sign in to {options.server} as {options.username}: {reason}"
    return ConnectorError(Code.ACCESS_DENIED, message, hint)


def refusal(error: OSError, address: str) -> ConnectorError:
    """For an answer of the server's. The protocol has one word, Failure, for nearly all causes."""
    if isinstance(error, PermissionError):
        message = f"access to {address} is denied"
        return ConnectorError(Code.ACCESS_DENIED, message, "check its permissions on the server")
    message = f"the server refused a request about {address}: {error.strerror or error}"
    hint = "see the server's log. For a write, check its free space, and that nothing is in the way"
    return ConnectorError(Code.REFUSED, message, hint)
