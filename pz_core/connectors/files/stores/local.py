"""The localfiles connector, and its store: a folder on a local disk."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Literal

import duckdb
from pydantic import Field

from pz_core import disk
from pz_core.connectors.api import (
    Abilities,
    ConnectionOptions,
    Context,
    ExactVersion,
    Read,
    Stage,
    Write,
)
from pz_core.connectors.files.connector import FILE_STRATEGIES, FileConnector
from pz_core.connectors.files.file_names import dataset_folder
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.store import StoredFile, why_unwritable
from pz_core.connectors.files.stores.scratch import checksum_of
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import Text

LARGE_BYTES = 2**20
"""Anything smaller is copied whole, which costs nothing and leaves staging complete."""
_LONGEST_WAIT_SECONDS = 0.05
"""For a file that was written a moment ago to become old enough for its stamp to be proof."""


class LocalOptions(ConnectionOptions):
    root: Text = Field(default=".", description="A folder, relative to the project.")


class LocalFiles(FileConnector[LocalOptions]):
    abilities = Abilities(strategies=FILE_STRATEGIES)
    connection_options = LocalOptions

    @cached_property
    def _store(self) -> "LocalStore":
        return LocalStore(self.project_dir, self.options.root)

    def store(self, options: FileReadOptions | FileWriteOptions) -> "LocalStore":
        return self._store

    def canonical(self, address: str) -> str:
        return os.path.realpath(address).replace(os.sep, "/")

    def check_write(self, request: Write[FileWriteOptions], stage: Stage) -> None:
        folder = dataset_folder(request.entity, request.options)
        if reason := disk.why_unwritable(Path(self._store.address(folder)) / request.token):
            message = f"cannot write in {self._store.label(folder)}: {reason}"
            raise ConnectorError(Code.ACCESS_DENIED, message, "check the path and its permissions")
        super().check_write(request, stage)

    def shortcut(
        self, request: Read[FileReadOptions]
    ) -> Literal["in_place", "used_columns"] | None:
        files = self.files(request)
        if sum(file.size for file in files) < LARGE_BYTES:
            return None
        file_format = request.options.for_files(files).file_format
        return "in_place" if file_format == "parquet" else "used_columns"


class LocalStore:
    def __init__(self, project_dir: Path, root: str) -> None:
        self._project_dir = project_dir
        self._root = project_dir / Path(root).expanduser()
        self._swept: set[str] = set()

    def find(self, pattern: str) -> Iterator[StoredFile]:
        root = str(self._root)
        # Path.is_file raises when a glob is longer than a file name may be.
        if os.path.isfile(self._root / pattern):  # noqa: PTH113
            keys = iter([pattern.replace(os.sep, "/")])
        else:
            keys = self.keys(pattern)
        for key in keys:
            with suppress(FileNotFoundError, NotADirectoryError):
                found = os.stat(os.path.join(root, key))  # noqa: PTH116, PTH118 - thrice as fast
                if stat.S_ISREG(found.st_mode):
                    yield StoredFile(key, found.st_size, str(found.st_mtime_ns))

    def keys(self, pattern: str) -> Iterator[str]:
        # Unlike Path.glob, this passes over hidden names, and so over our own drafts.
        for name in glob.iglob(pattern, root_dir=str(self._root), recursive=True):  # noqa: PTH207
            yield name.replace(os.sep, "/")

    def out_of_reach(self, pattern: str) -> Iterator[str]:
        """The closed folders and broken links on the way, which a glob passes over in silence."""
        whole = PurePosixPath(pattern)
        folders = whole.parents[:-1]  # The last parent is the root itself.
        for step in (whole, *folders):
            searched = step if step.name == "**" else step.parent
            rights = os.R_OK | os.X_OK if _has_wildcard(step.name) else os.X_OK
            for key in self.keys(f"{searched}/"):
                if _is_closed(self._root / key, rights):
                    yield key
            yield from (key for key in self.keys(str(step)) if _is_broken(self._root / key))

    def may_have_folder(self, folder: str) -> bool:
        return os.path.isdir(self._root / folder)  # noqa: PTH112 - Path's raises if it is closed

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        return [self._root / file.key for file in files]

    def stamp(self, file: StoredFile) -> disk.Stamp | None:
        found = disk.stamp(self._root / file.key)
        if found is None or (found.size, str(found.modified_ns)) != (file.size, file.version):
            return None
        return found

    def exact_version(self, files: Sequence[StoredFile], context: Context) -> ExactVersion | None:
        stamps = self._stamps(files)
        if stamps is None:
            return None
        wait = max((stamp.seconds_until_settled() for stamp in stamps.values()), default=0)
        if wait > _LONGEST_WAIT_SECONDS:
            return None
        context.sleep(wait)
        return {address: str(stamp) for address, stamp in stamps.items()}

    def written_version(self, files: Sequence[StoredFile]) -> ExactVersion | None:
        stamps = self._stamps(files)
        if stamps is None or any(stamp.is_coarse for stamp in stamps.values()):
            return None
        return {address: str(stamp) for address, stamp in stamps.items()}

    def checksums(self, files: Sequence[StoredFile], stage: Stage) -> list[str]:
        return [self._checksum(file) for file in files]

    def _checksum(self, file: StoredFile) -> str:
        try:
            return checksum_of(self._root / file.key)
        except OSError as error:
            label = self.label(file.key)
            message = f"cannot read {label}: {error.strerror}"
            raise ConnectorError(
                Code.ACCESS_DENIED, message, "check its permissions", file=label
            ) from None

    def _stamps(self, files: Sequence[StoredFile]) -> dict[str, disk.Stamp] | None:
        """By address. None if one of them has changed since it was found."""
        stamps = {self.address(file.key): stamp for file in files if (stamp := self.stamp(file))}
        return stamps if len(stamps) == len(files) else None

    @contextmanager
    def drafting(self, folder: str, token: str, stage: Stage) -> Iterator[Path]:
        try:
            if folder not in self._swept:  # Once a run, since it lists the whole folder.
                self._swept.add(folder)
                disk.remove_abandoned_drafts(self._root / folder)
            # Beside the targets, since a rename is atomic only within one file system.
            with disk.draft_folder(self._root / folder, token) as drafts:
                yield drafts
        except OSError as error:
            raise self._unwritable(folder, error.strerror or str(error)) from None
        except duckdb.IOException as error:
            reason = why_unwritable(error, token)
            if reason is None:  # It is about a file that a view reads.
                raise
            raise self._unwritable(folder, reason) from None

    def publish(self, draft: Path, key: str, context: Context) -> None:
        target = self._root / key
        disk.make_folder(target.parent)
        disk.publish(draft, target)

    def remove(self, key: str) -> None:
        file = self._root / key
        file.unlink(missing_ok=True)
        with suppress(OSError):  # Stops at the first Hive folder that still holds something.
            for folder in takewhile(lambda parent: "=" in parent.name, file.parents):
                folder.rmdir()

    def label(self, key: str) -> str:
        path = Path(self.address(key))
        if path.is_relative_to(self._project_dir):
            path = path.relative_to(self._project_dir)
        return path.as_posix()

    def address(self, key: str) -> str:
        return os.path.normpath(self._root / key)

    def _unwritable(self, folder: str, reason: str) -> ConnectorError:
        return ConnectorError(
            Code.STORAGE,
            f"cannot write in the folder {self.label(folder)}: {reason}",
            "check that it is a folder, that you may write in it, and that its disk has room",
        )


def _has_wildcard(pattern: str) -> bool:
    return glob.escape(pattern) != pattern


def _is_closed(folder: Path, rights: int) -> bool:
    return os.access(folder, os.F_OK) and not os.access(folder, rights)


def _is_broken(link: Path) -> bool:
    return os.path.lexists(link) and not os.access(link, os.F_OK)
