"""What Google's answers mean, whichever driver brings them."""

from pz_core.connectors.files.stores.gcs.options import GcsOptions
from pz_core.connectors.files.stores.objects import failures
from pz_core.connectors.files.stores.s3.failures import TRANSIENT
from pz_core.errors import Code, ConnectorError

_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidSecurity"}
_HINTS = {
    "hmac": "check key_id and secret, and that the key is active",
    "service_account": "check that the key is a service account's, in JSON, and is not disabled",
    "adc": "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
}


def unreachable(options: GcsOptions, reason: str) -> ConnectorError:
    return failures.cannot_reach(options.server, reason, "check `endpoint` and the network")


def not_signed_in(options: GcsOptions, reason: str) -> ConnectorError:
    message = f"cannot sign in to {options.server} by {options.auth}: {reason}"
    return ConnectorError(Code.ACCESS_DENIED, message, _HINTS[options.auth])


def refusal(options: GcsOptions, status: int, code: str, address: str) -> ConnectorError:
    """`code` is one of the XML API's, or empty."""
    answer = f"{status} {code}".strip()
    if status == 401 or code in _BAD_CREDENTIALS:
        return not_signed_in(options, f"it does not accept the credentials ({answer})")
    if failures.is_busy(status) or code in TRANSIENT:
        return failures.busy(options.server, answer, address)
    if status == 403:
        hint = "check the account's roles on the bucket; Storage Object User has all that pz needs"
        return failures.denied(answer, address, hint)
    if status == 404:  # For a missing object, no client raises.
        return failures.no_bucket(options.server, address)
    return failures.refused(options.server, answer, address)
