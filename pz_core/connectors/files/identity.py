"""The identity of a set of files, and whether a read's glob can match what a sink writes."""

import glob
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Identity
from pz_core.connectors.files.file_names import dataset_folder, sample_key, written_pattern
from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.write_options import FileWriteOptions

Locate = Callable[[str], str]
"""From a key to the one address of its file."""


@dataclass(frozen=True, kw_only=True)
class ReadFiles(Identity):
    fixed: str
    """The address up to the first part that has a wildcard."""
    parts: tuple[str, ...]
    """A glob for each part of the address."""

    def reads_file(self, path: Path) -> bool:
        if path.is_dir():
            return path.is_relative_to(self.fixed) or Path(self.fixed).is_relative_to(path)
        if not path.is_relative_to(self.fixed):
            return False
        if self.name == self.fixed:  # It names a file or a folder.
            return True
        below = path.relative_to(self.fixed).as_posix()
        return matches(self.name.removeprefix(f"{self.fixed}/"), below)


class WrittenPart(NamedTuple):
    """One folder or file name in the addresses that a sink writes."""

    pattern: str
    sample: str
    """A typical name that the pattern matches."""


@dataclass(frozen=True, kw_only=True)
class WrittenFiles(Identity):
    folder: str
    parts: tuple[WrittenPart, ...]

    def is_read_by(self, read: Identity) -> bool:
        assert isinstance(read, ReadFiles)
        if not (self.folder.startswith(read.fixed) or read.fixed.startswith(self.folder)):
            return False
        return _can_meet(read.parts, self.parts) or self._is_in_folder_of(read)

    def wider_names(self) -> list[str]:
        """A `replace` takes the files of its entity in all the Hive folders below its own.

        A folder itself is the name of a Delta table that lies there.
        """
        names, folder = [self.folder], self.folder
        while "=" in posixpath.basename(folder):
            folder = posixpath.dirname(folder)
            names += [folder, posixpath.join(folder, self.name.removeprefix(f"{self.folder}/"))]
        return names

    def _is_in_folder_of(self, read: ReadFiles) -> bool:
        """Whether the read names a folder that holds these files, or their Hive folders."""
        depth = len(read.parts)
        if read.name != read.fixed or len(self.parts) <= depth:
            return False
        between = self.parts[depth:-1]
        is_below = _can_meet(read.parts, self.parts[:depth])
        return is_below and all("=" in part.sample for part in between)


def read_identity(pattern: str, locate: Locate) -> ReadFiles:
    parts = pattern.split("/")
    plain = list(takewhile(lambda part: not glob.has_magic(part), parts))
    wild = parts[len(plain) :]
    fixed = locate("/".join(plain) or ".")
    globs = (*map(glob.escape, fixed.split("/")), *wild)
    return ReadFiles("/".join([fixed, *wild]), fixed=fixed, parts=globs)


def written_identity(entity: str, options: FileWriteOptions, locate: Locate) -> WrittenFiles:
    """The name leaves out partitions and strategy, since a `replace` removes the files of all."""
    folder = locate(dataset_folder(entity, options))
    depth = len(options.partition_by) + 1 + entity.count("/")
    globs = written_pattern(entity, options).split("/")[-depth:]
    samples = sample_key(entity, options).split("/")[-depth:]
    above = [WrittenPart(glob.escape(name), name) for name in folder.split("/")]
    below = [WrittenPart(*pair) for pair in zip(globs, samples, strict=True)]
    return WrittenFiles(
        posixpath.join(folder, f"{entity}.{options.format}"),
        folder=folder,
        parts=(*above, *below),
    )


def _can_meet(read: Sequence[str], written: Sequence[WrittenPart]) -> bool:
    """Whether some address matches both the read's globs and the sink's, part by part."""
    if not read or not written:
        return not read and not written
    if read[0] == "**":
        return len(read) == 1 or _can_meet(read[1:], written) or _can_meet(read, written[1:])
    part = written[0]
    agree = fnmatchcase(part.sample, read[0]) or fnmatchcase(read[0], part.pattern)
    return agree and _can_meet(read[1:], written[1:])
