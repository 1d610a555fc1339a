"""A prefix in a bucket."""

import posixpath
import re
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from pz_core.connectors.api import Stage
from pz_core.connectors.files.stores.protocol import StoredFile, why_unwritable
from pz_core.connectors.files.stores.s3.client import Client, answer_of
from pz_core.connectors.files.stores.s3.listing import find_objects
from pz_core.connectors.files.stores.s3.transfers import download, several_at_once, upload
from pz_core.errors import Code, ConnectorError


class S3Store:
    """A key that starts with a slash is below the bucket, and any other below the prefix."""

    def __init__(self, client: Client, root: str | None) -> None:
        self._client = client
        self._bucket, _, prefix = (root or "").partition("/")
        self._prefix = prefix and f"{prefix}/"

    def find(self, pattern: str) -> Iterator[StoredFile]:
        prefix, below = self._split(pattern)
        if not prefix + below:
            return
        with self._calling(pattern) as api:
            for file in find_objects(api, self._bucket, prefix, below):
                key = "/" * pattern.startswith("/") + file.key.removeprefix(prefix)
                yield file._replace(key=key)

    def keys(self, pattern: str) -> Iterator[str]:
        return (file.key for file in self.find(pattern))

    def out_of_reach(self, pattern: str) -> Iterator[str]:
        """Nothing, since a listing that is denied is an error."""
        return iter(())

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        def fetch_one(file: StoredFile) -> Path:
            # A key may be no legal file name, but its ending says how it is compressed.
            ending = re.search(r"(\.[a-zA-Z0-9]{1,8}){0,2}$", file.key)
            target = Path(f"{stage.scratch_file()}{ending[0] if ending else ''}")
            with self._calling(file.key) as api:
                download(api, self._bucket, file._replace(key=self._whole(file.key)), target, stage)
            return target

        with _using_scratch():
            return several_at_once(fetch_one, files)

    def stamp(self, file: StoredFile) -> Hashable:
        """`fetch` gives a private copy of the version that was found, or fails."""
        return file.version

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

    def publish(self, draft: Path, key: str, stage: Stage) -> None:
        with self._calling(key) as api:
            upload(api, self._bucket, self._whole(key), draft, stage)

    def remove(self, key: str) -> None:
        with self._calling(key) as api:
            api.delete_object(Bucket=self._bucket, Key=self._whole(key))

    def check(self) -> None:
        with self._calling(".") as api:
            try:
                api.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
            except api.exceptions.ClientError as error:
                # The server accepted the key, which needs no right to list for exact paths.
                if answer_of(error)[1] != "AccessDenied":
                    raise

    def label(self, key: str) -> str:
        return self.address(key)

    def address(self, key: str) -> str:
        return f"s3://{self._bucket}/{''.join(self._split(key))}".removesuffix("/")

    def _split(self, path: str) -> tuple[str, str]:
        """The prefix that a path is below, and the rest. To S3, a dot is a name like any other."""
        if {".", ".."} & set(path.split("/")):
            path = posixpath.normpath(path)
        if path.startswith("/"):
            return "", path[1:]
        return self._prefix, "" if path == "." else path

    def _whole(self, key: str) -> str:
        return key[1:] if key.startswith("/") else self._prefix + key

    def _calling(self, key: str) -> AbstractContextManager[Any]:
        if not self._bucket:
            hint = "give the connection a `root`, or the entity a `bucket`"
            raise ConnectorError(Code.BAD_OPTION, "no bucket is named", hint)
        return self._client.calling(self.address(key))


@contextmanager
def _using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _no_room(error.strerror or str(error)) from None


def _no_room(reason: str) -> ConnectorError:
    message = f"cannot keep a file in the work folder: {reason}"
    return ConnectorError(Code.STORAGE, message, "check that its disk has room")
