"""The errors that every cloud has. None repeats a server's words, which can echo a key."""

import re
from collections.abc import Iterator

from pz_core.errors import Code, ConnectorError

NO_ANSWER = "it did not answer in time"
NOBODY_THERE = "no such host, or nothing listens there"
CUT = "the connection was cut"


def cannot_reach(server: str, reason: str, hint: str) -> ConnectorError:
    message = f"cannot reach {server}: {reason}"
    return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)


def is_busy(status: int) -> bool:
    return (status >= 500 and status != 501) or status in (408, 429)


def busy(server: str, answer: str, address: str) -> ConnectorError:
    message = f"{server} is busy or failing: it answered {answer} for {address}"
    return ConnectorError(Code.UNREACHABLE, message, "try again later", transient=True)


def denied(answer: str, address: str, hint: str) -> ConnectorError:
    return ConnectorError(Code.ACCESS_DENIED, f"access to {address} is denied ({answer})", hint)


def no_bucket(server: str, address: str, noun: str = "bucket") -> ConnectorError:
    name = address.split("/")[2]  # As in s3://bucket/key.
    message = f"{server} has no {noun} '{name}'"
    return ConnectorError(Code.NOT_FOUND, message, f"check its name, or create the {noun}")


def refused(server: str, answer: str, address: str, noun: str = "bucket") -> ConnectorError:
    message = f"{server} answered {answer} for {address}"
    return ConnectorError(Code.REFUSED, message, f"check `endpoint`, and the {noun}'s settings")


def tls_fault(error: BaseException) -> str:
    reason = re.search(r"certificate verify failed[^(]*", str(error))
    return reason[0].strip() if reason else "TLS failed"


def network_fault(error: BaseException) -> str | None:
    """Why a request through `requests` got no whole answer. None if that is not its cause."""
    import requests
    import urllib3

    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, requests.exceptions.SSLError):
            return tls_fault(cause)
    for kinds, reason in (
        (urllib3.exceptions.NewConnectionError, NOBODY_THERE),
        (TimeoutError | requests.Timeout, NO_ANSWER),
        (requests.RequestException | urllib3.exceptions.HTTPError, CUT),
    ):
        if any(isinstance(cause, kinds) for cause in causes):
            return reason
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = getattr(error, "inner_exception", None)  # As Azure's library names it.
        error = wrapped or error.__cause__ or error.__context__
