"""Files on this machine."""

from pydantic import Field

from pz_core.connectors.files.connector import FileConnector
from pz_core.connectors.files.local_store import LocalStore
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.options import ConnectionOptions
from pz_core.connectors.protocol import Abilities
from pz_core.project.model import Text


class LocalOptions(ConnectionOptions):
    root: Text = Field(default=".", description="A folder, relative to the project.")


class LocalFiles(FileConnector[LocalOptions]):
    abilities = Abilities(strategies=frozenset({"append", "replace"}))
    connection_options = LocalOptions

    def store(self, options: FileReadOptions | FileWriteOptions) -> LocalStore:
        return LocalStore(self.project_dir, self.options.root)
