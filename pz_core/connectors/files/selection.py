"""Decides which files a read's `path` stands for."""

import glob
import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from pz_core.connectors.files.date_limits import DateLimits
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

# What Spark, Hive and Hadoop leave beside their output. They skip every name that begins with an
# underscore, but people also give such names to data, as in _date=2024-01-01.
_WORK_FOLDERS = ("_temporary", "_spark_metadata", "_tmp.*", "_task_tmp.*", "__magic*")
_MARKER_FILES = (
    "_SUCCESS",
    "_started_[0-9]*",
    "_committed_*[0-9]",
    "_metadata",
    "_common_metadata",
    "~$*.xlsx",  # Excel's, while the workbook is open.
)


class Selection(Frozen, kw_only=True):
    files: list[StoredFile]
    """The files to read, sorted."""
    leftovers: list[StoredFile]
    """Files that matched, and are a job's unfinished work, its markers or its empty parts."""
    subfolders: Sequence[str] = ()
    """The folders within a folder that are no partitions of it, and so are not read."""
    is_folder: bool = False
    """`path` has no wildcard, and names a folder for these files or some of them."""
    searched: Sequence[str] = ()
    """The globs that were looked for."""
    unpadded: str | None = None
    """A file that calendar tokens would match if its numbers had their leading zeros."""

    def of_another_kind(self) -> StoredFile | None:
        """In a folder, a file whose extension is not the usual one there, such as a backup."""
        if not self.is_folder or not self.files:
            return None
        [(usual, _)] = Counter(map(_extension, self.files)).most_common(1)
        return next((file for file in self.files if _extension(file) != usual), None)

    def unpacked_twin(self) -> StoredFile | None:
        """A file that is there in compressed form too."""
        packed = {_unpacked(file.key) for file in self.files if _unpacked(file.key) != file.key}
        return next((file for file in self.files if file.key in packed), None)

    def sign_of_uncommitted_parts(self) -> StoredFile | None:
        """A log of Spark's streams or of Databricks, which leave failed parts among the rest."""
        keys = {file.key for file in self.leftovers}
        for file in self.leftovers:
            is_open = "_started_" in file.key and (
                file.key.replace("_started_", "_committed_") not in keys
            )
            if is_open or "_spark_metadata/" in file.key:
                return file
        return None


def select_files(store: Store, pattern: str) -> Selection:
    """The file of that name, those that the glob matches, or those of the folder."""
    found = sorted(set(store.find(pattern)))
    if found or glob.has_magic(pattern):
        return _selection(found, pattern, searched=[pattern])
    found, subfolders = _folder_contents(store, [pattern], is_wanted=lambda key: True)
    selection = _selection(found, pattern, searched=_all_below([pattern]))
    return replace(selection, subfolders=subfolders, is_folder=True)


def select_dated_files(
    store: Store, path: DatedPath, limits: DateLimits | None, *, may_be_folders: bool
) -> Selection:
    """As `select_files`, for each date within the limits. One may be a file, another a folder."""
    searched = limits.globs() if limits else [path.with_each_digit_as()]
    globs = [path.loose_glob]
    if limits:
        globs = list(dict.fromkeys([*searched, *limits.unpadded_globs()]))
    others = []

    def is_wanted(key: str) -> bool:
        if path.digits_of(key) is None:
            others.append(key)
            return False
        return limits is None or limits.covers(key)

    found = {file for each in globs for file in store.find(each) if is_wanted(file.key)}
    in_folders: list[StoredFile] = []
    subfolders: list[str] = []
    if may_be_folders:
        in_folders, subfolders = _folder_contents(store, globs, is_wanted)
        searched = [*searched, *_all_below(searched)]
    return replace(
        _selection(sorted({*found, *in_folders}), path.text, searched),
        subfolders=subfolders,
        is_folder=bool(in_folders),
        unpadded=next(filter(path.matches_but_for_zeros, sorted(others)), None),
    )


def _all_below(folders: Sequence[str]) -> list[str]:
    return [posixpath.join(folder, "**") for folder in folders]


def _selection(found: list[StoredFile], pattern: str, searched: Sequence[str]) -> Selection:
    named = [part for part in pattern.split("/") if part.startswith("_")]
    leftovers = {file for file in found if _is_leftover(file.key, named)}
    empty_parts = _empty_parts(found)
    if len(leftovers | empty_parts) < len(found):
        leftovers |= empty_parts
    return Selection(
        files=[file for file in found if file not in leftovers],
        leftovers=sorted(leftovers),
        searched=searched,
    )


def _folder_contents(
    store: Store, folders: Sequence[str], is_wanted: Callable[[str], bool]
) -> tuple[list[StoredFile], list[str]]:
    """The files in the folders and their Hive folders, and the names of their other folders."""
    files = set()
    others = set()
    for folder in folders:
        prefix = posixpath.join(posixpath.normpath(folder), "").removeprefix("./")
        for file in _everything_below(store, prefix):
            if not is_wanted(file.key):
                continue
            *below, _ = file.key.split("/")[prefix.count("/") :]
            plain = [name for name in below if "=" not in name]
            if plain and not _matches_any(plain[0], _WORK_FOLDERS):
                others.add(plain[0])
            else:
                files.add(file)
    return sorted(files), sorted(others)


def _everything_below(store: Store, prefix: str) -> list[StoredFile]:
    try:
        return list(store.find(f"{prefix}**"))
    except ConnectorError as error:
        # Whoever may read and not list is still to be told that their one file is missing.
        may_be_a_file = prefix != "" and not glob.has_magic(prefix)
        if error.problems[0].code == Code.ACCESS_DENIED and may_be_a_file:
            return []
        raise


def _is_leftover(key: str, named: Sequence[str]) -> bool:
    """Whether it is a job's work or marker, and none of the `named` parts of `path` asks for it."""
    if not key.startswith("_") and "/_" not in key and "~$" not in key:
        return False  # The quick way out, for nearly every file.
    *folders, name = key.split("/")
    suspects = [folder for folder in folders if _matches_any(folder, _WORK_FOLDERS)]
    if _matches_any(name, _MARKER_FILES):
        suspects.append(name)
    return any(not _matches_any(suspect, named) for suspect in suspects)


def _empty_parts(files: Sequence[StoredFile]) -> set[StoredFile]:
    """Spark's parts with no rows, which have no bytes. _SUCCESS tells them from a failed copy."""
    keys = {file.key for file in files}
    parts = set()
    for file in files:
        if file.size == 0:
            folder, name = posixpath.split(file.key)
            if name.startswith("part-") and posixpath.join(folder, "_SUCCESS") in keys:
                parts.add(file)
    return parts


def _extension(file: StoredFile) -> str:
    _, extension = posixpath.splitext(_unpacked(file.key.lower()))
    return extension


def _unpacked(key: str) -> str:
    return key.removesuffix(".gz").removesuffix(".zst")


def _matches_any(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
