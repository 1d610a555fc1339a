"""Files in a container of Azure."""

from pz_core.connectors.api import Stage, Write
from pz_core.connectors.files.stores.azure.client import AzureClient
from pz_core.connectors.files.stores.azure.options import (
    AzureOptions,
    AzureReadOptions,
    AzureWriteOptions,
)
from pz_core.connectors.files.stores.objects.connector import ObjectConnector
from pz_core.connectors.files.write_options import FileWriteOptions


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

    def check_write(self, request: Write[FileWriteOptions], stage: Stage) -> None:
        self.store(request.options).check()  # With no `root`, nothing has signed in yet.
        super().check_write(request, stage)
