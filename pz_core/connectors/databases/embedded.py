"""What DuckDB and SQLite files have in common."""

from datetime import timedelta
from pathlib import Path

from pydantic import Field

from pz_core.connectors.api import (
    ABSENT,
    Abilities,
    ConnectionOptions,
    Identity,
    Read,
    ReadOptions,
    Stage,
    WriteOptions,
    digest,
)
from pz_core.connectors.databases.connector import DatabaseConnector
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import Duration, Text


class EmbeddedOptions(ConnectionOptions):
    path: Text = Field(description="The database file, relative to the project.")
    timeout: Duration = Field(timedelta(seconds=60), description="How long to wait for its lock.")


class EmbeddedDatabase(DatabaseConnector[EmbeddedOptions, ReadOptions]):
    abilities = Abilities(strategies=frozenset({"append", "replace", "merge"}), bounded_reads=True)
    connection_options = EmbeddedOptions
    log_suffix: str
    """That of the file which holds commits until they are moved into the main one."""

    @property
    def file(self) -> Path:
        return (self.project_dir / Path(self.options.path).expanduser()).resolve()

    def address(self, entity: str, options: ReadOptions | WriteOptions) -> str:
        return f"{self.file}#{entity}"

    def read_identity(self, request: Read[ReadOptions]) -> Identity:
        return self._identity(request.entity)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return self._identity(entity)

    def _identity(self, entity: str) -> Identity:
        """Both systems ignore the case of ASCII letters, and call the default schema `main`."""
        table = entity.encode().lower().decode().removeprefix("main.")
        return Identity(f"{self.file}#{table}")

    def overlaps(
        self,
        request: Read[ReadOptions],
        writer: "EmbeddedDatabase",
        entity: str,
        options: WriteOptions,
    ) -> bool:
        """A fingerprint is that of the whole file, so a write to any table would change it."""
        return self.file == writer.file

    def fingerprint(self, request: Read[ReadOptions]) -> str:
        files = [self.file, self.file.with_name(self.file.name + self.log_suffix)]
        found = [file.stat() for file in files if file.exists()]
        # A reader may leave an empty log behind.
        stamps = [(each.st_size, each.st_mtime_ns) for each in found if each.st_size]
        return digest(stamps) if stamps else ABSENT

    def read(self, request: Read[ReadOptions], stage: Stage) -> str:
        if not self.file.is_file():
            message = f"there is no database file {self.options.path}"
            raise ConnectorError(
                Code.NOT_FOUND, message, "check `path`, which is relative to the project"
            )
        version = self.fingerprint(request)
        super().read(request, stage)
        return version

    def still_locked(self) -> ConnectorError:
        seconds = self.options.timeout.total_seconds()
        message = f"{self.options.path} is still locked after {seconds:g} seconds"
        hint = "close the program that has it open, or raise the connection's `timeout`"
        return ConnectorError(Code.UNREACHABLE, message, hint)

    def storage_failure(self, reason: str) -> ConnectorError:
        hint = "check the disk's free space and permissions"
        return ConnectorError(Code.STORAGE, f"cannot use {self.options.path}: {reason}", hint)

    def refusal(self, reason: str) -> ConnectorError:
        hint = "check the rows against the table's constraints, and the file's kind and permissions"
        return ConnectorError(Code.REFUSED, f"{self.options.path}: {reason}", hint)
