"""The identity of a set of files, and whether a read's glob can match what a sink writes."""

import glob
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile

from pz_core.connectors.api import Identity
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.file_names import dataset_folder, sample_key, written_pattern

Locate = Callable[[str], str]
"""From a key to the one address of its file."""


@dataclass(frozen=True, kw_only=True)
class ReadFiles(Identity):
    fixed: str
    """The address up to the first part that has a wildcard."""
    parts: tuple[str, ...]
    """A glob for each part of the address."""


@dataclass(frozen=True, kw_only=True)
class WrittenFiles(Identity):
    folder: str
    parts: tuple[tuple[str, str], ...]
    """For each part of a file's address, a glob and a typical name."""

    def is_read_by(self, read: Identity) -> bool:
        assert isinstance(read, ReadFiles)
        if not (self.folder.startswith(read.fixed) or read.fixed.startswith(self.folder)):
            return False
        return _can_meet(read.parts, self.parts) or self._is_in_folder_of(read)

    def _is_in_folder_of(self, read: ReadFiles) -> bool:
        """A path with no wildcard may be a folder, which is read with its Hive folders."""
        depth = len(read.parts)
        if read.name != read.fixed or len(self.parts) <= depth:
            return False
        between = self.parts[depth:-1]
        is_below = _can_meet(read.parts, self.parts[:depth])
        return is_below and all("=" in sample for _, sample in between)


def read_identity(pattern: str, locate: Locate) -> ReadFiles:
    parts = pattern.split("/")
    plain = list(takewhile(lambda part: not glob.has_magic(part), parts))
    fixed, wild = locate("/".join(plain) or "."), parts[len(plain) :]
    globs = (*map(glob.escape, fixed.split("/")), *wild)
    return ReadFiles("/".join([fixed, *wild]), fixed=fixed, parts=globs)


def written_identity(entity: str, options: FileWriteOptions, locate: Locate) -> WrittenFiles:
    """The name leaves out partitions and strategy, since a `replace` removes the files of all."""
    folder = locate(dataset_folder(entity, options))
    depth = len(options.partition_by) + 1 + entity.count("/")
    globs = written_pattern(entity, options).split("/")[-depth:]
    samples = sample_key(entity, options).split("/")[-depth:]
    above = [(glob.escape(part), part) for part in folder.split("/")]
    return WrittenFiles(
        posixpath.join(folder, f"{entity}.{options.format}"),
        folder=folder,
        parts=(*above, *zip(globs, samples, strict=True)),
    )


def _can_meet(read: Sequence[str], written: Sequence[tuple[str, str]]) -> bool:
    if not read or not written:
        return not read and not written
    if read[0] == "**":
        return len(read) == 1 or _can_meet(read[1:], written) or _can_meet(read, written[1:])
    own_glob, sample = written[0]
    agree = fnmatchcase(sample, read[0]) or fnmatchcase(read[0], own_glob)
    return agree and _can_meet(read[1:], written[1:])
