"""The lines at the foot of a terminal that show how far a run has come."""

from collections.abc import Callable
from datetime import timedelta
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pz_core.cli.output import printable
from pz_core.engine.events import Event, NodeFinished, NodeStarted, RunStarted
from pz_core.errors import counted, megabytes
from pz_core.operations import TaskProgress

_BAR_WIDTH = 20
_LEAST_SECONDS = 1
"""A quicker node would only flicker."""


class LiveView:
    """A bar for the run, and below it one for each node that takes long."""

    def __init__(self, task_progress: Callable[[], list[TaskProgress]]) -> None:
        self._task_progress = task_progress
        self._running: dict[str, None] = {}
        self._nodes = Progress(
            SpinnerColumn(),
            BarColumn(bar_width=_BAR_WIDTH),
            TextColumn("{task.completed}/{task.total}"),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, style="dim"),
        )
        self._bar = self._nodes.add_task("", total=1)
        self._live = Live(get_renderable=self._render, transient=True, refresh_per_second=10)

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._nodes.update(self._bar, total=len(event.nodes))
        elif isinstance(event, NodeStarted):
            self._running[event.name] = None
        elif isinstance(event, NodeFinished):
            self._running.pop(event.name, None)
            self._nodes.advance(self._bar)
        names = printable(", ".join(self._running))
        self._nodes.update(self._bar, description=names[: self._live.console.width - 44])

    def print_above(self, text: str) -> None:
        self._live.console.print(Text.from_ansi(text), soft_wrap=True)

    def _render(self) -> RenderableType:
        lines = Table.grid(padding=(0, 1))
        for task in self._task_progress():
            if task.seconds >= _LEAST_SECONDS:
                bar = ProgressBar(total=None, width=_BAR_WIDTH)
                if task.reading.share is not None:
                    bar.update(task.reading.share, total=1)
                lines.add_row(" ", bar, _caption(task))
        return Group(self._nodes, lines)


def _caption(task: TaskProgress) -> Text:
    rows, size, share = task.reading
    facts = []
    if share is not None:
        facts.append(f"{share:.0%}")
    if rows:
        facts.append(counted(rows, "row"))
    if size:
        facts.append(megabytes(size))
    facts.append(str(timedelta(seconds=int(task.seconds))))
    return Text(f"{printable(task.name)}  {'  '.join(facts)}")
