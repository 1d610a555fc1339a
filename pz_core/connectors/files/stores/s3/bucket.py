"""The requests to one bucket, in the S3 protocol."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pz_core.connectors.api import Context
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.files.stores.objects.client import (
    AT_ONCE,
    PART_BYTES,
    Document,
    Listed,
    Page,
)

# Another writer got there first. A missing object fails an If-Match with 404.
_LOST_A_RACE = (404, 409, 412)


class Answer(NamedTuple):
    status: int
    code: str
    """Such as NoSuchBucket. Empty if the answer has none, as that to a HEAD never does."""


def answer_of(error: Any) -> Answer:
    """What the server said, from a `ClientError`."""
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = error.response.get("Error", {}).get("Code") or ""
    if code == str(status):  # botocore's stand-in for a missing code.
        code = ""
    return Answer(status, code)


class S3Bucket:
    def __init__(self, api: Any, name: str) -> None:
        self.api = api
        self._name = name

    def look_up(self, key: str, *, is_guess: bool = False) -> StoredFile | None:
        try:
            found = self.api.head_object(Bucket=self._name, Key=key)
        except self.api.exceptions.ClientError as error:
            if answer_of(error).status not in (400, 403, 404):
                raise
            # Only the answer to a GET has a body, which tells why there is no object.
            found = None if is_guess else self._get(key)
            if found is None:
                return None
            found["Body"].close()
        return StoredFile(key, found["ContentLength"], found["ETag"])

    def list_page(self, prefix: str, following: str | None, *, by_folder: bool) -> Page:
        request = {"Bucket": self._name, "Prefix": prefix}
        if by_folder:
            request["Delimiter"] = "/"
        if following:
            request["ContinuationToken"] = following
        page = self.api.list_objects_v2(**request)
        return Page(
            objects=[_listed(each) for each in page.get("Contents", ())],
            folders=[each["Prefix"] for each in page.get("CommonPrefixes", ())],
            following=page["NextContinuationToken"] if page.get("IsTruncated") else None,
        )

    def may_hold(self, prefix: str) -> bool:
        try:
            listing = self.api.list_objects_v2(Bucket=self._name, Prefix=prefix, MaxKeys=1)
        except self.api.exceptions.ClientError as error:
            # The server accepted the key, which needs no right to list for exact paths.
            if answer_of(error).code != "AccessDenied":
                raise
            return True
        return bool(listing.get("Contents"))

    def download(self, file: StoredFile, target: Path, context: Context) -> bool:
        """boto3's `download_file` takes no `IfMatch`, and so would fetch any version."""
        try:
            found = self.api.get_object(Bucket=self._name, Key=file.key, IfMatch=file.version)
        except self.api.exceptions.ClientError as error:
            if answer_of(error).status in (404, 412):
                return False
            raise
        with closing(found["Body"]) as body, target.open("wb") as copy:
            for chunk in body.iter_chunks(2**20):
                context.raise_if_cancelled()
                copy.write(chunk)
                context.meter.add(size=len(chunk))
        return True

    def upload(self, key: str, source: Path, context: Context) -> None:
        """boto3 sends a large file in parts, and discards them if it fails or is cancelled."""
        from boto3.s3.transfer import TransferConfig

        def while_sending(sent: int) -> None:
            context.meter.add(size=sent)
            context.raise_if_cancelled()

        size = source.stat().st_size
        if size <= PART_BYTES:
            # The callback could report one request as cancelled after it had succeeded.
            self.write(key, source.read_bytes())
            context.meter.add(size=size)
            return
        config = TransferConfig(
            multipart_threshold=PART_BYTES,
            multipart_chunksize=PART_BYTES,
            max_concurrency=AT_ONCE,
            preferred_transfer_client="classic",  # The other one ignores how our client is set up.
        )
        try:
            # Unlike `upload_file`, this leaves the server's status and code in the error.
            with source.open("rb") as file:
                self.api.upload_fileobj(
                    file, self._name, key, Config=config, Callback=while_sending
                )
        except Exception:
            # botocore takes what the callback raises for a network error.
            context.raise_if_cancelled()
            raise

    def delete(self, key: str) -> None:
        with suppress(self.api.exceptions.NoSuchKey):  # Google's answer. Amazon's is a success.
            self.api.delete_object(Bucket=self._name, Key=key)

    def read(self, key: str) -> Document | None:
        found = self._get(key)
        return Document(found["Body"].read(), found["ETag"]) if found else None

    def write(self, key: str, content: bytes) -> None:
        self.api.put_object(Bucket=self._name, Key=key, Body=content)

    def write_if_unchanged(self, key: str, content: bytes, version: str | None) -> bool:
        unchanged = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            self.api.put_object(Bucket=self._name, Key=key, Body=content, **unchanged)
        except self.api.exceptions.ClientError as error:
            answer = answer_of(error)
            if answer.status in _LOST_A_RACE and answer.code != "NoSuchBucket":
                return False
            raise
        return True

    def _get(self, key: str) -> Any:
        try:
            return self.api.get_object(Bucket=self._name, Key=key)
        except self.api.exceptions.NoSuchKey:
            return None


def _listed(entry: dict[str, Any]) -> Listed:
    file = StoredFile(entry["Key"], entry["Size"], entry["ETag"])
    return Listed(file, entry["LastModified"].timestamp())
