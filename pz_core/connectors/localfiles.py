"""Files on this machine."""

import os
from functools import cached_property
from typing import Literal

from pydantic import Field

from pz_core.connectors.api import Abilities, ConnectionOptions, Read
from pz_core.connectors.files.connector import FileConnector
from pz_core.connectors.files.local_store import LocalStore
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.project.model import Text

LARGE_BYTES = 2**20
"""Anything smaller is copied whole, which costs nothing and leaves staging complete."""


class LocalOptions(ConnectionOptions):
    root: Text = Field(default=".", description="A folder, relative to the project.")


class LocalFiles(FileConnector[LocalOptions]):
    abilities = Abilities(strategies=frozenset({"append", "replace"}))
    connection_options = LocalOptions

    @cached_property
    def _store(self) -> LocalStore:
        return LocalStore(self.project_dir, self.options.root)

    def store(self, options: FileReadOptions | FileWriteOptions) -> LocalStore:
        return self._store

    def canonical(self, address: str) -> str:
        return os.path.realpath(address).replace(os.sep, "/")

    def shortcut(
        self, request: Read[FileReadOptions]
    ) -> Literal["in_place", "used_columns"] | None:
        files = self.files(request)
        if sum(file.size for file in files) < LARGE_BYTES:
            return None
        file_format = request.options.for_files(files).file_format
        return "in_place" if file_format == "parquet" else "used_columns"
