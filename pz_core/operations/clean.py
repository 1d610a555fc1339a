"""`pz clean`."""

import tempfile
from pathlib import Path

from pz_core.engine.workspace.folders import remove_finished
from pz_core.errors import Problem, ProjectError
from pz_core.project.loader import load_project
from pz_core.store.shelf import StoreUnusable


def clean_work_folder(project_dir: Path, target: str | None) -> tuple[int, int]:
    """Returns how many runs were removed, and how many are still going.

    The project need not compile.
    """
    return remove_finished(load_project(project_dir.resolve(), problems=[], target=target))


def clean_store(project_dir: Path, target: str | None) -> tuple[int, list[str]]:
    """Returns how many runs are still going, whose files stay until a later run's sweep.

    Also returns the sources whose mirrors stay, since they are data.
    """
    from pz_core.store.location import open_store  # Other commands do not pay for these.
    from pz_core.store.mirrors import all_mirrors
    from pz_core.store.sweep import empty_store

    problems: list[Problem] = []
    project = load_project(project_dir.resolve(), problems, target)
    # With a mistake in these, it could be another store that is emptied.
    if wrong := [each for each in problems if each.file in ("project.yml", "connections.yml")]:
        raise ProjectError(*wrong)
    store = open_store(project, borrows=False)
    try:
        with tempfile.TemporaryDirectory() as scratch, store.visit(Path(scratch)):
            visitors = empty_store(store)
            return visitors, sorted(mirror.source for _, mirror in all_mirrors(store) if mirror)
    except StoreUnusable as error:
        raise store.unusable(error) from None
