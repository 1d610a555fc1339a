"""Tables that are found by their folders alone, as a Hadoop catalog keeps them."""

from pyiceberg.serializers import FromInputFile

from pz_core.connectors.api import Context
from pz_core.connectors.iceberg.catalogs.catalog import Catalog
from pz_core.connectors.iceberg.failures import damaged, parsing
from pz_core.connectors.iceberg.names import location_of
from pz_core.connectors.iceberg.storage import Storage
from pz_core.connectors.iceberg.table import Table
from pz_core.errors import Code, ConnectorError

_HINT_FILE = "version-hint.text"
_FILE_NAMES = ("v{}.metadata.json", "v{}.gz.metadata.json", "{}.metadata.json", "{}")


class Files(Catalog):
    """It never takes the newest file for the table's, since a commit that failed leaves one too."""

    def load(self, name: str, context: Context) -> Table | None:
        storage, folder = self.storage({}, context), self._metadata_folder(name)
        hint = storage.find(f"{folder}/{_HINT_FILE}")
        if hint is None:
            return None
        version = hint.decode(errors="replace").strip()
        # A writer commits by numbering its file, and only then updates the hint.
        while version.isdecimal() and _file_of(str(int(version) + 1), folder, storage):
            version = str(int(version) + 1)
        table = self.load_version(name, version, context)
        if table is None:
            raise damaged(f"{folder}/{_HINT_FILE}", "it names no metadata file")
        return table

    def load_version(self, name: str, version: str, context: Context) -> Table | None:
        storage = self.storage({}, context)
        location = _file_of(version, self._metadata_folder(name), storage)
        if location is None:
            return None
        with parsing(location):
            return Table(name, FromInputFile.table_metadata(storage.new_input(location)), storage)

    def not_found(self, name: str) -> ConnectorError:
        message = f"found no metadata of {name} in {self._metadata_folder(name)}"
        hint = f"check `root`, and `metadata_version`, which a table with no {_HINT_FILE} needs"
        return ConnectorError(Code.NOT_FOUND, message, hint)

    def check(self, context: Context) -> None:
        self.storage({}, context).check(self._root)

    @property
    def _root(self) -> str:
        return location_of(self.options.root or "", self.project_dir)

    def _metadata_folder(self, name: str) -> str:
        return f"{self._root}/{name.replace('.', '/')}/metadata"


def _file_of(version: str, folder: str, storage: Storage) -> str | None:
    names = [name.format(version) for name in _FILE_NAMES]
    locations = (f"{folder}/{name}" for name in names if name.endswith(".metadata.json"))
    # A read, since the answer to a mere look-up does not say why it was refused.
    return next((each for each in locations if storage.find(each, range(1)) is not None), None)
