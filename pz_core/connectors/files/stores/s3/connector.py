"""Files in a bucket of S3."""

from pz_core.connectors.files.stores.objects.connector import ObjectConnector
from pz_core.connectors.files.stores.s3.client import S3Client
from pz_core.connectors.files.stores.s3.options import S3Options, S3ReadOptions, S3WriteOptions


class S3(ObjectConnector[S3Options]):
    connection_options = S3Options
    read_options = S3ReadOptions
    write_options = S3WriteOptions

    def new_client(self) -> S3Client:
        return S3Client(self.options)

    @property
    def root(self) -> str | None:
        return self.options.root

    def canonical(self, address: str) -> str:
        return self.options.canonical(address)
