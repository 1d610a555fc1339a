"""Files in a bucket."""

from pathlib import Path

from pz_core.connectors.api import Abilities, Stage
from pz_core.connectors.files.connector import FILE_STRATEGIES, FileConnector
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.stores.s3.client import Client
from pz_core.connectors.files.stores.s3.options import S3Options, S3ReadOptions, S3WriteOptions
from pz_core.connectors.files.stores.s3.store import S3Store
from pz_core.connectors.files.write_options import FileWriteOptions


class S3(FileConnector[S3Options]):
    abilities = Abilities(strategies=FILE_STRATEGIES, remote=True)
    connection_options = S3Options
    read_options = S3ReadOptions
    write_options = S3WriteOptions

    def __init__(self, options: S3Options, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self._client = Client(options)

    def store(self, options: FileReadOptions | FileWriteOptions) -> S3Store:
        assert isinstance(options, S3ReadOptions | S3WriteOptions)
        return S3Store(self._client, options.bucket or self.options.root)

    def canonical(self, address: str) -> str:
        return self.options.canonical(address)

    def check(self, stage: Stage) -> None:
        if self.options.root:
            S3Store(self._client, self.options.root).check()
