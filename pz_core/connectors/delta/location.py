"""Where a table is, and how the driver gets at it."""

import os
import posixpath
import re
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pz_core.connectors.delta.clouds import driver_settings
from pz_core.connectors.delta.options import DeltaOptions
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

if TYPE_CHECKING:
    from deltalake import DeltaTable


class TableLocation(Frozen):
    uri: str
    options: DeltaOptions
    project_dir: Path

    @classmethod
    def below_root(cls, options: DeltaOptions, project_dir: Path, path: str) -> Self:
        if options.cloud is None:
            folder = project_dir / Path(options.root).expanduser() / path
            return cls(os.path.normpath(folder), options, project_dir)
        bucket, _, prefix = options.root.partition("://")[2].partition("/")
        key = posixpath.normpath(posixpath.join("/", prefix, path))
        return cls(f"{options.cloud}://{bucket}{key}".removesuffix("/"), options, project_dir)

    @property
    def canonical(self) -> str:
        """The same for every way of writing this place."""
        match self.options.cloud:
            case "s3":
                return self.options.canonical(self.uri)
            case "az":
                return self.options.azure.account.canonical(self.uri)
            case "gs":
                return self.options.google.canonical(self.uri)
        return os.path.realpath(self.uri)

    def open(self, version: int | None = None) -> "DeltaTable | None":
        """The table, or None if there is none."""
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        # The driver takes the path for a URL, and would look in another place than it writes.
        special_in_url = r"[%#?\\]" if self.options.cloud else "%[0-9a-fA-F]{2}"
        if odd := re.search(special_in_url, self.uri):
            message = f"the Delta library cannot use a path that holds '{odd[0]}': {self.uri}"
            raise ConnectorError(Code.BAD_OPTION, message, "choose another `root` or `path`")
        if self.options.cloud is None:
            try:  # The driver reports a folder that it may not read as a missing table.
                Path(self.uri, "_delta_log").stat()
            except FileNotFoundError:
                return None
        try:
            return DeltaTable(self.uri, version, self.storage_options())
        except TableNotFoundError:
            return None

    def storage_options(self) -> dict[str, str] | None:
        if self.options.cloud is None:
            return None
        bucket = self.uri.split("/")[2]
        return driver_settings(self.options, bucket, self.project_dir)
