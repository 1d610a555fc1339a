"""`pz clean`."""

from pathlib import Path

from pz_core.engine.workspace.folders import remove_finished
from pz_core.project.loader import load_project


def clean_work_folder(project_dir: Path, target: str | None) -> tuple[int, int]:
    """Returns how many runs were removed, and how many are still going.

    The project need not compile.
    """
    return remove_finished(load_project(project_dir.resolve(), problems=[], target=target))
