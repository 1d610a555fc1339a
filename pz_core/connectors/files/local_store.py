"""A folder on a local disk."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import duckdb

from pz_core import disk
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.stage import Stage
from pz_core.errors import Code, ConnectorError
from pz_core.sql import explain_error


class LocalStore:
    def __init__(self, project_dir: Path, root: str) -> None:
        self._project_dir = project_dir
        self._root = project_dir / Path(root).expanduser()

    def find(self, pattern: str) -> Iterator[StoredFile]:
        root = str(self._root)
        # Path.is_file raises when a glob is longer than a file name may be.
        exact = os.path.isfile(self._root / pattern)  # noqa: PTH113
        # Unlike Path.glob, this passes over hidden names, and so over our own drafts.
        keys = [pattern] if exact else glob.iglob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        for key in keys:
            with suppress(FileNotFoundError):
                found = os.stat(os.path.join(root, key))  # noqa: PTH116, PTH118 - thrice as fast
                if stat.S_ISREG(found.st_mode):
                    yield StoredFile(
                        key.replace(os.sep, "/"), found.st_size, str(found.st_mtime_ns)
                    )

    def fetch(self, files: Sequence[StoredFile], stage: Stage) -> list[Path]:
        return [self._root / file.key for file in files]

    @contextmanager
    def drafting(self, folder: str, token: str, stage: Stage) -> Iterator[Path]:
        try:
            # Beside the targets, since a rename is atomic only within one file system.
            with disk.draft_folder(self._root / folder, token) as drafts:
                yield drafts
        except OSError as error:
            raise self._unwritable(folder, error.strerror or str(error)) from None
        except duckdb.IOException as error:
            message = explain_error(error).message
            if token not in message:  # It is about a file that a view reads.
                raise
            raise self._unwritable(folder, message.rpartition(": ")[2]) from None

    def publish(self, draft: Path, key: str, stage: Stage) -> None:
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
        inside = path.is_relative_to(self._project_dir)
        return (path.relative_to(self._project_dir) if inside else path).as_posix()

    def address(self, key: str) -> str:
        return os.path.normpath(self._root / key)

    def _unwritable(self, folder: str, reason: str) -> ConnectorError:
        return ConnectorError(
            Code.STORAGE,
            f"cannot write in the folder {self.label(folder)}: {reason}",
            "check that it is a folder, that you may write in it, and that its disk has room",
        )
