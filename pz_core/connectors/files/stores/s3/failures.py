"""What an S3 server's answers mean, whichever driver brings them."""

from pz_core.connectors.files.stores.objects import failures
from pz_core.connectors.files.stores.s3.options import ServerOptions
from pz_core.errors import Code, ConnectorError

_BAD_CREDENTIALS = {
    "InvalidAccessKeyId": "does not know the access key",
    "SignatureDoesNotMatch": "does not accept the secret key",
    "ExpiredToken": "says that the session token has expired",
    "InvalidToken": "does not accept the session token",
}
_WRONG_REGION = {
    "PermanentRedirect",
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
}
TRANSIENT = {"RequestTimeout", "SlowDown", "Throttling", "IncompleteBody", "BadDigest"}


def unreachable(options: ServerOptions, reason: str) -> ConnectorError:
    hint = "check `endpoint`, `use_ssl`, `url_style` and the network"
    return failures.cannot_reach(options.server, reason, hint)


def no_credentials(options: ServerOptions, reason: str) -> ConnectorError:
    hint = f"set {' and '.join(options.key_names)}, or mend the AWS profile or role"
    return ConnectorError(Code.ACCESS_DENIED, f"found no usable AWS credentials: {reason}", hint)


def refusal(options: ServerOptions, status: int, code: str, address: str) -> ConnectorError:
    """The error for an answer. It tells only the status and the code: the rest can echo a key."""
    server = options.server
    answer = f"{status} {code}".strip()
    if code in _BAD_CREDENTIALS:
        hint = f"check {', '.join(options.key_names)} and session_token"
        return ConnectorError(Code.ACCESS_DENIED, f"{server} {_BAD_CREDENTIALS[code]}", hint)
    if failures.is_busy(status) or code in TRANSIENT:
        return failures.busy(server, answer, address)
    if status in (401, 403):
        hint = "check the key's permissions; without s3:ListBucket, a missing file looks like this"
        return failures.denied(answer, address, hint)
    if code == "NoSuchBucket":
        return failures.no_bucket(server, address)
    if status == 301 or code in _WRONG_REGION:
        message = f"{address} is not in the region {options.region}"
        return ConnectorError(Code.REFUSED, message, "set `region` to the bucket's")
    return failures.refused(server, answer, address)
