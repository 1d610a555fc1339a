"""Makes one result for each node out of those of its tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pz_core.connectors.api import RowChanges, digest
from pz_core.engine.events import NodeFinished
from pz_core.engine.execution.worker import TaskResult
from pz_core.engine.planning.tasks import AnyTask
from pz_core.graph import SourceNode

_MOST_RANGES = 10
_WORST_FIRST = ("failed", "skipped", "success")


class Tally:
    def __init__(self, tasks: Sequence[AnyTask]) -> None:
        self._expected = Counter(task.node.name for task in tasks)
        self._parents = {
            task.node.name: {parent.node.name for parent in task.waits_for} - {task.node.name}
            for task in tasks
        }
        self._results: dict[str, list[TaskResult]] = {name: [] for name in self._expected}
        self._complete: list[str] = []
        """Nodes that have all their results, and wait for a parent to be reported."""
        self._reported: set[str] = set()

    def add(self, result: TaskResult) -> Iterator[NodeFinished]:
        """The nodes that can report now: after their last task, and after their parents."""
        node = result.task.node.name
        self._results[node].append(result)
        if len(self._results[node]) == self._expected[node]:
            self._complete.append(node)
        while due := [name for name in self._complete if self._parents[name] <= self._reported]:
            for name in due:
                self._complete.remove(name)
                self._reported.add(name)
                yield _of_node(self._results.pop(name))


def _of_node(results: list[TaskResult]) -> NodeFinished:
    node, reports = results[0].task.node, [result.report for result in results]
    if isinstance(node, SourceNode) and node.is_python_asset:
        # The readers of several windows may each have been given the same rows.
        return _combined(
            list({(each.status, each.data_version): each for each in reports}.values())
        )
    if not node.partitioning:
        return _combined(reports)
    windows = [report for result in results for report in _by_window(result)]
    windows.sort(key=lambda report: report.window.name if report.window else "")
    return replace(_combined(reports), windows=tuple(windows))


def _by_window(result: TaskResult) -> Iterator[NodeFinished]:
    task, report, output = result.task, result.report, result.output
    if task.window or len(task.all_windows) == 1:
        yield replace(report, window=task.window or task.all_windows[0])
        return
    for window in task.all_windows:  # A source, which is read once for them all.
        own = replace(report, window=window, rows=None, sample=None, ranges=())
        if output and (described := output.by_window.get(window.name)):
            own = replace(own, rows=described.rows, sample=described.sample)
        if output and (stored := output.results.get(window.name)):
            own = replace(own, data_version=stored.version)
        yield own


def _combined(results: list[NodeFinished]) -> NodeFinished:
    if len(results) == 1:
        return results[0]
    # Among equals, one with rows has a sample to show.
    worst = min(results, key=lambda result: (_WORST_FIRST.index(result.status), not result.rows))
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
        is_final=worst.is_final and all(each.is_final for each in results if each.error),
        reused=all(result.reused for result in results),
        data_version=_one_version({result.data_version for result in results}),
        changes=_summed([result.changes for result in results if result.changes]),
    )


def _summed(changes: list[RowChanges]) -> RowChanges | None:
    """Only a sink has several, one for each window."""
    if not changes:
        return None
    return RowChanges(
        inserted=sum(each.inserted for each in changes),
        updated=sum(each.updated for each in changes),
        deleted=sum(each.deleted for each in changes),
    )


def _one_version(versions: set[str | None]) -> str | None:
    if None in versions:
        return None
    if len(versions) == 1:
        return versions.pop()
    return digest(sorted(map(str, versions)))
