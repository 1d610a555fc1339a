"""Where a table is, and how the driver gets at it."""

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pz_core.connectors.delta.options import DeltaOptions
from pz_core.connectors.files.stores.objects.client import CONNECT_SECONDS
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from deltalake import DeltaTable

_REQUEST_SECONDS = 180


@dataclass(frozen=True)
class TableLocation:
    uri: str
    options: DeltaOptions

    @classmethod
    def below_root(cls, options: DeltaOptions, project_dir: Path, path: str) -> Self:
        if not options.root.startswith("s3://"):
            folder = project_dir / Path(options.root).expanduser() / path
            return cls(os.path.normpath(folder), options)
        bucket, _, prefix = options.root.removeprefix("s3://").partition("/")
        key = posixpath.normpath(posixpath.join("/", prefix, path))
        return cls(f"s3://{bucket}{key}".removesuffix("/"), options)

    @property
    def in_s3(self) -> bool:
        return self.uri.startswith("s3://")

    def open(self, version: int | None = None) -> "DeltaTable | None":
        """The table, or None if there is none."""
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        # The driver takes the path for a URL, and would look in another place than it writes.
        special_in_url = r"[%#?\\]" if self.in_s3 else "%[0-9a-fA-F]{2}"
        if odd := re.search(special_in_url, self.uri):
            message = f"the Delta library cannot use a path that holds '{odd[0]}': {self.uri}"
            raise ConnectorError(Code.BAD_OPTION, message, "choose another `root` or `path`")
        if not self.in_s3:
            try:  # The driver reports a folder that it may not read as a missing table.
                Path(self.uri, "_delta_log").stat()
            except FileNotFoundError:
                return None
        try:
            return DeltaTable(self.uri, version, self.storage_options())
        except TableNotFoundError:
            return None

    def storage_options(self) -> dict[str, str] | None:
        if not self.in_s3:
            return None
        options = self.options
        bucket, _, _ = self.uri.removeprefix("s3://").partition("/")
        by_host = options.puts_in_host_name(bucket)
        settings = {
            "aws_region": options.region,
            "aws_virtual_hosted_style_request": str(by_host).lower(),
            "allow_http": str(not options.use_ssl).lower(),
            # Of two writers of one version, the second must fail and not overwrite the first.
            "conditional_put": "etag",
            "connect_timeout": f"{CONNECT_SECONDS}s",
            "timeout": f"{_REQUEST_SECONDS}s",
            "max_retries": "1",
            "retry_timeout": f"{_REQUEST_SECONDS}s",
        }
        if options.endpoint:
            # The driver does not put the bucket before a host that it is given.
            host = f"{bucket}.{options.endpoint}" if by_host else options.endpoint
            settings["aws_endpoint"] = f"{options.scheme}://{host}"
        credentials = {
            "aws_access_key_id": options.access_key_id,
            "aws_secret_access_key": options.secret_access_key,
            "aws_session_token": options.session_token,
        }
        for name, secret in credentials.items():
            if secret:
                settings[name] = secret.get_secret_value()
        return settings
