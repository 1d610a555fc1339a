"""The few requests that pz makes of a bucket, whichever cloud it is in."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from pz_core.connectors.api import Context
from pz_core.connectors.files.store import StoredFile

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
PART_BYTES = 8 * 2**20
"""A larger file is sent in parts."""
AT_ONCE = 8


class Listed(NamedTuple):
    file: StoredFile
    changed_at: float
    """By the server's clock."""


class Page(NamedTuple):
    objects: list[Listed]
    folders: list[str]
    """Each is a whole prefix, with its last slash."""
    following: str | None
    """Asks for the next page. Even an empty page may have one."""


class Document(NamedTuple):
    content: bytes
    version: str


class Bucket(Protocol):
    """A key is an object's whole name. The methods raise their library's own errors."""

    def look_up(self, key: str, *, is_guess: bool = False) -> StoredFile | None:
        """None if there is no such object, or if the server refuses a key that `is_guess`."""

    def list_page(self, prefix: str, following: str | None, *, by_folder: bool) -> Page:
        """With `by_folder`, what has a slash after the prefix is given only as its folder."""

    def may_hold(self, prefix: str) -> bool:
        """Whether a key starts so. True also if the credentials are good, and may not list."""

    def download(self, file: StoredFile, target: Path, context: Context) -> bool:
        """Fetch the bytes as they are stored. False if that version is no longer the object's."""

    def upload(self, key: str, source: Path, context: Context) -> None:
        """The object appears in one step, and only if the server has got the right bytes."""

    def delete(self, key: str) -> None:
        """Does nothing if it is gone already."""

    def read(self, key: str) -> Document | None:
        """A small object."""

    def write(self, key: str, content: bytes) -> None: ...

    def write_if_unchanged(self, key: str, content: bytes, version: str | None) -> bool:
        """False if another writer came first. A `version` of None stands for no object."""


class ObjectClient(Protocol):
    """One connection's way to its cloud. It connects on first use, and threads may share it."""

    scheme: ClassVar[str]
    """As in s3://bucket/key."""
    bucket_key: ClassVar[str]
    """The cloud's word for a bucket, which is also the option that names one."""
    versions_follow_bytes: ClassVar[bool]
    """The same bytes, uploaded again, get the same version as a rule."""

    def calling(self, bucket: str, address: str) -> AbstractContextManager[Bucket]:
        """Turns the library's errors within the block into `ConnectorError`, about `address`."""
