"""A sensor's run for no change: after one that has left rows, or that another has overtaken."""

from collections.abc import Sequence
from dataclasses import dataclass

from pz_core import SinkNode, SourceNode
from pz_dagster.triggers.reach import Reach
from pz_dagster.triggers.sensor_cursor import Cursor, Request
from pz_dagster.triggers.sensor_past import Past


@dataclass(frozen=True)
class FollowUps:
    cursor: Cursor
    reach: Reach
    past: Past

    def note_overtaken(self, done: set[str], run_ids: Sequence[str]) -> None:
        """An asset of the user's cannot tell that it has been overtaken, and a sink may not.

        A window's never says so, and none knows once another step has read its source again.
        """
        sinks = self.reach.own(SinkNode, done)
        written = self.reach.others_among(done)
        written |= {sink.name for sink in sinks if not (sink.is_incremental or sink.appends_all)}
        sources = [name for name in self.cursor.watched if written & self.reach.downstream([name])]
        newer = [name for name in sources if self.past.has_overtaken(name, run_ids)]
        overtaken = {*self.cursor.overtaken, *(written & self.reach.downstream(newer))}
        self.cursor.overtaken = sorted(overtaken)

    def request(self) -> Request | None:
        reach, cursor = self.reach, self.cursor
        reached = reach.downstream(cursor.watched)
        behind = self._take_sinks_behind(reached) | reached.intersection(cursor.overtaken)
        cursor.overtaken = []
        if not behind:
            return None
        watched = reach.own(SourceNode, cursor.watched)
        sources = [source for source in watched if behind & reach.downstream([source.name])]
        # The user's own assets may write too.
        writers = {sink.name for sink in reach.own(SinkNode, reached)} | reach.others_among(reached)
        left_out = sorted(writers - self._to_write_again(behind))
        if reach.mapping.graph.project.settings.store:
            # A new read could leave the run of another sensor behind in turn.
            left_out += [source.name for source in sources if not source.cursor]
        return Request(sources=[source.name for source in sources], left_out=left_out)

    def _take_sinks_behind(self, reached: set[str]) -> set[str]:
        """Those whose last run, whoever started it, has said so."""
        sinks = self.reach.own(SinkNode, reached)
        events = {sink.name: self.past.event_that_left_rows(sink) for sink in sinks}
        behind = {name for name, event in events.items() if event > self.cursor.followed_up}
        self.cursor.followed_up = max([self.cursor.followed_up, *events.values()])
        return behind

    def _to_write_again(self, behind: set[str]) -> set[str]:
        """Each sensor of an overtaken sink follows it up, so that must repeat no append."""
        reach = self.reach
        with_rows_left = [sink.name for sink in reach.own(SinkNode, behind) if sink.is_incremental]
        repeating = {sink.name for sink in reach.mapping.graph.all(SinkNode) if sink.appends_all}
        return reach.downstream(with_rows_left) | (reach.downstream(behind) - repeating)
