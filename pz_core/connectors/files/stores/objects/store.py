"""A prefix in a bucket."""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pz_core.connectors.api import Context, ExactVersion, Stage
from pz_core.connectors.files.store import StoredFile, changed_while_read
from pz_core.connectors.files.stores.objects.client import Bucket, ObjectClient
from pz_core.connectors.files.stores.objects.listing import find_objects
from pz_core.connectors.files.stores.objects.parallel import several_at_once
from pz_core.connectors.files.stores.scratch import (
    checksum_of,
    drafting_in_scratch,
    place_for_copy,
    using_scratch,
)
from pz_core.errors import Code, ConnectorError


class ObjectStore:
    """A key that starts with a slash is below the bucket, and any other below the prefix."""

    def __init__(self, client: ObjectClient, root: str | None) -> None:
        self._client = client
        self._bucket, _, prefix = (root or "").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._copies: dict[StoredFile, Path] = {}

    def find(self, pattern: str) -> Iterator[StoredFile]:
        prefix, below = self._split(pattern)
        if not prefix and not below:
            return
        with self._calling(pattern) as bucket:
            for file in find_objects(bucket, prefix, below):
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
        prefix, below = self._split(folder)
        with self._calling(folder) as bucket:
            return bucket.may_hold(prefix + posixpath.join(below, ""))

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        def fetch_one(file: StoredFile) -> Path:
            target = place_for_copy(file.key, stage)
            in_bucket = file._replace(key=self._whole(file.key))
            with self._calling(file.key) as bucket:
                download(bucket, in_bucket, target, self.address(file.key), stage)
            return target

        missing = [file for file in files if file not in self._copies]
        with using_scratch():
            self._copies.update(zip(missing, several_at_once(fetch_one, missing), strict=True))
        return [self._copies[file] for file in files]

    def stamp(self, file: StoredFile) -> Hashable:
        """Always the same, since `fetch` gives a private copy of the version that was found."""
        return file.version

    def exact_version(self, files: Sequence[StoredFile], context: Context) -> ExactVersion:
        return self.written_version(files)

    def written_version(self, files: Sequence[StoredFile]) -> ExactVersion:
        return {self.address(file.key): f"{file.size} {file.version}" for file in files}

    def checksums(self, files: Sequence[StoredFile], stage: Stage) -> list[str]:
        if self._client.versions_follow_bytes:
            return [f"{file.size} {file.version}" for file in files]
        return [checksum_of(copy) for copy in self.fetch(files, stage)]

    def drafting(self, folder: str, token: str, stage: Stage) -> AbstractContextManager[Path]:
        return drafting_in_scratch(stage)

    def publish(self, draft: Path, key: str, context: Context) -> None:
        context.raise_if_cancelled()
        with self._calling(key) as bucket:
            bucket.upload(self._whole(key), draft, context)

    def remove(self, key: str) -> None:
        with self._calling(key) as bucket:
            bucket.delete(self._whole(key))

    def check(self) -> None:
        """Raise if the server, the credentials or the bucket are wrong."""
        self.may_have_folder(".")

    def label(self, key: str) -> str:
        return self.address(key)

    def address(self, key: str) -> str:
        prefix, below = self._split(key)
        return f"{self._client.scheme}://{self._bucket}/{prefix}{below}".removesuffix("/")

    def _split(self, path: str) -> tuple[str, str]:
        """The prefix that a path is below, and the rest."""
        if {".", ".."} & set(path.split("/")):  # In a bucket, these would be names like any other.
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

    def _calling(self, key: str) -> AbstractContextManager[Bucket]:
        if not self._bucket:
            noun = self._client.bucket_key
            hint = f"give the connection a `root`, or the entity a `{noun}`"
            raise ConnectorError(Code.BAD_OPTION, f"no {noun} is named", hint)
        return self._client.calling(self._bucket, self.address(key))


def download(bucket: Bucket, file: StoredFile, target: Path, label: str, context: Context) -> None:
    """Fetch the version that was listed or fail, so that the fingerprint is that of the rows."""
    context.raise_if_cancelled()
    if not bucket.download(file, target, context) or target.stat().st_size != file.size:
        # An object is replaced in one step, so the next attempt finds a whole one.
        raise changed_while_read(label, transient=True)
