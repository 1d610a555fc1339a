"""Files in a container of Azure."""

from pz_core.connectors.files.stores.azure.client import AzureClient
from pz_core.connectors.files.stores.azure.options import (
    AzureOptions,
    AzureReadOptions,
    AzureWriteOptions,
)
from pz_core.connectors.files.stores.objects.connector import ObjectConnector


class AzureBlob(ObjectConnector[AzureOptions]):
    connection_options = AzureOptions
    read_options = AzureReadOptions
    write_options = AzureWriteOptions

    def new_client(self) -> AzureClient:
        return AzureClient(self.options)

    @property
    def root(self) -> str | None:
        return self.options.root

    def canonical(self, address: str) -> str:
        return self.options.account.canonical(address)
