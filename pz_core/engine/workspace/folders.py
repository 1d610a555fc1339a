"""The folders that runs leave in the work folder, and their sweeping."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from pz_core.project.loader import Project

KEPT_RUNS = 100
RESULTS_FILE = "run_results.json"
_LOCK = ".live"
_STAGING_FILES = ("staging*.duckdb", "staging*.duckdb.wal")
_STAGED_ROWS = "staging.rows"
_TEMPORARY_FOLDERS = ("spill", "scratch")


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%dT%H%M%S}Z-{secrets.token_hex(4)}"


@contextmanager
def live_run_folder(project: Project, run_id: str, step: str | None) -> Iterator[Path]:
    """A new folder that no sweep touches while the block lasts, or until the process dies."""
    runs = project.work_dir / "runs"
    runs.mkdir(parents=True, exist_ok=True)
    with _housekeeping(project):
        folder = _make_folder(runs / _folder_name(run_id), step)
        lock = FileLock(folder / _LOCK, thread_local=False)
        lock.acquire()
    try:
        yield folder
    finally:
        _remove_temporary(folder)
        lock.release()


def _folder_name(text: str) -> str:
    return re.sub("[^A-Za-z0-9_-]", "_", text)[:150]


def _make_folder(run: Path, step: str | None) -> Path:
    """Each attempt has a folder of its own, even when it repeats an id."""
    for attempt in count(1):
        if step is not None:
            folder = run / f"{_folder_name(step)}-{attempt}"
        elif attempt > 1:
            folder = run / f"attempt-{attempt}"
        else:
            folder = run
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def sweep(project: Project) -> None:
    """Remove all but the newest staging files, and the whole folders of much older runs."""
    retention = project.settings.retention
    if retention is None:
        return
    with _housekeeping(project):
        runs = sorted(_run_folders(project), key=_changed_at)
        for run in runs[: -max(KEPT_RUNS, retention.keep_last)]:
            if _is_finished(run):
                shutil.rmtree(run)
        staged = _folders_with(project, "staging.duckdb")
        for folder in staged[: -retention.keep_last]:
            if not is_live(folder):
                _remove_temporary(folder)
                _remove_staging(folder)


def remove_finished(project: Project) -> tuple[int, int]:
    """Remove compiled output and finished runs. Returns how many runs went and stayed."""
    shutil.rmtree(project.work_dir / "target", ignore_errors=True)
    runs = project.work_dir / "runs"
    if not runs.is_dir():
        return 0, 0
    with _housekeeping(project):
        folders = _run_folders(project)
        finished = [run for run in folders if _is_finished(run)]
        for run in finished:
            shutil.rmtree(run)
    return len(finished), len(folders) - len(finished)


def results_newest_first(project: Project) -> list[Path]:
    """The files of results of those runs that had no steps."""
    files = (project.work_dir / "runs").glob(f"*/{RESULTS_FILE}")
    return sorted(files, key=_changed_at, reverse=True)


def _run_folders(project: Project) -> list[Path]:
    return [folder for folder in (project.work_dir / "runs").iterdir() if folder.is_dir()]


def _is_finished(run: Path) -> bool:
    return not any(is_live(lock.parent) for lock in run.rglob(_LOCK))


def _folders_with(project: Project, name: str) -> list[Path]:
    """The folders of runs and step attempts that hold a file of this name, oldest first."""
    runs = project.work_dir / "runs"
    files = [*runs.glob(f"*/{name}"), *runs.glob(f"*/*/{name}")]
    return [file.parent for file in sorted(files, key=_changed_at)]


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns


def _housekeeping(project: Project) -> FileLock:
    """Keeps a sweep from seeing a folder between its creation and its lock."""
    return FileLock(project.work_dir / "runs" / ".housekeeping", poll_interval=0.005)


def is_live(folder: Path) -> bool:
    """Whether the run that made the folder is still going."""
    try:
        with FileLock(folder / _LOCK, blocking=False):
            return False
    except Timeout:
        return True


def _remove_staging(folder: Path) -> None:
    for pattern in _STAGING_FILES:
        for file in folder.glob(pattern):
            file.unlink(missing_ok=True)
    shutil.rmtree(folder / _STAGED_ROWS, ignore_errors=True)


def _remove_temporary(folder: Path) -> None:
    for name in _TEMPORARY_FOLDERS:
        shutil.rmtree(folder / name, ignore_errors=True)
