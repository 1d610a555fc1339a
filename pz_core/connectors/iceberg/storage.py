"""A table's files, in a folder or in S3, for pz and for the Iceberg library alike.

The library's own ways to a bucket know no cancelling, and let a table's properties redirect them.
"""

import io
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from pyiceberg.avro.decoder import new_decoder
from pyiceberg.avro.file import META_SCHEMA, AvroFileHeader
from pyiceberg.avro.resolver import construct_reader
from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from pz_core import disk
from pz_core.connectors.api import Context
from pz_core.connectors.iceberg.failures import cut_short, gone, parsing, unsupported
from pz_core.connectors.iceberg.s3 import S3
from pz_core.errors import Code, ConnectorError

_READ_AHEAD_BYTES = 2 * 2**20


class Storage(FileIO):
    """For one read or write, which `context` can cancel."""

    def __init__(self, s3: Callable[[], S3], context: Context) -> None:
        super().__init__()
        self._s3 = s3
        self._context = context
        self.recorded_sizes: dict[str, int] = {}
        """By location, for the files of metadata whose size another one states."""

    def find(self, location: str, span: range | None = None) -> bytes | None:
        """Its bytes, or some of them. None if there is no such file."""
        self._context.raise_if_cancelled()
        path = _local_path(location)
        if path is None:
            return self._s3().read(location, span, self._context)
        with _on_disk(path):
            try:
                with path.open("rb") as file:
                    file.seek(span.start if span else 0)
                    return file.read(len(span) if span else -1)
            except FileNotFoundError:
                return None

    def read(self, location: str, span: range | None = None) -> bytes:
        content = self.find(location, span)
        if content is None:
            raise gone(location)
        return content

    def open(self, location: str, size: int) -> BinaryIO:
        """It fetches little more than what is read."""
        return io.BufferedReader(_Ranges(self, location, size), _READ_AHEAD_BYTES)

    def size(self, location: str) -> int | None:
        """None if there is no such file."""
        path = _local_path(location)
        if path is None:
            return self._s3().size(location)
        stamp = disk.stamp(path)
        return stamp.size if stamp else None

    def write(self, location: str, content: bytes) -> None:
        """No reader knows of a new file before the commit, so it need not appear in one step."""
        self._context.raise_if_cancelled()
        path = _local_path(location)
        if path is None:
            self._s3().write(location, content)
            return
        with _creating(path):
            path.write_bytes(content)

    def move_in(self, draft: Path, location: str) -> None:
        self._context.raise_if_cancelled()
        path = _local_path(location)
        if path is None:
            self._s3().upload(draft, location, self._context)
            draft.unlink()
            return
        with _creating(path):
            shutil.move(draft, path)

    def check(self, location: str) -> None:
        if _local_path(location) is None:
            self._s3().check(location)

    def new_input(self, location: str) -> InputFile:
        return _File(self, location)

    def new_output(self, location: str) -> OutputFile:
        return _File(self, location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise NotImplementedError("pz removes none of a table's files")


def given_storage(properties: Mapping[str, Any]) -> Storage:
    """For the library's `py-io-impl`, which can name only something to call."""
    return cast(Storage, properties["storage"])


def _local_path(location: str) -> Path | None:
    """None if it is in S3. Iceberg escapes nothing in a location."""
    found = re.match(r"(\w{2,}):(//(localhost(?=/))?)?", location)
    if found is None:
        return Path(location)
    if found[1] == "file":
        return Path(location[found.end() :])
    if found[1] in ("s3", "s3a", "s3n"):
        return None
    message = f"the table has files at {found[1]}://, which is not supported"
    raise unsupported(message, "pz reaches Iceberg tables in folders and in S3")


@contextmanager
def _on_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        hint = "check who may read and write the table's folder"
        raise ConnectorError(Code.ACCESS_DENIED, f"access to {path} is denied", hint) from None
    except OSError as error:
        hint = "check that the table is in a folder, and that its disk has room"
        raise ConnectorError(Code.STORAGE, f"cannot use {path}: {error.strerror}", hint) from None


@contextmanager
def _creating(path: Path) -> Iterator[None]:
    """The file must be on the disk before a commit names it."""
    with _on_disk(path):
        disk.make_folder(path.parent)
        yield
        disk.sync(path)


class _Ranges(io.RawIOBase):
    def __init__(self, storage: Storage, location: str, size: int) -> None:
        self._storage = storage
        self._location = location
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = start + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        span = range(self._position, min(self._position + len(buffer), self._size))
        content = self._storage.read(self._location, span) if span else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class _File(InputFile, OutputFile):
    """One of metadata, which is read and written whole."""

    def __init__(self, storage: Storage, location: str) -> None:
        super().__init__(location)
        self._storage = storage
        self._written_size: int | None = None

    def __len__(self) -> int:
        return self._written_size or self._storage.size(self.location) or 0

    def exists(self) -> bool:
        return self._storage.size(self.location) is not None

    def open(self, seekable: bool = True) -> InputStream:
        content = self._storage.read(self.location)
        # The library takes a list of files that was cut short for one that names fewer.
        size = self._storage.recorded_sizes.get(self.location, 0)
        if len(content) < size or (not size and _ends_within_a_block(content, self.location)):
            raise cut_short(self.location)
        return cast(InputStream, io.BytesIO(content))

    def to_input_file(self) -> InputFile:
        return self

    def create(self, overwrite: bool = False) -> OutputStream:
        """Every name has a UUID in it, so there is nothing to overwrite."""
        return cast(OutputStream, _Draft(self._keep))

    def _keep(self, content: bytes) -> None:
        self._storage.write(self.location, content)
        self._written_size = len(content)


class _Draft:
    """No `BytesIO`, whose finalizer would close it, and so write what a failure has left."""

    def __init__(self, keep: Callable[[bytes], None]) -> None:
        self._keep = keep
        self._content = io.BytesIO()
        self.write = self._content.write
        self.tell = self._content.tell

    def close(self) -> None:
        self._keep(self._content.getvalue())

    def __enter__(self) -> "_Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _ends_within_a_block(content: bytes, location: str) -> bool:
    if not location.endswith(".avro"):
        return False
    with parsing(location):
        header = construct_reader(META_SCHEMA, {-1: AvroFileHeader}).read(new_decoder(content))
    return not content.endswith(header.sync)
