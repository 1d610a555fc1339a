"""A folder on an SFTP server. All that it tells of a file's version is its size and its second."""

import glob
import posixpath
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pz_core.connectors.api import Context, ExactVersion, Stage
from pz_core.connectors.files.store import StoredFile, changed_while_read
from pz_core.connectors.files.stores.scratch import (
    checksum_of,
    drafting_in_scratch,
    place_for_copy,
    using_scratch,
)
from pz_core.connectors.files.stores.sftp import transfers
from pz_core.connectors.files.stores.sftp.listing import NO_TIME, Listing, OutOfReach, stored_file
from pz_core.connectors.files.stores.sftp.options import SftpOptions
from pz_core.connectors.files.stores.sftp.sessions import Sessions
from pz_core.errors import ConnectorError

if TYPE_CHECKING:
    from paramiko import SFTPClient

QUIET_SECONDS = 2
"""The grain of the coarsest file times."""
_SURELY_PAST_SECONDS = 24 * 3600
"""More than a server's clock is wrong by, even if it takes local time for UTC."""


class SftpStore:
    def __init__(self, sessions: Sessions, options: SftpOptions) -> None:
        self._sessions = sessions
        self._login = f"{options.username}@{options.server}"
        # The protocol knows no `~`, and a relative path starts at home.
        is_at_home = options.root == "~" or options.root.startswith("~/")
        self._root = posixpath.normpath(f".{options.root[1:]}" if is_at_home else options.root)
        self._listing = Listing(self._using, self._root)
        self._copies: dict[StoredFile, Path] = {}
        self._folders_made: set[str] = set()
        self._temporary: str | None = None

    def find(self, pattern: str) -> Iterator[StoredFile]:
        if "[" in pattern and (named := self._named(pattern)):
            return iter([named])
        found = (each for each in self._listing.walk(pattern) if isinstance(each, StoredFile))
        return iter(dict.fromkeys(found))  # Two `**` can reach one file in two ways.

    def _named(self, key: str) -> StoredFile | None:
        """A name such as a[1].csv does not match itself as a glob."""
        try:
            return self._listing.file_at(key)
        except ConnectorError as error:
            if error.transient:
                raise
            return None  # As for a glob that is longer than a name may be.

    def keys(self, pattern: str) -> Iterator[str]:
        return (file.key for file in self.find(pattern))

    def out_of_reach(self, pattern: str) -> Iterator[str]:
        return (each.key for each in self._listing.walk(pattern) if isinstance(each, OutOfReach))

    def may_have_folder(self, folder: str) -> bool:
        with self._using(folder) as sftp, suppress(PermissionError):
            return transfers.exists(sftp, self._path(folder))
        return True

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        """A file is fetched only once the second in which it was found is over.

        Any later write then changes its time, whatever the server's clock says. So one that still
        has its size and time after the download is the version that was found.
        """
        missing = [file for file in files if file not in self._copies]
        if not all(map(_is_old, missing)):
            stage.sleep(max(self._listing.last_looked + QUIET_SECONDS - time.monotonic(), 0))
        for file in missing:
            self._copies[file] = self._download(file, stage)
        return [self._copies[file] for file in files]

    def _download(self, file: StoredFile, stage: Stage) -> Path:
        stage.raise_if_cancelled()
        path, target = self._path(file.key), place_for_copy(file.key, stage)
        with (
            using_scratch(),
            target.open("wb") as copy,
            self._using(file.key) as sftp,
            suppress(FileNotFoundError),
        ):
            transfers.download(sftp, path, file.size, copy, stage)
            if copy.tell() == file.size and stored_file(file.key, sftp.stat(path)) == file:
                return target
        raise changed_while_read(self.label(file.key), transient=True)

    def stamp(self, file: StoredFile) -> Hashable:
        """Always the same, since `fetch` gives a private copy of the version that was found."""
        return file.version

    def exact_version(self, files: Sequence[StoredFile], context: Context) -> ExactVersion | None:
        """For a mirror, which would otherwise have to fetch every file each time.

        It misses a file that is given other bytes of the same size, and then its old time again.
        """
        if any(file.version == NO_TIME for file in files):
            return None
        return {self.address(file.key): f"{file.size} {file.version}" for file in files}

    def written_version(self, files: Sequence[StoredFile]) -> None:
        return None

    def checksums(self, files: Sequence[StoredFile], stage: Stage) -> list[str]:
        return [checksum_of(copy) for copy in self.fetch(files, stage)]

    @contextmanager
    def drafting(self, folder: str, token: str, stage: Stage) -> Iterator[Path]:
        self._temporary = _temporary_key(folder, token)
        with drafting_in_scratch(stage) as drafts:
            yield drafts

    def publish(self, draft: Path, key: str, context: Context) -> None:
        assert self._temporary is not None, "only a draft can be published"
        temporary = self._path(self._temporary)
        self._listing.forget()
        with self._using(key) as sftp:
            self._make_folder(sftp, posixpath.dirname(self._path(key)))
            try:
                transfers.upload(sftp, draft, temporary, context)
                transfers.rename(sftp, temporary, self._path(key), self.label(key))
            except TimeoutError:
                raise
            except Exception:
                with suppress(Exception):  # The first error is the one to report.
                    sftp.remove(temporary)
                raise

    def _make_folder(self, sftp: "SFTPClient", path: str) -> None:
        if path in self._folders_made or path in ("", "/"):
            return
        if not transfers.exists(sftp, path):
            self._make_folder(sftp, posixpath.dirname(path))
            try:
                sftp.mkdir(path)
            except TimeoutError:
                raise
            except OSError:
                if not transfers.exists(sftp, path):  # Another write may have made it meanwhile.
                    raise
        self._folders_made.add(path)

    def remove(self, key: str) -> None:
        self._listing.forget()
        with self._using(key) as sftp, suppress(FileNotFoundError):
            sftp.remove(self._path(key))
        hive_folders = takewhile(lambda folder: "=" in folder.name, PurePosixPath(key).parents)
        with suppress(ConnectorError):  # Stops at the first that still holds something.
            for folder in map(str, hive_folders):
                with self._using(folder) as sftp:
                    sftp.rmdir(self._path(folder))

    def remove_upload(self, folder: str, token: str) -> None:
        """That of an interrupted write, whose rename can then no longer succeed."""
        key = _temporary_key(folder, token)
        if self._listing.stat(key):
            self.remove(key)

    def remove_abandoned_uploads(self, folder: str) -> None:
        """Those of killed processes. It needs rights that a write can do without."""
        with suppress(ConnectorError):
            for file in self.find(_temporary_key(glob.escape(folder), "?" * 32)):
                if _is_old(file):
                    self.remove(file.key)

    def check(self) -> None:
        """Raise if the server or the credentials are wrong."""
        self.may_have_folder(".")

    def label(self, key: str) -> str:
        return self.address(key)

    def address(self, key: str) -> str:
        path = self._path(key)
        if not path.startswith("/"):
            path = f"/~/{path}".removesuffix("/.")  # As curl writes a path that starts at home.
        return f"sftp://{self._login}{path}"

    def _path(self, key: str) -> str:
        return posixpath.normpath(posixpath.join(self._root, key))

    def _using(self, key: str) -> AbstractContextManager["SFTPClient"]:
        return self._sessions.using(self.address(key))


def _temporary_key(folder: str, token: str) -> str:
    """A write sends its files one after the other, each under this name."""
    return posixpath.join(folder, f".pz-{token}.tmp")


def _is_old(file: StoredFile) -> bool:
    return file.version != NO_TIME and int(file.version) < time.time() - _SURELY_PAST_SECONDS
