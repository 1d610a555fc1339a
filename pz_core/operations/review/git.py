"""Copies a project's files out of a git commit, and leaves the checkout as it is."""

import os
import posixpath
import subprocess
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pz_core.errors import Code, Problem, ProjectError

_PROJECT_PARTS = ("project.yml", "connections.yml", "pipelines", "macros")
_SUFFIXES = (".sql", ".yml", ".yaml")
_LINK, _SUBMODULE = "120000", "160000"


class _Entry(NamedTuple):
    mode: str
    object_id: str
    path: str
    """From the top of the repository."""


class Repository:
    def __init__(self, project_root: Path) -> None:
        self._root = project_root
        found = _git(project_root, "rev-parse", "--show-toplevel")
        if found.returncode:
            message = (
                f"{project_root} is in no git checkout, so there is nothing to compare it with"
            )
            hint = "run it in a clone, or commit the project after `git init`"
            if b"not a git repository" not in found.stderr:
                message, hint = _refusal(found), "mend that, until `git status` works there"
            raise _no_commit(message, hint)
        self._top = Path(os.fsdecode(found.stdout.removesuffix(b"\n"))).resolve()

    def commit_of(self, ref: str) -> str:
        arguments = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        found = _git(self._top, *arguments)
        if found.returncode:
            hint = "name a branch, a tag or a commit. A clone in CI may first need `git fetch`"
            raise _no_commit(f"git knows no commit '{ref}'", hint)
        return found.stdout.decode().strip()

    def copy_project(self, commit: str, folder: Path) -> Path:
        """Its SQL and YAML, with what their links lead to. Returns the copy's project folder."""
        own = self._root.relative_to(self._top)
        _Copy(self._top, commit, folder).add([(own / part).as_posix() for part in _PROJECT_PARTS])
        (folder / own).mkdir(parents=True, exist_ok=True)
        # Many keep this file out of git, and it is then the same for every commit.
        connections, copy = self._root / "connections.yml", folder / own / "connections.yml"
        if not os.path.lexists(copy) and connections.exists() and self._ignores(connections.name):
            copy.symlink_to(connections)
        return folder / own

    def _ignores(self, name: str) -> bool:
        return _git(self._root, "check-ignore", "--quiet", name).returncode == 0


class _Copy:
    def __init__(self, top: Path, commit: str, folder: Path) -> None:
        self._top, self._commit, self._folder = top, commit, folder
        self._seen: set[str] = set()

    def add(self, paths: list[str]) -> None:
        """Files, or folders with the SQL and YAML below them."""
        entries = [entry for entry in self._entries(paths) if entry.path not in self._seen]
        self._seen.update(entry.path for entry in entries)
        files = [
            entry
            for entry in entries
            if entry.mode != _SUBMODULE
            and (
                entry.mode == _LINK or entry.path in paths or entry.path.lower().endswith(_SUFFIXES)
            )
        ]
        for entry, content in zip(files, self._contents(files), strict=True):
            copy = self._folder / entry.path
            copy.parent.mkdir(parents=True, exist_ok=True)
            if entry.mode == _LINK:
                self._link(entry.path, os.fsdecode(content))
            else:
                copy.write_bytes(content)
        for entry in entries:
            if entry.mode == _SUBMODULE:
                inner = _Copy(self._top / entry.path, entry.object_id, self._folder / entry.path)
                inner.add([])

    def _link(self, path: str, target: str) -> None:
        """One that leads out of the repository leads to the same place in the copy."""
        within = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if posixpath.isabs(within) or PurePosixPath(within).parts[:1] == ("..",):
            (self._folder / path).symlink_to(self._top / within)
        else:
            (self._folder / path).symlink_to(target)
            self.add([within])

    def _entries(self, paths: list[str]) -> list[_Entry]:
        listing = self._output("ls-tree", "-r", "-z", self._commit, "--", *paths)
        entries = []
        for line in os.fsdecode(listing).split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            mode, _, object_id = facts.split()
            if ".." not in PurePosixPath(path).parts:
                entries.append(_Entry(mode, object_id, path))
        return entries

    def _contents(self, entries: list[_Entry]) -> list[bytes]:
        """Each comes after a line that ends in its size, and is followed by a line break."""
        wanted = "".join(f"{entry.object_id}\n" for entry in entries).encode()
        output, contents, offset = self._output("cat-file", "--batch", given=wanted), [], 0
        for entry in entries:
            start = output.index(b"\n", offset) + 1
            size = output[offset:start].split()[-1]
            if not size.isdigit():
                raise _no_commit(f"git lacks {entry.path} of that commit", "run `git fetch`")
            contents.append(output[start : start + int(size)])
            offset = start + int(size) + 1
        return contents

    def _output(self, *arguments: str, given: bytes | None = None) -> bytes:
        done = _git(self._top, "--literal-pathspecs", *arguments, given=given)
        if done.returncode:
            raise _no_commit(_refusal(done), "fetch that commit, and any submodules of it")
        return done.stdout


def _git(
    folder: Path, *arguments: str, given: bytes | None = None
) -> subprocess.CompletedProcess[bytes]:
    # A hook sets these relative to its own folder, and only English messages can be recognized.
    environment = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            input=given,
            capture_output=True,
            env=environment | {"LC_ALL": "C"},
            check=False,
        )
    except FileNotFoundError:
        raise _no_commit("git is not installed", "install it, and put it on the PATH") from None


def _refusal(done: subprocess.CompletedProcess[bytes]) -> str:
    return f"git says: {done.stderr.decode(errors='replace').strip()}"


def _no_commit(message: str, hint: str) -> ProjectError:
    return ProjectError(Problem(code=Code.NO_COMMIT, message=message, hint=hint))
