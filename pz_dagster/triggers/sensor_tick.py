"""One tick of a sensor: ask for at most one run, for a change or for what a run left undone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import dagster as dg

from pz_core import SinkNode, SourceNode
from pz_core.errors import counted
from pz_dagster.specs.mapping import AssetMapping
from pz_dagster.triggers.reach import Reach
from pz_dagster.triggers.sensor_backlog import Backlog
from pz_dagster.triggers.sensor_changes import look_for_changes
from pz_dagster.triggers.sensor_cursor import Cursor, Request, Watched
from pz_dagster.triggers.sensor_follow_ups import FollowUps
from pz_dagster.triggers.sensor_launch import MAX_ATTEMPTS, REQUEST_TAG, Launcher
from pz_dagster.triggers.sensor_past import Past
from pz_dagster.triggers.sensor_runs import latest_key, next_run


@dataclass
class Tick:
    reach: Reach
    sources: list[SourceNode]
    context: dg.SensorEvaluationContext
    saved: Cursor
    _remarks: list[str] = field(default_factory=list)
    """Why the tick starts no run."""

    def result(self) -> dg.SensorResult:
        changes = look_for_changes(self.sources, self.cursor.watched, self.reach, self._past)
        self.cursor.watched = changes.watched
        for name, problem in changes.unreachable.items():
            self.context.log.warning(f"{self.reach.label(name)}: {problem.render('warning')}")
            self._remarks.append(f"{self.reach.label(name)}: {problem.message}.")
        for name in changes.unsettled:
            self._remarks.append(f"{self.reach.label(name)} has changed; waiting for it to settle.")
        if not self.sources:
            self._remarks.append("It has no source to watch.")
        request = self._decide(changes.settled)
        return dg.SensorResult(
            run_requests=[request] if request else [],
            skip_reason=None if request else " ".join(self._remarks) or "No source has changed.",
            cursor=self.saved.model_dump_json(),
        )

    @property
    def mapping(self) -> AssetMapping:
        return self.reach.mapping

    @property
    def cursor(self) -> Cursor:
        return self.saved.of_target(self.mapping.graph.project.target_name)

    @property
    def _past(self) -> Past:
        return Past(self.mapping, self.context.instance)

    @property
    def _backlog(self) -> Backlog:
        return Backlog(self.cursor.undone, self.reach, self._past)

    @property
    def _follow_ups(self) -> FollowUps:
        return FollowUps(self.cursor, self.reach, self._past)

    @property
    def _launcher(self) -> Launcher:
        return Launcher(self.cursor, self.reach, self._past)

    def _decide(self, changed: list[str]) -> dg.RunRequest | None:
        last = self.cursor.last
        retry = None
        if last:
            requested = dg.RunsFilter(tags={REQUEST_TAG: self.cursor.run_key})
            runs = [each.dagster_run for each in self.context.instance.get_run_records(requested)]
            if not runs and not last.gave_up:  # The daemon stopped before it launched the run.
                return self._run_request(last)
            if going := next((run for run in runs if not run.is_finished), None):
                self._remarks.append(f"Waiting for run {going.run_id[:8]} to finish.")
                return None
            retry = self._next_attempt(last, runs)
        changed = self._not_being_made(changed, retry)
        if changed and not (retry and self._is_of_an_earlier_window(retry)):
            return self._request(self._for_changes(changed, retry))
        if retry:
            return self._request(retry)
        if catching_up := self._follow_ups.request():
            return self._request(catching_up)
        if last := self.cursor.last:
            sources = self.reach.labels(self.cursor.watched.keys() & last.sources)
            why = "" if last.attempt >= MAX_ATTEMPTS else ", since it would fail again"
            self._remarks.append(
                f"Gave up on {sources} after {counted(last.attempt, 'failed run')}{why}; "
                "the next change starts again."
            )
        return None

    def _not_being_made(self, changed: list[str], retry: Request | None) -> list[str]:
        """Leaves out a source that one of the user's assets has written in a run that has failed.

        Either the asset has failed, maybe halfway, or the run has loaded the source already.
        """
        if not changed:
            return []
        self._backlog.forget_what_has_run()
        due = self._backlog.nodes | (self._nodes_of(retry) if retry else set())
        makers = self.reach.others_among(due)

        def is_being_made(name: str) -> bool:
            if not makers.isdisjoint(self.reach.parents_of(name)):
                return True
            is_loaded = self._launcher.was_made_and_loaded(name)
            return is_loaded and not due.isdisjoint(self.reach.downstream([name]))

        return [name for name in changed if not is_being_made(name)]

    def _next_attempt(self, last: Request, runs: Sequence[dg.DagsterRun]) -> Request | None:
        """A retry, or the run for the next partitioning. A cancelled run was stopped on purpose."""
        if runs and runs[0].status == dg.DagsterRunStatus.FAILURE:
            retry = None if last.gave_up else self._after_failure(last, runs)
            last.gave_up = retry is None
            return retry
        self.cursor.last = None
        if not runs or runs[0].status != dg.DagsterRunStatus.SUCCESS:
            return None
        done = self._nodes_of(last) - set(last.later)
        self.cursor.unloaded = sorted(set(self.cursor.unloaded) - done)
        self._follow_ups.note_overtaken(
            done, [*last.failed_runs, *(r.run_id for r in reversed(runs))]
        )
        return self._for_the_rest(last, done)

    def _for_the_rest(self, last: Request, left_out: set[str]) -> Request | None:
        rest = set(last.later) - left_out
        left_out = left_out | set(last.left_out) | self.reach.left_to_conditions(rest)
        if not self.reach.asset_keys(rest - left_out):
            return None
        return Request(
            sources=last.sources, left_out=sorted(left_out), taken_along=last.taken_along
        )

    def _after_failure(self, last: Request, runs: Sequence[dg.DagsterRun]) -> Request | None:
        reach, nodes, ended = self.reach, self._nodes_of(last), self._past.end_of(runs[0])
        keys = set(reach.asset_keys(nodes - set(last.later)))
        finished = self._past.finished_by(runs, reach.blocking_checks_of(keys))
        done = {name for name in nodes if reach.key_of(name) in finished}
        self.cursor.unloaded = sorted(set(self.cursor.unloaded) - done)
        hopeless = self._backlog.add(self._past.final_failures(runs[0]), nodes - done, ended)
        failed = {name for name in nodes - done - hopeless if reach.key_of(name) in keys}
        if last.attempt >= MAX_ATTEMPTS or not failed:
            held = self._backlog.add(failed, nodes - done, ended)
            return self._for_the_rest(last, (nodes - set(last.later)) | hopeless | held)
        self.context.log.warning(
            f"Run {runs[0].run_id[:8]} failed. Starting attempt {last.attempt + 1} of "
            f"{MAX_ATTEMPTS}, for {self.reach.labels(failed)}."
        )
        return Request(
            sources=last.sources,
            left_out=sorted({*last.left_out, *done, *hopeless}),
            taken_along=last.taken_along,
            failed_runs=[*last.failed_runs, *(run.run_id for run in reversed(runs))],
            begun_by=last.begun_by,
            attempt=last.attempt + 1,
            partition=last.partition,
            partitioning=last.partitioning,
        )

    def _is_of_an_earlier_window(self, retry: Request) -> bool:
        """Then a run for a new change, which is of the latest window, cannot take it along."""
        partitioning = next_run(self.reach, self._nodes_of(retry), retry.partitioning).partitioning
        return partitioning is not None and retry.partition != latest_key(partitioning)

    def _for_changes(self, changed: list[str], retry: Request | None) -> Request:
        for name in changed:
            seen = self.cursor.watched[name].seen
            self.cursor.watched[name] = Watched(seen=seen, handled=seen)
        stale = self.reach.downstream(changed)
        unloaded = {*self.cursor.unloaded, *changed, *self.reach.others_among(stale)}
        self.cursor.unloaded = sorted(unloaded & self.reach.downstream(self.cursor.watched))
        self.cursor.overtaken = sorted(set(self.cursor.overtaken) - stale)
        freed = self._backlog.take_reached_by(stale) - stale
        if retry is None:
            return Request(sources=changed, taken_along=sorted(freed))
        stale |= freed
        left_out = [name for name in retry.left_out if name not in stale]
        unfinished = self.reach.own(SinkNode, self._nodes_of(retry) - stale)
        begun_by = {
            sink.name: retry.begun_by.get(sink.name, retry.failed_runs[0])
            for sink in unfinished
            if sink.appends_all and retry.failed_runs
        }
        sources = sorted({*changed, *retry.sources})
        along = sorted({*retry.taken_along, *freed})
        return Request(sources=sources, left_out=left_out, taken_along=along, begun_by=begun_by)

    def _request(self, request: Request) -> dg.RunRequest | None:
        self.cursor.requests += 1
        self.cursor.last = request
        return self._run_request(request)

    def _run_request(self, request: Request) -> dg.RunRequest | None:
        if found := self._launcher.run_request(request):
            return found
        # Otherwise the project has changed since the request.
        if self.reach.first_partitioned(self._nodes_of(request)):
            self._remarks.append("No window is complete yet.")
        self.cursor.last = None
        return None

    def _nodes_of(self, request: Request) -> set[str]:
        return self._launcher.nodes_of(request)
