"""The requests for a table's files in S3, through the client of the `s3` connector."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.s3.bucket import S3Bucket
from pz_core.connectors.files.stores.s3.client import S3Client
from pz_core.connectors.files.stores.s3.options import S3Options
from pz_core.connectors.iceberg.failures import reason_of
from pz_core.connectors.iceberg.options import IcebergOptions
from pz_core.errors import Code, ConnectorError

# Our key for each of the `s3` connector's.
_KEYS = {
    "access_key": "storage_key_id",
    "secret_key": "storage_secret_key",
    "region": "storage_region",
    "endpoint": "storage_endpoint",
    "url_style": "storage_url_style",
    "use_ssl": "storage_use_ssl",
}


def s3_options(options: IcebergOptions, offered: Mapping[str, str]) -> S3Options:
    """`offered` is what a REST catalog says of its storage. The connection's own keys win."""
    settings: dict[str, Any] = {"region": offered.get("s3.region", offered.get("client.region"))}
    if offered.get("s3.endpoint") and not options.storage_endpoint:
        url = urlsplit(offered["s3.endpoint"])
        settings["endpoint"] = url.netloc or offered["s3.endpoint"]
        settings["use_ssl"] = url.scheme != "http"
        is_by_host = str(offered.get("s3.path-style-access")).lower() == "false"
        settings["url_style"] = "vhost" if is_by_host else "path"
    if not options.storage_key_id:
        settings["access_key"] = offered.get("s3.access-key-id")
        settings["secret_key"] = offered.get("s3.secret-access-key")
        settings["session_token"] = offered.get("s3.session-token")
    for key, ours in _KEYS.items():
        if getattr(options, ours) is not None:
            settings[key] = getattr(options, ours)
    try:
        return S3Options(**{key: value for key, value in settings.items() if value is not None})
    except ValidationError as error:
        message = f"the settings for S3 are unusable: {reason_of(error)}"
        raise ConnectorError(Code.BAD_OPTION, message, "check the `storage_` keys") from None


class S3:
    """Each location is as in s3://bucket/key. It connects on first use."""

    def __init__(self, options: S3Options) -> None:
        self._client = S3Client(options)

    def read(self, location: str, span: range | None, context: Context) -> bytes | None:
        """None if there is no such object."""
        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        name, key = _split(location)
        with self._calling(location) as bucket:
            try:
                body = bucket.api.get_object(Bucket=name, Key=key, **part)["Body"]
            except bucket.api.exceptions.NoSuchKey:
                return None
            pieces = []
            with closing(body):
                for piece in body.iter_chunks(2**20):
                    context.raise_if_cancelled()
                    pieces.append(piece)
            return b"".join(pieces)

    def size(self, location: str) -> int | None:
        """None if there is no such object."""
        with self._calling(location) as bucket:
            found = bucket.look_up(_split(location)[1])
        return found.size if found else None

    def write(self, location: str, content: bytes) -> None:
        with self._calling(location) as bucket:
            bucket.write(_split(location)[1], content)

    def upload(self, draft: Path, location: str, context: Context) -> None:
        with self._calling(location) as bucket:
            bucket.upload(_split(location)[1], draft, context)

    def check(self, location: str) -> None:
        """Sign in, and see that the bucket is there. The key needs no right to list it."""
        with self._calling(location) as bucket:
            bucket.may_hold(_split(location)[1])

    @contextmanager
    def _calling(self, location: str) -> Iterator[S3Bucket]:
        try:
            with self._client.calling(_split(location)[0], location) as bucket:
                yield bucket
        except ConnectorError as error:
            raise _in_our_words(error) from None


def _split(location: str) -> tuple[str, str]:
    """Its bucket and its key."""
    bucket, _, key = location.partition("://")[2].partition("/")
    return bucket, key


def _in_our_words(error: ConnectorError) -> ConnectorError:
    problem = error.problems[0]
    if problem.code == Code.NOT_FOUND:  # By that code, the table would count as not yet written.
        hint = "check `storage_endpoint`, and where the catalog keeps its tables"
        return ConnectorError(Code.REFUSED, problem.message, hint)
    hint = problem.hint.replace(", secret_key and session_token", " and secret_key")
    hint = re.sub(rf"\b({'|'.join(_KEYS)})\b", lambda found: _KEYS[found[0]], hint)
    return ConnectorError(problem.code, problem.message, hint, transient=error.transient)
