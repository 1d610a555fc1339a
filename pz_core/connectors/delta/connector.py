"""Delta Lake tables. The modules that import the driver are themselves imported on first use."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from pz_core.connectors.api import (
    ABSENT,
    Abilities,
    Connector,
    Context,
    ExactVersion,
    Fetched,
    Identity,
    Read,
    Refresh,
    Stage,
    Survey,
    Write,
    Written,
    digest,
    strategy_names,
)
from pz_core.connectors.delta.failures import translating
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.delta.options import DeltaOptions, DeltaReadOptions, DeltaWriteOptions
from pz_core.connectors.delta.strategies import WRITERS
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import OptionError

if TYPE_CHECKING:
    from deltalake import DeltaTable


class DeltaLake(Connector[DeltaOptions, DeltaReadOptions, DeltaWriteOptions]):
    abilities = Abilities(
        strategies=strategy_names(WRITERS), remote=True, bounded_reads=True, deletes=True
    )
    connection_options = DeltaOptions
    read_options = DeltaReadOptions
    write_options = DeltaWriteOptions
    probes_cheaply = True

    def read(self, request: Read[DeltaReadOptions], stage: Stage) -> str:
        from pz_core.connectors.delta.read import read_table

        location = self._source(request)
        with translating(location):
            table = _existing(location, request.options.version)
            read_table(table, request, stage)
            return _fingerprint(table)

    @classmethod
    def require_mirroring(cls, options: DeltaReadOptions) -> None:
        assert options.sync is not None
        if options.sync.keeps_deleted and not options.sync.keys:
            message = "a Delta table moves rows between files, so only keys tell which it has lost"
            raise OptionError(message, "add `keys: [id]`")

    def fetch_changes(self, request: Refresh[DeltaReadOptions], stage: Stage) -> Fetched:
        from pz_core.connectors.delta.mirror import fetch_changes

        if request.sync.keeps_deleted:
            return super().fetch_changes(request, stage)
        location = self._source(request.read)
        with translating(location):
            table = _existing(location, request.read.options.version)
            version = _exact_version(location, table)
            fetched = fetch_changes(table, version[location.uri], request, stage)
            return replace(fetched, fingerprint=_fingerprint(table), exact_version=version)

    def write(self, request: Write[DeltaWriteOptions], stage: Stage) -> Written:
        from pz_core.connectors.delta.write import write_table

        location = self._location(request.options.path or request.entity)
        return Written(address=location.uri, changes=write_table(location, request, stage))

    def check_write(self, request: Write[DeltaWriteOptions], stage: Stage) -> None:
        from pz_core.connectors.delta.write import rehearse_write

        rehearse_write(self._location(request.options.path or request.entity), request, stage)

    def settle(self, request: Write[DeltaWriteOptions], receipt: str, stage: Stage) -> bool:
        from pz_core.connectors.delta.write import was_delivered

        location = self._location(request.options.path or request.entity)
        return was_delivered(location, request.token, receipt)

    def survey(
        self, request: Write[DeltaWriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        from pz_core.connectors.delta.write import survey_table

        return survey_table(self._location(request.options.path or request.entity), tokens or ())

    def count_rows(self, request: Write[DeltaWriteOptions], stage: Stage) -> int | None:
        table = self._location(request.options.path or request.entity).open()
        if table is None or "deletionVectors" in (table.protocol().reader_features or ()):
            return None
        counts = table.get_add_actions()["num_records"].to_pylist()
        return None if None in counts else sum(counts)

    def check(self, stage: Stage) -> None:
        root = self._location(".")
        with translating(root):
            root.open()  # To find that no table is there, it has to list the root.

    def address(self, entity: str, options: DeltaReadOptions | DeltaWriteOptions) -> str:
        return self._location(options.path or entity).uri

    def fingerprint(self, request: Read[DeltaReadOptions]) -> str:
        location = self._source(request)
        with translating(location):
            table = _open(location, request.options.version)
            return _fingerprint(table) if table else ABSENT

    def exact_version(
        self, request: Read[DeltaReadOptions], context: Context
    ) -> ExactVersion | None:
        location = self._source(request)
        with translating(location):
            table = _open(location, request.options.version)
            return _exact_version(location, table) if table else None

    def written_version(self, request: Write[DeltaWriteOptions]) -> ExactVersion | None:
        from pz_core.connectors.delta.write import has_all_its_files, is_last_commit

        location = self._location(request.options.path or request.entity)
        with translating(location):
            table = location.open()
            if table is None or not is_last_commit(table, location, request.token):
                return None
            return _exact_version(location, table) if has_all_its_files(table, location) else None

    def read_identity(self, request: Read[DeltaReadOptions]) -> Identity:
        return Identity(self._source(request).canonical)

    def write_identity(self, entity: str, options: DeltaWriteOptions) -> Identity:
        return Identity(self._location(options.path or entity).canonical)

    def _source(self, request: Read[DeltaReadOptions]) -> TableLocation:
        """Where a read finds the table: by its own `path`, or else by that of the sink."""
        path = request.options.path
        if not path and isinstance(request.written, DeltaWriteOptions):
            path = request.written.path
        return self._location(path or request.entity)

    def _location(self, path: str) -> TableLocation:
        return TableLocation.below_root(self.options, self.project_dir, path)


def _existing(location: TableLocation, version: int | None) -> "DeltaTable":
    table = _open(location, version)
    if table is None:
        hint = "check `root`, and `path`, which names the folder that holds _delta_log"
        raise ConnectorError(Code.NOT_FOUND, f"there is no Delta table at {location.uri}", hint)
    return table


def _open(location: TableLocation, version: int | None) -> "DeltaTable | None":
    if version is not None:
        newest = location.open()
        if newest is None:
            return None
        if version > newest.version():
            message = f"{location.uri} has no version {version}"
            raise ConnectorError(Code.NOT_FOUND, message, f"its newest is {newest.version()}")
    return location.open(version)


def _exact_version(location: TableLocation, table: "DeltaTable") -> ExactVersion:
    # A table that was restored from a backup reaches the same number again, with other files.
    return {location.uri: f"{_fingerprint(table)} {digest(sorted(table.file_uris()))}"}


def _fingerprint(table: "DeltaTable") -> str:
    return f"{table.metadata().id}@{table.version()}"
