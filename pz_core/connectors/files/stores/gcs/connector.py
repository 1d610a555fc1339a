"""Files in a bucket of Google Cloud Storage."""

from pz_core.connectors.files.stores.gcs.client import GcsClient
from pz_core.connectors.files.stores.gcs.hmac import HmacClient
from pz_core.connectors.files.stores.gcs.options import (
    NO_CONDITIONS,
    GcsOptions,
    GcsReadOptions,
    GcsWriteOptions,
)
from pz_core.connectors.files.stores.objects.connector import ObjectConnector


class Gcs(ObjectConnector[GcsOptions]):
    connection_options = GcsOptions
    read_options = GcsReadOptions
    write_options = GcsWriteOptions

    def new_client(self) -> GcsClient | HmacClient:
        if self.options.auth == "hmac":
            return HmacClient(self.options)
        return GcsClient(self.options, self.project_dir)

    @property
    def root(self) -> str | None:
        return self.options.root

    def why_no_conditional_writes(self) -> str | None:
        return NO_CONDITIONS if self.options.auth == "hmac" else None

    def canonical(self, address: str) -> str:
        return self.options.canonical(address)
