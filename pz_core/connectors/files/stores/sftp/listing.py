"""Finds the files that a glob matches, by walking a server's folders."""

import glob
import posixpath
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.store import StoredFile
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from paramiko import SFTPAttributes, SFTPClient

NO_TIME = ""
"""The version of a file whose server gives no times."""


class OutOfReach(NamedTuple):
    key: str


class _Entry(NamedTuple):
    key: str
    found: "SFTPAttributes"


def stored_file(key: str, found: "SFTPAttributes") -> StoredFile:
    version = NO_TIME if found.st_mtime is None else str(found.st_mtime)
    return StoredFile(key, found.st_size or 0, version)


class Listing:
    """Lists each folder once, until it is told to `forget`."""

    def __init__(
        self, using: Callable[[str], AbstractContextManager["SFTPClient"]], root: str
    ) -> None:
        """`using` gives a session for requests about a key."""
        self._using = using
        self._root = root
        self._folders: dict[str, list[_Entry]] = {}
        self.last_looked = 0.0
        """When the server last gave a file's size and time, by `time.monotonic`."""

    def forget(self) -> None:
        self._folders.clear()

    def walk(self, pattern: str) -> Iterator[StoredFile | OutOfReach]:
        """A denial before the first wildcard is an error, and a later one is `OutOfReach`."""
        pattern = posixpath.normpath(pattern)
        start = "/" if pattern.startswith("/") else ""
        return self._below(start, pattern.lstrip("/").split("/"))

    def file_at(self, key: str) -> StoredFile | None:
        found = self.stat(key)
        return stored_file(key, found) if found and _is(stat.S_ISREG, found) else None

    def stat(self, key: str) -> "SFTPAttributes | None":
        """Of what a link leads to. None if there is no such thing."""
        with self._using(key) as sftp:
            try:
                found = sftp.stat(posixpath.join(self._root, key))
            except FileNotFoundError:
                return None
        self.last_looked = time.monotonic()
        return found

    def _below(self, folder: str, parts: Sequence[str]) -> Iterator[StoredFile | OutOfReach]:
        part, *rest = parts
        if not glob.has_magic(part):
            yield from self._named(posixpath.join(folder, part), rest)
            return
        if part == "**":
            yield from self._below(folder, rest or ["*"])
        for key, listed in self._entries(folder):
            if matches(part, posixpath.basename(key)):
                try:
                    yield from self._at(key, listed, parts)
                except ConnectorError as error:
                    if error.problems[0].code != Code.ACCESS_DENIED:
                        raise
                    yield OutOfReach(key)

    def _named(self, key: str, rest: Sequence[str]) -> Iterator[StoredFile | OutOfReach]:
        """For a part with no wildcard, whose folder need not be listed."""
        if rest:
            found = list(self._below(key, rest))
        else:
            found = [file] if (file := self.file_at(key)) else []
        if not found and self._is_broken_link(key):
            yield OutOfReach(key)
        yield from found

    def _is_broken_link(self, key: str) -> bool:
        with self._using(key) as sftp:
            try:
                found = sftp.lstat(posixpath.join(self._root, key))
            except TimeoutError:
                raise
            except OSError:  # It is not there, or the server knows nothing of links.
                return False
        return _is(stat.S_ISLNK, found) and self.stat(key) is None

    def _at(
        self, key: str, listed: "SFTPAttributes", parts: Sequence[str]
    ) -> Iterator[StoredFile | OutOfReach]:
        """For an entry whose name matches the first of the `parts`."""
        part, *rest = parts
        is_link = _is(stat.S_ISLNK, listed)
        found = self.stat(key) if is_link or listed.st_mode is None else listed
        if found is None:
            yield OutOfReach(key)
        elif not _is(stat.S_ISDIR, found):
            if not rest and part != "**" and _is(stat.S_ISREG, found):
                yield stored_file(key, found)
        elif part == "**" and is_link:  # It may lead in a circle.
            yield OutOfReach(key)
        elif part == "**":
            yield from self._below(key, parts)
        elif rest:
            yield from self._below(key, rest)

    def _entries(self, folder: str) -> list[_Entry]:
        if folder not in self._folders:
            path = posixpath.join(self._root, folder)
            with self._using(folder or ".") as sftp:
                try:
                    listed = sftp.listdir_attr(path)
                except FileNotFoundError:
                    listed = []
                except (PermissionError, TimeoutError):
                    raise
                except OSError:  # For a file, OpenSSH says "no such file", and others "failure".
                    if not stat.S_ISREG(sftp.stat(path).st_mode or 0):
                        raise
                    listed = []
            self.last_looked = time.monotonic()
            self._folders[folder] = [
                _Entry(posixpath.join(folder, each.filename), each) for each in listed
            ]
        return self._folders[folder]


def _is(kind: Callable[[int], bool], found: "SFTPAttributes") -> bool:
    """An entry that the server gives no kind for is a plain file."""
    return kind(stat.S_IFMT(found.st_mode or 0) or stat.S_IFREG)
