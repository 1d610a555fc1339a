"""Remembers, outside the store, of which nodes it has missed a newer result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from pz_core.project.loader import Project
from pz_core.store import names
from pz_core.store.documents import FORMAT
from pz_core.store.results import Result


class Missed:
    """Each note is an empty file, whose time is all that it says, so that it fits a full disk."""

    def __init__(self, work_dir: Path) -> None:
        self._folder = work_dir / "missed" / f"v{FORMAT}"

    @classmethod
    def of(cls, project: Project, target: str | None = None) -> Self:
        """The notes of the project's own target, or of another."""
        return cls(replace(project, target_name=target or project.target_name).work_dir)

    def note(self, node: str) -> None:
        with suppress(OSError):  # The run already warns that later ones may find older results.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / names.safe(node)).touch()

    def outdates(self, node: str, result: Result) -> bool:
        try:
            noted_at = (self._folder / names.safe(node)).stat().st_mtime
        except OSError:
            return False
        return result.made_at.timestamp() <= noted_at
