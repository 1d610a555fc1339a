"""Fails a read whose files change under it, since it may have seen parts of two versions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pz_core.connectors.api import Cancelled
from pz_core.connectors.files.store import Store, StoredFile, changed_while_read


class Guard:
    """Remembers the state of some files from before they are read."""

    def __init__(self, store: Store, files: Sequence[StoredFile]) -> None:
        self._store = store
        self._stamps = {file: store.stamp(file) for file in files}

    def confirm_unchanged(self) -> None:
        for file, stamp in self._stamps.items():
            if stamp is None or self._store.stamp(file) != stamp:
                raise changed_while_read(self._store.label(file.key)) from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Confirm when the block ends, even if it failed: a change may have caused its error."""
        try:
            yield
        except Cancelled:
            raise
        except Exception:
            self.confirm_unchanged()
            raise
        self.confirm_unchanged()
