"""Finds the earlier files that a `replace` has to remove."""

import glob
import threading

from pz_core.connectors.api import Stage, Write
from pz_core.connectors.files.dataset import Dataset, KeysByStem
from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.file_names import dataset_folder, partitions_pattern


class ReplacedFiles:
    """Lists a folder once for all the windows of a run, since it may hold years of files."""

    def __init__(self) -> None:
        self._listed: dict[tuple[str, str, str], KeysByStem] = {}
        self._lock = threading.Lock()

    def survey(self, store: Store, request: Write[FileWriteOptions], stage: Stage) -> None:
        """Comes first, so that nothing is published beside old files that cannot be found."""
        dataset, place = Dataset(store, request.entity, request.options), _place(store, request)
        with self._lock:  # Windows are written at the same time.
            if place not in self._listed:
                dataset.require_reach()
                self._listed[place] = dataset.keys_by_stem()
                dataset.warn_of_other_layout(self._listed[place], stage)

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
        found = self._listed[_place(store, request)][f"{request.entity}-{request.window_name}"]
        if request.options.partition_by:
            # Since the listing, another run may have written this window into other partitions.
            found = found | set(store.keys(partitions_pattern(request)))
        return found


def _place(store: Store, request: Write[FileWriteOptions]) -> tuple[str, str, str]:
    entity, options = request.entity, request.options
    return store.address(dataset_folder(entity, options)), entity, options.format
