"""Asks git about a project's checkout and its commits, and changes neither."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pz_core.errors import Code, Problem, ProjectError

LINK, SUBMODULE = "120000", "160000"


class Entry(NamedTuple):
    mode: str
    object_id: str
    path: str
    """From the top of the repository, as every path here is."""


class Repository(NamedTuple):
    top: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        found = _git(folder, ["rev-parse", "--show-toplevel"])
        if found.returncode:
            message = f"{folder} is in no git checkout, so there is nothing to compare it with"
            hint = "run it in a clone, or commit the project after `git init`"
            if b"not a git repository" not in found.stderr:
                message, hint = _refusal(found, folder), "mend that, until `git status` works there"
            raise _no_commit(message, hint)
        return cls(Path(os.fsdecode(found.stdout.removesuffix(b"\n"))).resolve())

    def commit_of(self, ref: str) -> str:
        found = _git(
            self.top, ["rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}"]
        )
        if found.returncode:
            hint = "name a branch, a tag or a commit. A clone in CI may first need `git fetch`"
            raise _no_commit(f"git knows no commit '{ref}'", hint)
        return found.stdout.decode().strip()

    def ignores(self, file: Path) -> bool:
        return _git(file.parent, ["check-ignore", "--quiet", file.name]).returncode == 0

    def entries(self, commit: str, paths: Sequence[str], *, below: bool = True) -> list[Entry]:
        """These, or with `below` the files in those that are folders."""
        entries = []
        depth = ["-r"] if below else []
        for line in self._lines(["ls-tree", "-z", *depth, commit, "--", *paths]):
            facts, _, path = line.partition("\t")
            mode, _, object_id = facts.split()
            entries.append(Entry(mode, object_id, path))
        return entries

    def differing_files(self, commit: str) -> list[str]:
        """The tracked ones that the checkout has otherwise than the commit, or lacks."""
        return self._lines(["diff", "--name-only", "-z", "--no-renames", commit, "--"])

    def links(self) -> list[str]:
        """The tracked ones."""
        lines = self._lines(["ls-files", "-z", "--stage"])
        return [line.partition("\t")[2] for line in lines if line.startswith(LINK)]

    def untracked_files(self, folder: str) -> list[str]:
        """Also those that git ignores."""
        return self._lines(["ls-files", "-z", "--others", "--", folder])

    def check_out(self, entries: Sequence[Entry], folder: Path) -> None:
        """Through an index of its own, so that filters such as LFS or git-crypt apply."""
        listed = "".join(f"{each.mode} {each.object_id}\t{each.path}\0" for each in entries)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._lines(["update-index", "-z", "--index-info"], os.fsencode(listed), index)
            self._lines(["checkout-index", "--all", "--force", f"--prefix={folder}/"], None, index)

    def _lines(
        self, arguments: list[str], given: bytes | None = None, env: Mapping[str, str] | None = None
    ) -> list[str]:
        plainly = ["--literal-pathspecs", "--no-optional-locks", "-c", "core.splitIndex=false"]
        done = _git(self.top, [*plainly, *arguments], given, env)
        if done.returncode:
            raise _no_commit(
                _refusal(done, self.top), "fetch that commit, and check out its submodules"
            )
        return os.fsdecode(done.stdout).split("\0")[:-1]


def _git(
    folder: Path,
    arguments: list[str],
    given: bytes | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    # A hook sets these relative to its own folder, and only English messages can be recognized.
    of_hooks = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    inherited = {name: value for name, value in os.environ.items() if name not in of_hooks}
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            input=given,
            capture_output=True,
            env={**inherited, "LC_ALL": "C", **(env or {})},
            check=False,
        )
    except FileNotFoundError:
        raise _no_commit("git is not installed", "install it, and put it on the PATH") from None


def _refusal(done: subprocess.CompletedProcess[bytes], folder: Path) -> str:
    return f"git fails in {folder}: {done.stderr.decode(errors='replace').strip()}"


def _no_commit(message: str, hint: str) -> ProjectError:
    return ProjectError(Problem(code=Code.NO_COMMIT, message=message, hint=hint))
