"""Files on an SFTP server."""

from pathlib import Path

from pz_core.connectors.api import Abilities, Context, Read, Stage, Write, with_one_loopback
from pz_core.connectors.files.connector import FILE_STRATEGIES, FileConnector
from pz_core.connectors.files.file_names import dataset_folder
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.stores.sftp.options import SftpOptions
from pz_core.connectors.files.stores.sftp.sessions import Sessions
from pz_core.connectors.files.stores.sftp.store import SftpStore
from pz_core.connectors.files.write_options import FileWriteOptions


class Sftp(FileConnector[SftpOptions]):
    abilities = Abilities(strategies=FILE_STRATEGIES, remote=True)
    connection_options = SftpOptions

    def __init__(self, options: SftpOptions, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self._sessions = Sessions(options, project_dir)
        self._swept: set[str] = set()

    def store(self, options: FileReadOptions | FileWriteOptions | None = None) -> SftpStore:
        return SftpStore(self._sessions, self.options)

    def canonical(self, address: str) -> str:
        """The user stays in it, since a server may give each another root."""
        server = self.options.server
        return address.replace(f"@{server}/", f"@{with_one_loopback(server.lower())}/", 1)

    def check(self, stage: Stage) -> None:
        self.store().check()

    def exact_version(self, request: Read[FileReadOptions], context: Context) -> None:
        """A size and a time that any client may set are no proof, so the files are read."""
        return

    def written_version(self, request: Write[FileWriteOptions]) -> None:
        return None

    def write(self, request: Write[FileWriteOptions], stage: Stage) -> str:
        address = super().write(request, stage)
        folder = dataset_folder(request.entity, request.options)
        if folder not in self._swept:  # Once a run, since it lists the whole folder.
            self._swept.add(folder)
            self.store().remove_abandoned_uploads(folder)
        return address

    def settle(self, request: Write[FileWriteOptions], receipt: str, stage: Stage) -> bool:
        self.store().remove_upload(dataset_folder(request.entity, request.options), request.token)
        return super().settle(request, receipt, stage)
