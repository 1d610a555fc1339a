"""Finds the earlier files that a `replace` has to remove."""

import glob
import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Iterator

from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.naming import dataset_folder, partitions_pattern
from pz_core.connectors.protocol import Write

_KeysByStem = dict[str, set[str]]


class ReplacedFiles:
    """Lists a folder once for all the windows of a run, since it may hold years of files."""

    def __init__(self) -> None:
        self._listed: dict[tuple[str, str, str], _KeysByStem] = {}
        self._lock = threading.Lock()

    def find(
        self, store: Store, request: Write[FileWriteOptions], published: set[str]
    ) -> list[str]:
        """The other files of the entity or its window, whichever options wrote them."""
        if request.window_name is None:
            found = list_entity(store, request)[request.entity]
        else:
            found = self._of_window(store, request)
        # A disk that ignores case lists a new file under its folder's old spelling.
        respelled = {key.lower() for key in published - found}
        others = [key for key in found - published if key.lower() not in respelled]
        return sorted(key for key in others if any(store.find(glob.escape(key))))

    def _of_window(self, store: Store, request: Write[FileWriteOptions]) -> set[str]:
        entity, options = request.entity, request.options
        dataset = (store.address(dataset_folder(entity, options)), entity, options.format)
        stem = f"{entity}-{request.window_name}"
        with self._lock:  # Windows are written at the same time.
            if dataset not in self._listed:
                self._listed[dataset] = list_entity(store, request)
            found = self._listed[dataset][stem]
        if options.partition_by:
            # Since the listing, another run may have written this window into other partitions.
            found = found | set(store.keys(partitions_pattern(request)))
        return found


def list_entity(store: Store, request: Write[FileWriteOptions]) -> _KeysByStem:
    """A file's stem is the entity and any window, without an append's token."""
    entity, file_format = request.entity, request.options.format
    folder = dataset_folder(entity, request.options)
    prefix = "" if folder == "." else posixpath.join(folder, "")
    ours = re.compile(
        rf"{re.escape(prefix)}(?:[^/=]+=[^/]*/)*"
        rf"(?P<stem>{re.escape(entity)}[^/]*?)(?:-[0-9a-f]{{32}})?\.{file_format}"
    )
    by_stem: _KeysByStem = defaultdict(set)
    for key in _keys_like(store, prefix, f"{glob.escape(entity)}*.{file_format}"):
        if found := ours.fullmatch(key):
            by_stem[found["stem"]].add(key)
    return by_stem


def _keys_like(store: Store, prefix: str, name: str) -> Iterator[str]:
    for pattern in (name, f"*=*/**/{name}"):
        yield from map(posixpath.normpath, store.keys(glob.escape(prefix) + pattern))
