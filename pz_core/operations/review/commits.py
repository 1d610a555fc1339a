"""The project as an earlier commit has it."""

import os
import posixpath
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pz_core.compiler.compile import compile_loaded
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph
from pz_core.operations.review.git import LINK, SUBMODULE, Repository
from pz_core.project.loader import Project, load_project
from pz_core.project.targets import DEFAULT_TARGET

_PROJECT_PARTS = ("project.yml", "connections.yml", "pipelines", "macros")
_SUFFIXES = (".sql", ".yml", ".yaml")


class Commit(NamedTuple):
    repository: Repository
    id: str
    graph: Graph
    differing_files: list[Path]
    """The tracked ones that the checkout has otherwise."""


def compile_commit(present: Graph, ref: str) -> Commit:
    """With the present target, vars, environment and folder, so that only its files differ."""
    project = present.project
    repository = Repository.around(project.root)
    commit = repository.commit_of(ref)
    with tempfile.TemporaryDirectory() as folder:
        root = _copy_project(repository, commit, project.root, Path(folder))
        if not (root / "project.yml").exists():
            message = f"{ref} has no project.yml in this folder"
            hint = "name a commit that has the project"
            raise ProjectError(Problem(code=Code.BROKEN_COMMIT, message=message, hint=hint))
        problems: list[Problem] = []
        try:
            earlier = _load_like(project, root, problems)
            graph = compile_loaded(earlier, present.var_overrides, NO_RUN, problems)
        except ProjectError as error:
            message = f"the project does not compile at {ref}, for the reasons that follow"
            hint = "name a commit at which it does"
            # Named as `git show` takes them, since their lines may now be others.
            reasons = [replace(p, file=p.file and f"{ref}:{p.file}") for p in error.problems]
            summary = Problem(code=Code.BROKEN_COMMIT, message=message, hint=hint)
            raise ProjectError(summary, *reasons) from None
    differing = [repository.top / path for path in repository.differing_files(commit)]
    return Commit(repository, commit, graph, differing)


def _load_like(present: Project, root: Path, problems: list[Problem]) -> Project:
    """A target that is new since the commit is taken as it is now."""
    earlier = load_project(root, problems, DEFAULT_TARGET)
    targets = {present.target_name: present.target, **earlier.settings.targets}
    settings = earlier.settings.model_copy(update={"targets": targets})
    earlier = replace(
        earlier, root=present.root, environment=present.environment, settings=settings
    )
    return earlier.under_target(present.target_name, problems)


def _copy_project(repository: Repository, commit: str, root: Path, folder: Path) -> Path:
    """Returns the project's folder within the copy."""
    own = root.relative_to(repository.top)
    _copy_texts(repository, commit, [(own / part).as_posix() for part in _PROJECT_PARTS], folder)
    # Many keep this file out of git, and it is then the same for every commit.
    connections, copy = root / "connections.yml", folder / own / "connections.yml"
    if connections.exists() and not os.path.lexists(copy) and repository.ignores(connections):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(connections)
    return folder / own


def _copy_texts(repository: Repository, commit: str, paths: list[str], folder: Path) -> None:
    """The SQL and YAML at or below these paths, also through links and in submodules."""
    above = {parent.as_posix() for path in paths for parent in PurePosixPath(path).parents[:-1]}
    entries = repository.entries(commit, paths)
    if above:
        on_the_way = repository.entries(commit, sorted(above), below=False)
        entries += [entry for entry in on_the_way if entry.mode == SUBMODULE]
    entries = [entry for entry in entries if not os.path.lexists(folder / entry.path)]
    wanted = [
        entry
        for entry in entries
        if entry.mode == LINK or entry.path in paths or entry.path.lower().endswith(_SUFFIXES)
    ]
    repository.check_out([entry for entry in wanted if entry.mode != SUBMODULE], folder)
    for entry in entries:
        copy = folder / entry.path
        if entry.mode == SUBMODULE:
            _copy_texts(Repository(repository.top / entry.path), entry.object_id, [], copy)
        elif copy.is_symlink():
            target = posixpath.normpath(
                posixpath.join(posixpath.dirname(entry.path), copy.readlink())
            )
            if posixpath.isabs(target) or target.partition("/")[0] == "..":
                copy.unlink()  # It leads out of the repository, to what is there now.
                copy.symlink_to(repository.top / target)
            else:
                _copy_texts(repository, commit, [target], folder)
