"""What a sensor has given up on, until a change reaches it or someone else runs it."""

from dataclasses import dataclass

from pz_dagster.triggers.reach import Reach
from pz_dagster.triggers.sensor_cursor import Undone
from pz_dagster.triggers.sensor_past import Past


@dataclass(frozen=True)
class Backlog:
    by_culprit: dict[str, Undone]
    """The cursor's own."""
    reach: Reach
    past: Past

    @property
    def nodes(self) -> set[str]:
        return {name for each in self.by_culprit.values() for name in each.nodes}

    def add(self, culprits: set[str], among: set[str], since: float) -> set[str]:
        """Returns them with all that they hold back."""
        held: set[str] = set()
        for culprit in self.reach.in_order(culprits):
            if culprit not in held:
                nodes = among & self.reach.held_back_by({culprit})
                self.by_culprit[culprit] = Undone(nodes=sorted(nodes), since=since)
                held |= nodes
        return held

    def forget_what_has_run(self) -> None:
        for culprit, undone in list(self.by_culprit.items()):
            undone.nodes = [name for name in undone.nodes if not self._has_run(name, undone)]
            if not any(map(self.reach.key_of, undone.nodes)):
                del self.by_culprit[culprit]

    def take_reached_by(self, stale: set[str]) -> set[str]:
        """All of each failure that these touch, or a mart would read a failed asset's old rows."""
        reached = [name for name, each in self.by_culprit.items() if stale.intersection(each.nodes)]
        return {name for culprit in reached for name in self.by_culprit.pop(culprit).nodes}

    def _has_run(self, name: str, undone: Undone) -> bool:
        key = self.reach.key_of(name)
        return key is not None and self.past.is_materialized_since(key, undone.since)
