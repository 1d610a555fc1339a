"""Copies files out of a commit, with all that their links and submodules lead to."""

import os
import posixpath
from pathlib import Path, PurePosixPath

from pz_core.operations.review.git import LINK, SUBMODULE, Repository


def copy_out(
    repository: Repository, commit: str, paths: list[str], folder: Path, suffixes: tuple[str, ...]
) -> None:
    """These files, and those in these folders that have one of the suffixes."""
    entries = repository.entries(commit, paths)
    if above := {each.as_posix() for path in paths for each in PurePosixPath(path).parents[:-1]}:
        on_the_way = repository.entries(commit, sorted(above), below=False)
        entries += [e for e in on_the_way if e.path in above and e.mode in (LINK, SUBMODULE)]
    entries = [entry for entry in entries if not os.path.lexists(folder / entry.path)]
    wanted = [
        entry
        for entry in entries
        if entry.mode == LINK or entry.path in paths or entry.path.lower().endswith(suffixes)
    ]
    repository.check_out([entry for entry in wanted if entry.mode != SUBMODULE], folder)
    for entry in entries:
        copy = folder / entry.path
        if entry.mode == SUBMODULE:
            copy_out(Repository(repository.top / entry.path), entry.object_id, [], copy, suffixes)
        elif copy.is_symlink():
            written = posixpath.join(posixpath.dirname(entry.path), copy.readlink())
            target = posixpath.normpath(written)
            if posixpath.isabs(target) or target.partition("/")[0] == "..":
                copy.unlink()  # It leads out of the repository, to what is there now.
                copy.symlink_to(repository.top / target)
            else:
                copy_out(repository, commit, [target], folder, suffixes)
