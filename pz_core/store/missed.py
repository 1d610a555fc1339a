"""Remembers, outside the store, of which nodes it has missed a newer result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pz_core.graph import Graph, PipelineNode, SourceNode
from pz_core.project.loader import Project
from pz_core.store import names

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.results import Result


class Missed:
    """Each note is an empty file, whose time is all that it says, so that it fits a full disk."""

    def __init__(self, work_dir: Path) -> None:
        self._folder = work_dir / "missed" / f"v{names.FORMAT}"
        self._noted_here: set[str] = set()

    @classmethod
    def of(cls, project: Project, target: str | None = None) -> Self:
        """The notes of the project's own target, or of another."""
        return cls(replace(project, target_name=target or project.target_name).work_dir)

    def start_keeping(self) -> None:
        """From now on, a run with the store off leaves notes too."""
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)

    def note_run_without_store(self, graph: Graph, nodes: set[str]) -> None:
        """For the day on which the store is switched on again."""
        if not self._folder.is_dir():
            return
        written = [each for each in graph.all(SourceNode) if nodes.intersection(each.writers)]
        for node in [*graph.all(SourceNode, nodes), *graph.all(PipelineNode, nodes), *written]:
            self.note(node.name)

    def note(self, node: str) -> None:
        self._noted_here.add(node)
        with suppress(OSError):  # The run already warns that later ones may find older results.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / names.safe(node)).touch()

    def outdates(self, node: str, result: "Result") -> bool:
        try:
            noted_at = (self._folder / names.safe(node)).stat().st_mtime
        except OSError:
            return False
        return result.made_at.timestamp() <= noted_at

    def is_outdated_by_another_run(self, node: str, result: "Result") -> bool:
        return node not in self._noted_here and self.outdates(node, result)
