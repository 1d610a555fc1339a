"""The project as an earlier commit has it."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pz_core.compiler.compile import compile_loaded
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.errors import Code, Problem, ProjectError
from pz_core.graph import Graph
from pz_core.operations.review.git import Repository
from pz_core.project.loader import load_project


class Commit(NamedTuple):
    id: str
    graph: Graph


def compile_commit(present: Graph, ref: str) -> Commit:
    """With the present target, vars, environment and folder, so that only its files differ."""
    project = present.project
    repository = Repository(project.root)
    commit = repository.commit_of(ref)
    with tempfile.TemporaryDirectory() as folder:
        root = repository.copy_project(commit, Path(folder))
        if not (root / "project.yml").exists():
            message = f"{ref} has no project.yml in this folder"
            hint = "name a commit that has the project"
            raise ProjectError(Problem(code=Code.BROKEN_COMMIT, message=message, hint=hint))
        problems: list[Problem] = []
        try:
            earlier = load_project(root, problems, project.target_name)
            earlier = replace(earlier, root=project.root, environment=project.environment)
            return Commit(commit, compile_loaded(earlier, present.var_overrides, NO_RUN, problems))
        except ProjectError as error:
            message = f"the project does not compile at {ref}, for the reasons that follow"
            hint = "name a commit at which it does"
            summary = Problem(code=Code.BROKEN_COMMIT, message=message, hint=hint)
            raise ProjectError(
                summary, *(at_commit(each, ref) for each in error.problems)
            ) from None


def at_commit(problem: Problem, ref: str) -> Problem:
    """With its file named as `git show` takes it, since the line may now be another."""
    return replace(problem, file=problem.file and f"{ref}:{problem.file}")
