"""A file on this machine that is ready to be read."""

from pathlib import Path
from urllib.parse import unquote

from pz_core.connectors.files import hive
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

MAX_RECORD_BYTES = 64 * 2**20


class LocalFile(Frozen, kw_only=True):
    path: Path
    """Where its bytes are, which may be a copy in the scratch folder."""
    label: str
    """How messages name it."""
    key: str
    """Its name in its store."""
    is_sheet: bool = False
    """Its rows, and not its lines, are what messages count."""
    is_hive: bool = True
    """The `key=value` folders in its key are columns."""

    def first_bytes(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(8)

    def damaged(self, message: str, hint: str, line: int | None = None) -> ConnectorError:
        return ConnectorError(Code.DAMAGED_FILE, message, hint, file=self.label, line=line)

    def too_long(self, line: int) -> ConnectorError:
        message = f"a record is longer than {MAX_RECORD_BYTES // 2**20} MB"
        hint = "look for a quote that is never closed, and check `format` and `quote`"
        return ConnectorError(Code.LIMIT, message, hint, file=self.label, line=line)

    def hive_values(self) -> dict[str, str | None]:
        """The names and values of the `key=value` folders that it lies in."""
        *folders, _ = self.key.split("/")
        values: dict[str, str | None] = {}
        if not self.is_hive:
            return values
        for folder in folders:
            name, equals, value = folder.partition("=")
            if name and equals:
                values[unquote(name)] = hive.decoded(value)
        return values
