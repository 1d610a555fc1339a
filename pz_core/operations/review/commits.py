"""The project as an earlier commit has it."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pz_core.compiler.compile import compile_loaded
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph
from pz_core.operations.review.copies import copy_out
from pz_core.operations.review.git import Repository
from pz_core.project.loader import Project, load_project
from pz_core.project.targets import DEFAULT_TARGET

_PROJECT_PARTS = ("project.yml", "connections.yml", "pipelines", "macros")


class Commit(NamedTuple):
    repository: Repository
    id: str
    graph: Graph
    differing_files: list[Path]
    """The tracked ones that the checkout has otherwise, under each name that leads to them."""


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
    return Commit(repository, commit, graph, _differing_files(repository, commit))


def _differing_files(repository: Repository, commit: str) -> list[Path]:
    """A submodule is one of them, and so is a link that leads elsewhere."""
    files = [repository.top / path for path in repository.differing_files(commit)]
    links = [repository.top / path for path in repository.links()] if files else []
    targets = {link: Path(os.path.realpath(link)) for link in links}
    through_links = [
        link / file.relative_to(target)
        for link, target in targets.items()
        for file in files
        if file.is_relative_to(target)
    ]
    return [*files, *through_links, *(targets[file] for file in files if file in targets)]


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
    parts = [(own / part).as_posix() for part in _PROJECT_PARTS]
    copy_out(repository, commit, parts, folder, suffixes=(".sql", ".yml", ".yaml"))
    # Many keep this file out of git, and it is then the same for every commit.
    connections, copy = root / "connections.yml", folder / own / "connections.yml"
    if connections.exists() and not os.path.lexists(copy) and repository.ignores(connections):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(connections)
    return folder / own
