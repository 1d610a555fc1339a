"""What DuckDB and SQLite files have in common."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Self

from pz_core import disk
from pz_core.connectors.api import (
    ABSENT,
    Abilities,
    Fetched,
    Identity,
    Read,
    ReadOptions,
    Refresh,
    Stage,
    Survey,
    Write,
    WriteOptions,
    digest,
    strategy_names,
)
from pz_core.connectors.databases.connector import DatabaseConnector
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.options import EmbeddedOptions
from pz_core.connectors.databases.write import WRITERS
from pz_core.errors import Code, ConnectorError


class EmbeddedDatabase(DatabaseConnector[EmbeddedOptions, ReadOptions, AnyDialect]):
    """A subclass supplies `log_suffix` and `connect`."""

    abilities = Abilities(strategies=strategy_names(WRITERS), bounded_reads=True, deletes=True)
    connection_options = EmbeddedOptions
    log_suffix: str
    """Ends the name of the file that holds commits until they are moved into the main one."""

    @property
    def file(self) -> Path:
        return (self.project_dir / Path(self.options.path).expanduser()).resolve()

    def address(self, entity: str, options: ReadOptions | WriteOptions) -> str:
        return f"{self.file}#{entity}"

    def read_identity(self, request: Read[ReadOptions]) -> Identity:
        return file_identity(self.file, request.entity)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return file_identity(self.file, entity)

    def overlaps(
        self, request: Read[ReadOptions], writer: Self, entity: str, options: WriteOptions
    ) -> bool:
        # A fingerprint is that of the whole file, so a write to any table would change it.
        return self.file == writer.file

    def fingerprint(self, request: Read[ReadOptions]) -> str:
        files = [self.file, self.file.with_name(self.file.name + self.log_suffix)]
        found = [file.stat() for file in files if file.exists()]
        # A reader may leave an empty log behind.
        stamps = [(each.st_size, each.st_mtime_ns) for each in found if each.st_size]
        return digest(stamps) if stamps else ABSENT

    def read(self, request: Read[ReadOptions], stage: Stage) -> str:
        self._require_file()
        fingerprint = self.fingerprint(request)
        super().read(request, stage)
        return fingerprint

    def fetch_changes(self, request: Refresh[ReadOptions], stage: Stage) -> Fetched:
        self._require_file()
        fingerprint = self.fingerprint(request.read)
        return replace(super().fetch_changes(request, stage), fingerprint=fingerprint)

    def _require_file(self) -> None:
        if not self.file.is_file():
            message = f"there is no database file {self.options.path}"
            hint = "check `path`, which is relative to the project"
            raise ConnectorError(Code.NOT_FOUND, message, hint)

    def check_write(self, request: Write[WriteOptions], stage: Stage) -> None:
        # The folder too, since the log is made beside the file.
        for path in (self.file, self.file.parent):
            if reason := disk.why_unwritable(path):
                message = f"cannot write {self.options.path}: {reason}"
                raise ConnectorError(Code.ACCESS_DENIED, message, "check its permissions")
        if self.file.exists():
            super().check_write(request, stage)

    def survey(
        self, request: Write[WriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        if not self.file.is_file():
            return Survey(is_table=True, exists=False)
        return super().survey(request, tokens, stage)


def file_identity(file: Path, entity: str) -> Identity:
    # Both databases ignore the case of ASCII letters, and call the default schema `main`.
    table = entity.encode().lower().decode().removeprefix("main.")
    return Identity(f"{file}#{table}")
