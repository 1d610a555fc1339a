"""The files that an entity's sink has written, under its present options or earlier ones."""

import glob
import posixpath
import re
from collections import defaultdict
from fnmatch import fnmatchcase

from pz_core.connectors.api import Context
from pz_core.connectors.files.file_names import (
    ANY_WINDOW,
    folder_pattern,
    written_folder,
    written_pattern,
)
from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.errors import Code, ConnectorError

KeysByStem = dict[str, set[str]]
"""A file's stem is the entity and any window, without an append's token."""


class Dataset:
    """An entity's files of one format, in the sink's folder and the partitions below it."""

    def __init__(self, store: Store, entity: str, options: FileWriteOptions) -> None:
        self._store = store
        self._entity = entity
        self._options = options
        folder = written_folder(entity, options)
        prefix = "" if folder == "." else posixpath.join(folder, "")
        name = f"{glob.escape(entity)}*.{options.format}"
        if options.dated_folder:
            self._globs = [posixpath.join(folder_pattern(entity, options), name)]
            folders = "(?:.*/)"  # The glob has checked them.
        else:
            self._globs = [glob.escape(prefix) + each for each in (name, f"*=*/**/{name}")]
            folders = rf"{re.escape(prefix)}(?:[^/=]+=[^/]*/)*"
        self._key = re.compile(
            rf"{folders}(?P<stem>{re.escape(entity)}[^/]*?)(?:-[0-9a-f]{{32}})?\.{options.format}"
        )

    def keys_by_stem(self) -> KeysByStem:
        by_stem: KeysByStem = defaultdict(set)
        for pattern in self._globs:
            for key in map(posixpath.normpath, self._store.keys(pattern)):
                if stem := self._stem_of(key):
                    by_stem[stem].add(key)
        return by_stem

    def files(self) -> list[StoredFile]:
        """Those that a `replace` of the whole entity takes for its own."""
        found = (file for pattern in self._globs for file in self._store.find(pattern))
        return [file for file in found if self._stem_of(file.key) == self._entity]

    def _stem_of(self, key: str) -> str | None:
        found = self._key.fullmatch(posixpath.normpath(key))
        return found["stem"] if found else None

    def keys_if_allowed(self) -> KeysByStem | None:
        """As `keys_by_stem`, or None if listing is denied. A warning must not fail for that."""
        try:
            return self.keys_by_stem()
        except ConnectorError as error:
            if error.problems[0].code != Code.ACCESS_DENIED:
                raise
            return None

    def warn_of_unread(self, context: Context) -> None:
        """Warn of files that the sink wrote under earlier options.

        They are not read, since they may have another delimiter, or be another sink's.
        """
        by_stem = self.keys_if_allowed()
        if not by_stem:
            return
        pattern = written_pattern(self._entity, self._options)
        stems = [self._entity, *self._window_stems(by_stem)]
        keys = [key for stem in stems for key in by_stem[stem]]
        unread = [key for key in keys if not matches(pattern, key)]
        if unread:
            context.warn(
                Code.AMBIGUOUS,
                f"{self._store.label(min(unread))} is not read, "
                "since the sink now writes other names",
                "if it holds rows of this entity, give the read a `path` that matches them all; "
                "if it is out of date, remove it",
            )

    def warn_of_other_layout(self, by_stem: KeysByStem, context: Context) -> None:
        """Warn of files from before `window_column` was added or removed.

        They are not replaced, since a name such as `log-2026-01-03` may be another entity's.
        """
        if self._options.window_column:
            stems = [self._entity]
            written = "without"
        else:
            stems = self._window_stems(by_stem)
            written = "with"
        keys = [key for stem in stems for key in by_stem[stem]]
        if keys:
            context.warn(
                Code.AMBIGUOUS,
                f"{self._store.label(min(keys))} was written {written} a window_column, "
                "and is not replaced",
                "remove such files once their rows are written again, or they are there twice",
            )

    def require_reach(self) -> None:
        """Refuse a partition that cannot be opened, whose rows a `replace` would leave there."""
        if not self._options.partition_by:
            return
        pattern = written_pattern(self._entity, self._options)
        closed = map(posixpath.normpath, self._store.out_of_reach(pattern))
        is_dated = self._options.dated_folder is not None
        folders = [key for key in closed if is_dated or "=" in posixpath.basename(key)]
        if folders:
            first = min(folders)
            message = f"{self._store.label(first)} cannot be opened, so it cannot be replaced"
            hint = "check its permissions or where it links to"
            raise ConnectorError(Code.ACCESS_DENIED, message, hint)

    def _window_stems(self, by_stem: KeysByStem) -> list[str]:
        pattern = f"{glob.escape(self._entity)}-{ANY_WINDOW}"
        return [stem for stem in by_stem if fnmatchcase(stem, pattern)]
