"""The requests to one bucket, in the JSON API. An object's version is its generation."""

import base64
import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from google.api_core import exceptions

from pz_core.connectors.api import Context
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.files.stores.objects.client import (
    CONNECT_SECONDS,
    PART_BYTES,
    SILENCE_SECONDS,
    Document,
    Listed,
    Page,
)
from pz_core.connectors.files.stores.objects.failures import is_busy, network_fault

P = ParamSpec("P")
T = TypeVar("T")

# The library's own retries go on for two minutes, in which no run could be cancelled.
_ONCE = {"retry": None, "timeout": (CONNECT_SECONDS, SILENCE_SECONDS)}
_FIELDS = "items(name,size,generation,updated),prefixes,nextPageToken"


class UnlikeGoogle(Exception):
    """A success that tells of no object, as any web server might answer."""


def _tried_twice(request: Callable[P, T]) -> Callable[P, T]:
    """So that one stale connection does not restart a read of a thousand files."""

    @wraps(request)
    def trying(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return request(*arguments, **keywords)
        except Exception as error:
            status = error.code if isinstance(error, exceptions.GoogleAPICallError) else None
            if not (is_busy(status) if status else network_fault(error)):
                raise
        return request(*arguments, **keywords)

    return trying


class GcsBucket:
    """Its answers do not say whether an object or the bucket is missing, but a listing's does."""

    def __init__(self, api: Any) -> None:
        self._api = api

    @_tried_twice
    def look_up(self, key: str, *, is_guess: bool = False) -> StoredFile | None:
        try:
            blob = self._api.get_blob(key, **_ONCE)
        except (exceptions.BadRequest, exceptions.Forbidden):
            if not is_guess:
                raise
            return None
        return _stored(blob) if blob else None

    @_tried_twice
    def list_page(self, prefix: str, following: str | None, *, by_folder: bool) -> Page:
        listing = self._api.list_blobs(
            prefix=prefix,
            page_token=following,
            delimiter="/" if by_folder else None,
            fields=_FIELDS,
            **_ONCE,
        )
        page = next(listing.pages)
        objects = [Listed(_stored(blob), blob.updated.timestamp()) for blob in page]
        return Page(objects, list(page.prefixes), listing.next_page_token)

    @_tried_twice
    def may_hold(self, prefix: str) -> bool:
        try:
            return any(self._api.list_blobs(prefix=prefix, max_results=1, fields=_FIELDS, **_ONCE))
        except exceptions.Forbidden:  # Credentials that are not good get 401.
            return True

    @_tried_twice
    def download(self, file: StoredFile, target: Path, context: Context) -> bool:
        try:
            with target.open("wb") as copy:
                self._api.blob(file.key).download_to_file(
                    _WatchedFile(copy, context),
                    if_generation_match=int(file.version),
                    raw_download=True,  # Or one with a Content-Encoding would have another size.
                    **_ONCE,
                )
        except (exceptions.NotFound, exceptions.PreconditionFailed):
            return False
        return True

    @_tried_twice
    def upload(self, key: str, source: Path, context: Context) -> None:
        """A large file goes in parts, which nobody sees until the last has arrived."""
        with source.open("rb") as file:
            self._put(key, _WatchedFile(file, context))

    @_tried_twice
    def delete(self, key: str) -> None:
        with suppress(exceptions.NotFound):
            self._api.delete_blob(key, **_ONCE)

    @_tried_twice
    def read(self, key: str) -> Document | None:
        blob = self._api.blob(key)
        try:
            content = blob.download_as_bytes(**_ONCE)
        except exceptions.NotFound:
            return None
        return Document(content, str(blob.generation))  # It has come with the bytes.

    @_tried_twice
    def write(self, key: str, content: bytes) -> None:
        self._put(key, io.BytesIO(content))

    @_tried_twice
    def write_if_unchanged(self, key: str, content: bytes, version: str | None) -> bool:
        try:
            self._put(key, io.BytesIO(content), generation=int(version or 0))
        except exceptions.PreconditionFailed:
            return False
        return True

    def _put(self, key: str, content: Any, generation: int | None = None) -> None:
        blob = self._api.blob(key, chunk_size=PART_BYTES)
        # The library would compare checksums only once the object is there, and then delete it.
        checksum = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False))
        blob.md5_hash = base64.b64encode(checksum.digest()).decode()
        blob.upload_from_file(
            content,
            size=content.seek(0, io.SEEK_END),
            rewind=True,
            checksum=None,
            if_generation_match=generation,
            retry=None,
            timeout=SILENCE_SECONDS,  # Sending a part counts as connecting.
        )
        if blob.generation is None:
            raise UnlikeGoogle


class _WatchedFile:
    """Meters its transfer, and ends it if the run stops. The library has no hook for either."""

    def __init__(self, file: IO[bytes], context: Context) -> None:
        self._file = file
        self._context = context

    def read(self, size: int = -1) -> bytes:
        self._context.raise_if_cancelled()
        chunk = self._file.read(size)
        self._context.meter.add(size=len(chunk))
        return chunk

    def write(self, chunk: bytes) -> int:
        self._context.raise_if_cancelled()
        self._context.meter.add(size=len(chunk))
        return self._file.write(chunk)

    def __getattr__(self, name: str) -> Any:
        self._context.raise_if_cancelled()
        return getattr(self._file, name)


def _stored(blob: Any) -> StoredFile:
    if blob.generation is None:
        raise UnlikeGoogle
    return StoredFile(blob.name, blob.size, str(blob.generation))
