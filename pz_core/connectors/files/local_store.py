"""A folder on a local disk."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pz_core import disk
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.stage import Stage


class LocalStore:
    def __init__(self, project_dir: Path, root: str) -> None:
        self._project_dir = project_dir
        self._root = project_dir / Path(root).expanduser()

    def find(self, pattern: str) -> Iterator[StoredFile]:
        root = str(self._root)
        exact = (self._root / pattern).is_file()
        # Unlike Path.glob, this passes over hidden names, and so over our own drafts.
        keys = [pattern] if exact else glob.iglob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        for key in keys:
            with suppress(FileNotFoundError):
                found = os.stat(os.path.join(root, key))  # noqa: PTH116, PTH118 - thrice as fast
                if stat.S_ISREG(found.st_mode):
                    yield StoredFile(
                        key.replace(os.sep, "/"), found.st_size, str(found.st_mtime_ns)
                    )

    def fetch(self, file: StoredFile, stage: Stage) -> Path:
        return self._root / file.key

    @contextmanager
    def draft(self, key: str, token: str, stage: Stage) -> Iterator[Path]:
        target = self._root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, since a rename is atomic only within one file system.
        draft = target.with_name(f".pz-{token}.tmp")
        try:
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()

    def publish(self, draft: Path, key: str, stage: Stage) -> None:
        disk.publish(draft, self._root / key)

    def label(self, key: str) -> str:
        path = Path(self.address(key))
        inside = path.is_relative_to(self._project_dir)
        return (path.relative_to(self._project_dir) if inside else path).as_posix()

    def address(self, key: str) -> str:
        return os.path.normpath(self._root / key)
