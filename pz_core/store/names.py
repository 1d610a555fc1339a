"""Where each thing is on a shelf."""

import re
from typing import TYPE_CHECKING

from pz_core.connectors.api import digest
from pz_core.store.slots import Slot

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.results import DataFile, Result

FORMAT = 1
"""Each format has a folder of its own, so a release never meets the files of a later one."""

DATA, INDEX, MIRRORS, RUNS = "data", "index", "mirrors", "runs"
FOLDERS = (INDEX, MIRRORS, RUNS, DATA)
SWEEP = "sweep"


def of_file(file: "DataFile") -> str:
    return f"{DATA}/{file.name}"


def of_files(result: "Result") -> set[str]:
    return {of_file(file) for file in result.files()}


def of_history(slot: Slot) -> str:
    if slot.window is None:
        return f"{INDEX}/{safe(slot.node)}"
    return f"{of_windows(slot.node)}/{slot.window}"


def of_windows(node: str) -> str:
    return f"{INDEX}/{safe(node)}.windows"


def of_mirror(source: str) -> str:
    return f"{MIRRORS}/{safe(source)}"


def of_run(run_id: str) -> str:
    return f"{RUNS}/{safe(run_id)}"


def of_pin(run_id: str, slot: Slot, key: str) -> str:
    return f"{of_run(run_id)}/{digest([*slot, key])}"


def of_progress(run_id: str) -> str:
    return f"{of_run(run_id)}/progress"


def is_progress(name: str) -> bool:
    return name.endswith("/progress")


def safe(name: str) -> str:
    """Readable, and distinct also on a disk that ignores case."""
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:80]}-{digest(name)[:12]}"
