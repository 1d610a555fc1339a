"""The connector behind every kind of bucket."""

from abc import abstractmethod
from pathlib import Path

from pz_core.connectors.api import Abilities, C, Stage, Write
from pz_core.connectors.files.connector import FILE_STRATEGIES, FileConnector
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.stores.objects.client import ObjectClient
from pz_core.connectors.files.stores.objects.store import ObjectStore
from pz_core.connectors.files.write_options import FileWriteOptions


class ObjectConnector(FileConnector[C]):
    abilities = Abilities(strategies=FILE_STRATEGIES, remote=True)

    def __init__(self, options: C, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self.client = self.new_client()

    @abstractmethod
    def new_client(self) -> ObjectClient: ...

    @property
    @abstractmethod
    def root(self) -> str | None:
        """A bucket, with any prefix after it."""

    def why_no_conditional_writes(self) -> str | None:
        """None if `Bucket.write_if_unchanged` can be relied on."""
        return None

    def store(self, options: FileReadOptions | FileWriteOptions) -> ObjectStore:
        return ObjectStore(self.client, getattr(options, self.client.bucket_key) or self.root)

    def check(self, stage: Stage) -> None:
        if self.root:
            ObjectStore(self.client, self.root).check()

    def check_write(self, request: Write[FileWriteOptions], stage: Stage) -> None:
        self.store(request.options).check()  # With no `root`, nothing has signed in yet.
        super().check_write(request, stage)
