"""Makes one result for each node out of those of its tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pz_core.engine.events import NodeFinished

_MOST_RANGES = 10


class Tally:
    def __init__(self, tasks: Mapping[str, int], waits: Mapping[str, Sequence[str]]) -> None:
        self._expected = tasks
        self._waits = waits
        self._results: dict[str, list[NodeFinished]] = {name: [] for name in tasks}
        self._held: list[str] = []
        self._reported: set[str] = set()

    def add(self, result: NodeFinished) -> Iterator[NodeFinished]:
        """The nodes that can report now: after their last task, and after their parents."""
        self._results[result.name].append(result)
        if len(self._results[result.name]) == self._expected[result.name]:
            self._held.append(result.name)
        while due := [n for n in self._held if self._reported.issuperset(self._waits[n])]:
            for name in due:
                self._held.remove(name)
                self._reported.add(name)
                yield _combined(self._results.pop(name))


def _combined(results: list[NodeFinished]) -> NodeFinished:
    if len(results) == 1:
        return results[0]
    order = ("failed", "skipped", "success")
    worst = min(results, key=lambda result: (order.index(result.status), not result.rows))
    counts = [result.rows for result in results if result.rows is not None]
    ranges = sorted({each for result in results for each in result.ranges})
    if len(ranges) > _MOST_RANGES:
        ranges = [ranges[0], f"and {len(ranges) - 2} more", ranges[-1]]
    return replace(
        worst,
        rows=sum(counts) if counts else None,
        duration_ms=sum(result.duration_ms for result in results),
        notices=tuple(dict.fromkeys(each for result in results for each in result.notices)),
        warnings=tuple(dict.fromkeys(each for result in results for each in result.warnings)),
        ranges=tuple(ranges),
    )
