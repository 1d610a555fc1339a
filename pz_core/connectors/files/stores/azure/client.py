"""A connection's client of Azure, and its errors as ours."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from pz_core.connectors.files.stores.azure.failures import not_signed_in, refusal, unreachable
from pz_core.connectors.files.stores.azure.options import AzureOptions
from pz_core.connectors.files.stores.objects.client import Bucket
from pz_core.connectors.files.stores.objects.failures import cannot_reach, network_fault, refused
from pz_core.errors import ConnectorError

if TYPE_CHECKING:
    from azure.core.exceptions import AzureError
    from azure.storage.blob import BlobServiceClient


class AzureClient:
    scheme: ClassVar[str] = "az"
    bucket_key: ClassVar[str] = "container"
    versions_follow_bytes: ClassVar[bool] = False

    def __init__(self, options: AzureOptions) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._service: BlobServiceClient | None = None

    @contextmanager
    def calling(self, bucket: str, address: str) -> Iterator[Bucket]:
        from azure.core.exceptions import AzureError

        from pz_core.connectors.files.stores.azure.container import Container
        from pz_core.connectors.files.stores.azure.sign_in import service_client

        try:
            with self._lock:
                if self._service is None:
                    self._service = service_client(self._options)
            yield Container(self._service.get_container_client(bucket))
        except AzureError as error:
            raise _translate(error, self._options, address) from None


def _translate(error: "AzureError", options: AzureOptions, address: str) -> ConnectorError:
    from azure.core.exceptions import ClientAuthenticationError, HttpResponseError

    from pz_core.connectors.files.stores.azure.container import code_of

    status = error.status_code if isinstance(error, HttpResponseError) else None
    if isinstance(error, HttpResponseError) and status and status >= 300:
        return refusal(options, status, code_of(error), address)
    fault = network_fault(error)
    if not isinstance(error, ClientAuthenticationError):
        if fault:
            return unreachable(options, fault)
        return refused(options.account.server, "unlike Azure", address, "container")
    if options.account.key:  # No server has answered, so it failed to sign.
        return not_signed_in(options, "the key is not Base64")
    if fault:
        return cannot_reach("Microsoft Entra ID, to sign in", fault, "check the network")
    # The code alone, which Microsoft's documentation explains.
    code = re.search(r"AADSTS\d+", str(error))
    return not_signed_in(options, f"it got no token ({code[0]})" if code else "it got no token")
