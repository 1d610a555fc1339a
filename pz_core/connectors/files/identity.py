"""The identity of a set of files, and whether a read's glob can match what a sink writes."""

import glob
import posixpath
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Identity
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.file_names import (
    dataset_folder,
    sample_key,
    written_folder,
    written_pattern,
)
from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.source import Source
from pz_core.connectors.files.write_options import FileWriteOptions

Locate = Callable[[str], str]
"""From a key to the one address of its file."""


class ReadFiles(Identity, kw_only=True):
    fixed: str
    """The address up to the first part that has a wildcard."""
    parts: tuple[str, ...]
    """A glob for each part of the address."""
    may_be_folder: bool
    """Its `path` has no wildcard of its own."""

    def reads_file(self, path: Path) -> bool:
        if path.is_dir():
            return path.is_relative_to(self.fixed) or Path(self.fixed).is_relative_to(path)
        if not path.is_relative_to(self.fixed):
            return False
        if self.name == self.fixed:  # It names a file or a folder.
            return True
        below = path.relative_to(self.fixed).as_posix()
        pattern = self.name.removeprefix(f"{self.fixed}/")
        return matches(pattern, below) or (self.may_be_folder and matches(f"{pattern}/**", below))


class WrittenPart(NamedTuple):
    """One folder or file name in the addresses that a sink writes."""

    pattern: str
    sample: str
    """A typical name that the pattern matches."""
    is_dated: bool = False

    def may_match(self, read: str) -> bool:
        if self.is_dated:  # Any digits may come, so 202* must meet the sample 0000.
            return fnmatchcase(_with_zeros(self.sample), _with_zeros(read))
        return fnmatchcase(self.sample, read) or fnmatchcase(read, self.pattern)


def _with_zeros(text: str) -> str:
    return re.sub("[0-9]", "0", text)


class WrittenFiles(Identity, kw_only=True):
    folder: str
    """With any calendar tokens."""
    fixed: str
    """The folder above those."""
    parts: tuple[WrittenPart, ...]

    def is_read_by(self, read: Identity) -> bool:
        assert isinstance(read, ReadFiles)
        if not (self.fixed.startswith(read.fixed) or read.fixed.startswith(self.fixed)):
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
        if not read.may_be_folder or len(self.parts) <= depth:
            return False
        between = self.parts[depth:-1]
        is_below = _can_meet(read.parts, self.parts[:depth])
        return is_below and all("=" in part.sample for part in between)


def read_identity(source: Source, locate: Locate) -> ReadFiles:
    parts = source.pattern.split("/")
    plain = list(takewhile(lambda part: not glob.has_magic(part), parts))
    wild = parts[len(plain) :]
    fixed = locate("/".join(plain) or ".")
    globs = (*map(glob.escape, fixed.split("/")), *wild)
    may_be_folder = not glob.has_magic(source.dated.text if source.dated else source.pattern)
    name = "/".join([fixed, *wild])
    return ReadFiles(name, fixed=fixed, parts=globs, may_be_folder=may_be_folder)


def written_identity(entity: str, options: FileWriteOptions, locate: Locate) -> WrittenFiles:
    """The name leaves out partitions and strategy, since a `replace` removes the files of all."""
    folder = locate(written_folder(entity, options))
    depth = len(options.hive_columns) + 1 + entity.count("/")
    globs = written_pattern(entity, options).split("/")[-depth:]
    samples = sample_key(entity, options).split("/")[-depth:]
    above = [_folder_part(name, options) for name in folder.split("/")]
    below = [WrittenPart(*pair) for pair in zip(globs, samples, strict=True)]
    return WrittenFiles(
        posixpath.join(folder, f"{entity}.{options.format}"),
        folder=folder,
        fixed=locate(dataset_folder(entity, options)),
        parts=(*above, *below),
    )


def _folder_part(name: str, options: FileWriteOptions) -> WrittenPart:
    if options.dated_folder and (dated := DatedPath.of(name)):
        return WrittenPart(glob.escape(name), dated.with_each_digit_as("0"), is_dated=True)
    return WrittenPart(glob.escape(name), name)


def _can_meet(read: Sequence[str], written: Sequence[WrittenPart]) -> bool:
    """Whether some address matches both the read's globs and the sink's, part by part."""
    if not read or not written:
        return not read and not written
    if read[0] == "**":
        return len(read) == 1 or _can_meet(read[1:], written) or _can_meet(read, written[1:])
    return written[0].may_match(read[0]) and _can_meet(read[1:], written[1:])
