"""A prefix in a bucket."""

import posixpath
import re
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from pz_core.connectors.api import Context, ExactVersion, Stage
from pz_core.connectors.files.store import StoredFile, why_unwritable
from pz_core.connectors.files.stores.s3.client import Client, answer_of
from pz_core.connectors.files.stores.s3.listing import find_objects
from pz_core.connectors.files.stores.s3.transfers import download, several_at_once, upload
from pz_core.errors import Code, ConnectorError


class S3Store:
    """A key that starts with a slash is below the bucket, and any other below the prefix."""

    def __init__(self, client: Client, root: str | None) -> None:
        self._client = client
        self._bucket, _, prefix = (root or "").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""

    def find(self, pattern: str) -> Iterator[StoredFile]:
        prefix, below = self._split(pattern)
        if not prefix and not below:
            return
        with self._calling(pattern) as api:
            for file in find_objects(api, self._bucket, prefix, below):
                key = file.key.removeprefix(prefix)
                if pattern.startswith("/"):
                    key = f"/{key}"
                yield file._replace(key=key)

    def keys(self, pattern: str) -> Iterator[str]:
        return (file.key for file in self.find(pattern))

    def out_of_reach(self, pattern: str) -> Iterator[str]:
        """Nothing, since a listing that is denied is an error."""
        return iter(())

    def may_have_folder(self, folder: str) -> bool:
        return self._is_empty(folder) is not True

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        def fetch_one(file: StoredFile) -> Path:
            target = Path(f"{stage.scratch_file()}{_ending(file.key)}")
            in_bucket = file._replace(key=self._whole(file.key))
            with self._calling(file.key) as api:
                download(api, self._bucket, in_bucket, target, stage)
            return target

        with _using_scratch():
            return several_at_once(fetch_one, files)

    def stamp(self, file: StoredFile) -> Hashable:
        """Always the same, since `fetch` gives a private copy of the version that was found."""
        return file.version

    def exact_version(self, files: Sequence[StoredFile], context: Context) -> ExactVersion:
        return self.written_version(files)

    def written_version(self, files: Sequence[StoredFile]) -> ExactVersion:
        return {self.address(file.key): f"{file.size} {file.version}" for file in files}

    def checksum(self, file: StoredFile) -> str:
        return f"{file.size} {file.version}"

    @contextmanager
    def drafting(self, folder: str, token: str, stage: Stage) -> Iterator[Path]:
        with _using_scratch():
            drafts = stage.scratch_file()
            drafts.mkdir()
            try:
                yield drafts
            except duckdb.IOException as error:
                reason = why_unwritable(error, drafts.name)
                if reason is None:  # It is about a file that a view reads.
                    raise
                raise _no_room(reason) from None
            finally:
                shutil.rmtree(drafts, ignore_errors=True)

    def publish(self, draft: Path, key: str, context: Context) -> None:
        with self._calling(key) as api:
            upload(api, self._bucket, self._whole(key), draft, context)

    def remove(self, key: str) -> None:
        with self._calling(key) as api:
            api.delete_object(Bucket=self._bucket, Key=self._whole(key))

    def check(self) -> None:
        self._is_empty(".")

    def _is_empty(self, folder: str) -> bool | None:
        """None if the key may not list it."""
        prefix, below = self._split(folder)
        with self._calling(folder) as api:
            try:
                listing = api.list_objects_v2(
                    Bucket=self._bucket, Prefix=prefix + posixpath.join(below, ""), MaxKeys=1
                )
            except api.exceptions.ClientError as error:
                # The server accepted the key, which needs no right to list for exact paths.
                if answer_of(error).code != "AccessDenied":
                    raise
                return None
        return not listing.get("Contents")

    def label(self, key: str) -> str:
        return self.address(key)

    def address(self, key: str) -> str:
        prefix, below = self._split(key)
        return f"s3://{self._bucket}/{prefix}{below}".removesuffix("/")

    def _split(self, path: str) -> tuple[str, str]:
        """The prefix that a path is below, and the rest."""
        if {".", ".."} & set(path.split("/")):  # To S3, these would be names like any other.
            path = posixpath.normpath(path)
        if path.startswith("/"):
            return "", path.removeprefix("/")
        if path == ".":
            return self._prefix, ""
        return self._prefix, path

    def _whole(self, key: str) -> str:
        if key.startswith("/"):
            return key.removeprefix("/")
        return self._prefix + key

    def _calling(self, key: str) -> AbstractContextManager[Any]:
        if not self._bucket:
            hint = "give the connection a `root`, or the entity a `bucket`"
            raise ConnectorError(Code.BAD_OPTION, "no bucket is named", hint)
        return self._client.calling(self.address(key))


def _ending(key: str) -> str:
    """Such as ".csv.gz", which says how a file is compressed. The rest may be no legal name."""
    found = re.search(r"(\.[a-zA-Z0-9]{1,8}){0,2}$", key)
    return found[0] if found else ""


@contextmanager
def _using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _no_room(error.strerror or str(error)) from None


def _no_room(reason: str) -> ConnectorError:
    message = f"cannot keep a file in the work folder: {reason}"
    return ConnectorError(Code.STORAGE, message, "check that its disk has room")
