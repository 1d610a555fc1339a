"""Finds the earlier files that a `replace` has to remove."""

import glob
import threading

from pz_core.connectors.api import Context, Write
from pz_core.connectors.files.dataset import Dataset, KeysByStem
from pz_core.connectors.files.file_names import window_patterns, written_folder
from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions


class ReplacedFiles:
    """Lists a folder once for all the windows of a run, since it may hold years of files."""

    def __init__(self) -> None:
        self._listed: dict[tuple[str, str, str], KeysByStem] = {}
        self._lock = threading.Lock()

    def survey(self, store: Store, request: Write[FileWriteOptions], context: Context) -> None:
        """List the folder. Call it before publishing, so that a denied listing changes nothing."""
        dataset = Dataset(store, request.entity, request.options)
        place = _place(store, request)
        with self._lock:  # Windows are written at the same time.
            if place not in self._listed:
                dataset.require_reach()
                self._listed[place] = dataset.keys_by_stem()
                dataset.warn_of_other_layout(self._listed[place], context)

    def find(
        self, store: Store, request: Write[FileWriteOptions], published: set[str]
    ) -> list[str]:
        """The other files of the entity or its window, whichever options wrote them."""
        if request.window_name is None:
            found = Dataset(store, request.entity, request.options).keys_by_stem()[request.entity]
        else:
            found = self._of_window(store, request)
        # A disk that ignores case lists a new file under its folder's old spelling.
        respelled = {key.lower() for key in published - found}
        others = [key for key in found - published if key.lower() not in respelled]
        return sorted(key for key in others if any(store.find(glob.escape(key))))

    def _of_window(self, store: Store, request: Write[FileWriteOptions]) -> set[str]:
        by_stem = self._listed[_place(store, request)]
        found = by_stem[f"{request.entity}-{request.window_name}"]
        if request.options.partition_by:
            # Since the listing, another run may have written this window into other partitions.
            found = found | {key for each in window_patterns(request) for key in store.keys(each)}
        return found


def _place(store: Store, request: Write[FileWriteOptions]) -> tuple[str, str, str]:
    """What tells one dataset from another: its folder, its entity and its format."""
    folder = store.address(written_folder(request.entity, request.options))
    return folder, request.entity, request.options.format
