"""What Azure's answers mean, whichever driver brings them."""

from pz_core.connectors.files.stores.azure.options import KEYS_BY_AUTH, AzureOptions
from pz_core.connectors.files.stores.objects import failures
from pz_core.errors import Code, ConnectorError

_BAD_CREDENTIALS = {"AuthenticationFailed", "InvalidAuthenticationInfo"}


def unreachable(options: AzureOptions, reason: str) -> ConnectorError:
    hint = "check the account's name, `endpoint` and the network"
    return failures.cannot_reach(options.account.server, reason, hint)


def not_signed_in(options: AzureOptions, reason: str) -> ConnectorError:
    message = f"cannot sign in to {options.account.server} by {options.auth}: {reason}"
    hint = f"check {', '.join(KEYS_BY_AUTH[options.auth])}, and that nothing has expired"
    if options.auth in ("credential_chain", "managed_identity"):
        hint = "check that this machine has an identity in Azure, or choose another `auth`"
    return ConnectorError(Code.ACCESS_DENIED, message, hint)


def refusal(options: AzureOptions, status: int, code: str, address: str) -> ConnectorError:
    server = options.account.server
    answer = f"{status} {code}".strip()
    if status == 401 or code in _BAD_CREDENTIALS:
        return not_signed_in(options, f"it does not accept the credentials ({answer})")
    if failures.is_busy(status) or code == "Md5Mismatch":
        return failures.busy(server, answer, address)
    if status == 403:
        hint = (
            "check the key, the account's network rules, and that the signature or the role allows "
            "this, as Storage Blob Data Contributor does"
        )
        return failures.denied(answer, address, hint)
    if code == "ContainerNotFound":
        return failures.no_bucket(server, address, "container")
    return failures.refused(server, answer, address, "container")
