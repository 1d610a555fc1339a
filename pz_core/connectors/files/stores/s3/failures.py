"""What an S3 server's answers mean, whichever driver brings them."""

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
_TRANSIENT = {"RequestTimeout", "SlowDown", "Throttling", "IncompleteBody", "BadDigest"}


def unreachable(options: ServerOptions, reason: str) -> ConnectorError:
    message = f"cannot reach {options.server}: {reason}"
    hint = "check `endpoint`, `use_ssl`, `url_style` and the network"
    return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)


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
    if (status >= 500 and status != 501) or status in (408, 429) or code in _TRANSIENT:
        message = f"{server} is busy or failing: it answered {answer} for {address}"
        return ConnectorError(Code.UNREACHABLE, message, "try again later", transient=True)
    if status in (401, 403):
        hint = "check the key's permissions; without s3:ListBucket, a missing file looks like this"
        return ConnectorError(Code.ACCESS_DENIED, f"access to {address} is denied ({answer})", hint)
    if code == "NoSuchBucket":
        bucket = address.split("/")[2]  # As in s3://bucket/key.
        message = f"{server} has no bucket '{bucket}'"
        return ConnectorError(Code.NOT_FOUND, message, "check `root`, or create the bucket")
    if status == 301 or code in _WRONG_REGION:
        message = f"{address} is not in the region {options.region}"
        return ConnectorError(Code.REFUSED, message, "set `region` to the bucket's")
    message = f"{server} answered {answer} for {address}"
    return ConnectorError(Code.REFUSED, message, "check `endpoint`, and the bucket's settings")
