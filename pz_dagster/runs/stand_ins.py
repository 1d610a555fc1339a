"""The assets that a run did not select, and whose stored results stood in."""

from dataclasses import dataclass, field

from pz_core import NodeFinished
from pz_core.errors import listed
from pz_dagster.specs.mapping import AssetMapping


@dataclass(frozen=True)
class StandIns:
    mapping: AssetMapping
    selected: frozenset[str]
    """By any step of the run."""
    _notes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each node, the stand-ins whose rows reach it, each with a note on its age."""

    def add(self, event: NodeFinished) -> None:
        notes = self._above(event.name)
        if event.reused and event.notices and event.name not in self.selected:
            notes[self.mapping.label(event.name)] = "; ".join(event.notices)
        self._notes[event.name] = notes

    def above(self, name: str) -> str:
        """In words. Empty if there are none."""
        return listed([f"{label}: {note}" for label, note in self._above(name).items()], "; ")

    def _above(self, name: str) -> dict[str, str]:
        notes: dict[str, str] = {}
        for parent in self.mapping.graph.nodes[name].upstream:
            notes |= self._notes.get(parent, {})
        return notes
