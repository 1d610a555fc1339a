"""The files that an entity's sink has written, under its present options or earlier ones."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.naming import ANY_WINDOW, dataset_folder
from pz_core.connectors.stage import Stage
from pz_core.errors import Code, ConnectorError

KeysByStem = dict[str, set[str]]
"""A file's stem is the entity and any window, without an append's token."""


class Dataset:
    """Those of one format, in the sink's folder and in the Hive folders below it."""

    def __init__(self, store: Store, entity: str, options: FileWriteOptions) -> None:
        self._store, self._entity, self._options = store, entity, options
        folder = dataset_folder(entity, options)
        prefix = "" if folder == "." else posixpath.join(folder, "")
        name = f"{glob.escape(entity)}*.{options.format}"
        self._partitions = f"{glob.escape(prefix)}*=*/**"
        self._globs = [glob.escape(prefix) + name, f"{self._partitions}/{name}"]
        self._key = re.compile(
            rf"{re.escape(prefix)}(?:[^/=]+=[^/]*/)*"
            rf"(?P<stem>{re.escape(entity)}[^/]*?)(?:-[0-9a-f]{{32}})?\.{options.format}"
        )

    def keys_by_stem(self) -> KeysByStem:
        return self._by_stem(key for each in self._globs for key in self._store.keys(each))

    def files(self, stage: Stage | None = None) -> list[StoredFile]:
        """What a read of the entity gets. Those that it passes over are warned of on `stage`."""
        listed = (file for each in self._globs for file in self._store.find(each))
        found = {posixpath.normpath(file.key): file for file in listed}
        by_stem = self._by_stem(found)
        if stage:
            self.warn_of_other_layout(by_stem, stage)
        stems = self._window_stems(by_stem) if self._options.window_column else [self._entity]
        return sorted(found[key] for stem in stems for key in by_stem[stem])

    def warn_of_other_layout(self, by_stem: KeysByStem, stage: Stage) -> None:
        """Only a warning, since a name such as `log-2026-01-03` may be another entity's."""
        if self._options.window_column:
            stems, written = [self._entity], "without"
        else:
            stems, written = self._window_stems(by_stem), "with"
        if first := min((key for stem in stems for key in by_stem[stem]), default=None):
            stage.warn(
                Code.AMBIGUOUS,
                f"{self._store.label(first)} was written {written} a window_column, "
                "and is neither replaced nor read as a part of this entity",
                "remove such files once their rows are written again, or they are there twice",
            )

    def require_reach(self) -> None:
        """A `replace` would take a closed Hive folder for an empty one, and leave its rows."""
        closed = map(posixpath.normpath, self._store.out_of_reach(self._partitions))
        if first := min((key for key in closed if "=" in posixpath.basename(key)), default=None):
            message = f"{self._store.label(first)} cannot be opened, so it cannot be replaced"
            hint = "check its permissions or where it links to"
            raise ConnectorError(Code.ACCESS_DENIED, message, hint)

    def _window_stems(self, by_stem: KeysByStem) -> list[str]:
        pattern = f"{glob.escape(self._entity)}-{ANY_WINDOW}"
        return [stem for stem in by_stem if fnmatchcase(stem, pattern)]

    def _by_stem(self, keys: Iterable[str]) -> KeysByStem:
        by_stem: KeysByStem = defaultdict(set)
        for key in map(posixpath.normpath, keys):
            if found := self._key.fullmatch(key):
                by_stem[found["stem"]].add(key)
        return by_stem
