"""Makes the library's client for a connection."""

from typing import Any

import requests
from azure.core.credentials import AzureNamedKeyCredential, TokenCredential
from azure.core.exceptions import AzureError
from azure.storage.blob import BlobServiceClient, LinearRetry
from requests.adapters import HTTPAdapter

from pz_core.connectors.files.stores.azure.options import AzureOptions
from pz_core.connectors.files.stores.objects.client import (
    CONNECT_SECONDS,
    PART_BYTES,
    SILENCE_SECONDS,
)

_TIME_LIMITS: dict[str, Any] = {
    "connection_timeout": CONNECT_SECONDS,
    "read_timeout": SILENCE_SECONDS,
}


def service_client(options: AzureOptions) -> BlobServiceClient:
    account = options.account
    credential: AzureNamedKeyCredential | TokenCredential | None = None
    session = None
    if account.key:
        credential = AzureNamedKeyCredential(account.name, account.key.get_secret_value())
    elif account.signature:
        session = requests.Session()
        session.mount(f"{account.url}/", _SigningAdapter(account.signature.get_secret_value()))
    else:
        credential = _token_source(options)
    return BlobServiceClient(
        account.url,
        credential,
        session=session,
        # By itself it would wait for over a minute, where no run could be cancelled.
        retry_policy=LinearRetry(backoff=0, random_jitter_range=0, retry_total=1),
        raw_response_hook=_require_azures_answer,
        max_single_put_size=PART_BYTES,
        max_single_get_size=PART_BYTES,
        max_chunk_get_size=PART_BYTES,
        **_TIME_LIMITS,
    )


def _require_azures_answer(response: Any) -> None:
    """The library takes any web server's 200 for a success."""
    answer = response.http_response
    if answer.status_code < 300 and "x-ms-request-id" not in answer.headers:
        raise AzureError("the answer is not Azure's")


def _token_source(options: AzureOptions) -> TokenCredential:
    from azure import identity

    if options.auth == "managed_identity":
        return identity.ManagedIdentityCredential(client_id=options.client_id, **_TIME_LIMITS)
    if options.auth == "credential_chain":
        return identity.DefaultAzureCredential(**_TIME_LIMITS)
    assert options.tenant_id
    assert options.client_id
    assert options.client_secret
    return identity.ClientSecretCredential(
        options.tenant_id,
        options.client_id,
        options.client_secret.get_secret_value(),
        # Or it asks the public cloud about an AZURE_AUTHORITY_HOST, which may be out of reach.
        disable_instance_discovery=True,
        retry_total=1,
        **_TIME_LIMITS,
    )


class _SigningAdapter(HTTPAdapter):
    """Adds a shared access signature to a URL only as it is sent, since urllib3 logs each URL."""

    def __init__(self, signature: str) -> None:
        super().__init__()
        self._signature = signature

    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **keywords)
        if pool.ConnectionCls is type(pool).ConnectionCls:
            pool.ConnectionCls = _signing(pool.ConnectionCls, self._signature)
        return pool


def _signing(connection_class: Any, signature: str) -> type:
    class Signing(connection_class):  # type: ignore[misc]
        def putrequest(self, method: str, url: str, *arguments: Any, **keywords: Any) -> None:
            separator = "&" if "?" in url else "?"
            super().putrequest(method, url + separator + signature, *arguments, **keywords)

    return Signing
