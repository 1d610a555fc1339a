"""The requests to one container."""

from pathlib import Path
from typing import Any, cast

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError
from azure.core.paging import PageIterator
from azure.storage.blob import BlobProperties, ContainerClient

from pz_core.connectors.api import Context
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.files.stores.objects.client import (
    PART_BYTES,
    SILENCE_SECONDS,
    Document,
    Listed,
    Page,
)

_BLOCKS_AT_ONCE = 4
_MAY_NOT_LIST = ("AuthorizationPermissionMismatch", "AuthorizationResourceTypeMismatch")
_LOST_A_RACE = ("ConditionNotMet", "BlobAlreadyExists", "BlobNotFound")


def code_of(error: HttpResponseError) -> str:
    """Such as BlobNotFound. Empty if the answer has none."""
    response: Any = error.response
    return "" if response is None else str(response.headers.get("x-ms-error-code", ""))


class Container:
    def __init__(self, api: ContainerClient) -> None:
        self._api = api

    def look_up(self, key: str, *, is_guess: bool = False) -> StoredFile | None:
        try:
            blob = self._api.get_blob_client(key).get_blob_properties()
        except HttpResponseError as error:
            if code_of(error) == "BlobNotFound" or (is_guess and error.status_code in (400, 403)):
                return None
            raise
        return None if _is_folder(blob) else StoredFile(key, blob.size, _version(blob))

    def list_page(self, prefix: str, following: str | None, *, by_folder: bool) -> Page:
        listing = self._api.walk_blobs if by_folder else self._api.list_blobs
        pages = cast(PageIterator[Any], listing(prefix, include=["metadata"]).by_page(following))
        objects, folders = [], []
        for entry in next(pages):
            if not isinstance(entry, BlobProperties):
                folders.append(entry.name)
            elif not _is_folder(entry):
                file = StoredFile(entry.name, entry.size, _version(entry))
                objects.append(Listed(file, entry.last_modified.timestamp()))
        return Page(objects, folders, pages.continuation_token)

    def may_hold(self, prefix: str) -> bool:
        try:
            return any(self._api.list_blob_names(name_starts_with=prefix, results_per_page=1))
        except HttpResponseError as error:
            if code_of(error) not in _MAY_NOT_LIST:
                raise
            return True

    def download(self, file: StoredFile, target: Path, context: Context) -> bool:
        try:
            # It would unpack a blob with a Content-Encoding range by range, which cannot work.
            blob = self._api.download_blob(file.key, decompress=False, **_only(file.version))
            with target.open("wb") as copy:
                for chunk in blob.chunks():
                    context.raise_if_cancelled()
                    copy.write(chunk)
                    context.meter.add(size=len(chunk))
        except HttpResponseError as error:
            if error.status_code in (404, 412):
                return False
            raise
        return True

    def upload(self, key: str, source: Path, context: Context) -> None:
        """A large file goes in blocks, which nobody sees until the last request lists them."""
        size = source.stat().st_size
        metered = 0

        def after_a_block(sent: int, _total: int | None) -> None:
            nonlocal metered
            context.meter.add(size=sent - metered)
            metered = sent
            if size > PART_BYTES:  # Or else the one request has succeeded already.
                context.raise_if_cancelled()

        with source.open("rb") as file:
            self._put(
                key,
                file,
                length=size,
                overwrite=True,
                max_concurrency=_BLOCKS_AT_ONCE,
                progress_hook=after_a_block,
            )

    def delete(self, key: str) -> None:
        try:
            self._api.delete_blob(key)
        except HttpResponseError as error:
            if code_of(error) != "BlobNotFound":
                raise

    def read(self, key: str) -> Document | None:
        try:
            blob = self._api.download_blob(key)
        except HttpResponseError as error:
            if code_of(error) != "BlobNotFound":
                raise
            return None
        return Document(blob.readall(), _version(blob.properties))

    def write(self, key: str, content: bytes) -> None:
        self._put(key, content, overwrite=True)

    def write_if_unchanged(self, key: str, content: bytes, version: str | None) -> bool:
        condition = {"overwrite": True, **_only(version)} if version else {"overwrite": False}
        try:
            self._put(key, content, **condition)
        except HttpResponseError as error:
            if code_of(error) not in _LOST_A_RACE:
                raise
            return False
        return True

    def _put(self, key: str, content: Any, **how: Any) -> None:
        # The time for connecting is also all that a request gets for sending its body.
        self._api.upload_blob(
            key, content, validate_content=True, connection_timeout=SILENCE_SECONDS, **how
        )


def _is_folder(blob: BlobProperties) -> bool:
    """Data Lake Storage shows a folder as an empty blob with this mark."""
    marks = {name.lower(): value for name, value in (blob.metadata or {}).items()}
    return marks.get("hdi_isfolder") == "true"


def _version(blob: BlobProperties) -> str:
    """An ETag has quotes in a header, and none in a listing."""
    return blob.etag.strip('"')


def _only(version: str) -> dict[str, Any]:
    return {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified}
