"""One tick of a sensor: find what has changed, and ask for at most one run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import dagster as dg

from pz_core import Node, Problem, SinkNode, SourceNode
from pz_core.graph import downstream_of
from pz_core.operations import fingerprint_sources
from pz_core.project.partitions import Partitioning
from pz_dagster.attempts import BEGUN_BY_TAG, SENSOR_RETRY_TAG
from pz_dagster.mapping import AssetMapping
from pz_dagster.metadata import TARGET_TAG
from pz_dagster.partitions import latest_complete_key
from pz_dagster.sensor_cursor import Cursor, Request, Watched
from pz_dagster.sensor_past import Past

MAX_ATTEMPTS = 3
MOST_UNSETTLED_TICKS = 10
_REQUEST_TAG = "pz/request"


@dataclass
class Tick:
    mapping: AssetMapping
    sources: list[SourceNode]
    context: dg.SensorEvaluationContext
    saved: Cursor
    _remarks: list[str] = field(default_factory=list)
    """Why the tick starts no run."""

    def result(self) -> dg.SensorResult:
        request = self._decide(self._settled_changes())
        return dg.SensorResult(
            run_requests=[request] if request else [],
            skip_reason=None if request else " ".join(self._remarks) or "No source has changed.",
            cursor=self.saved.model_dump_json(),
        )

    @property
    def cursor(self) -> Cursor:
        return self.saved.of_target(self._target)

    @property
    def _past(self) -> Past:
        return Past(self.mapping, self.context.instance)

    @property
    def _target(self) -> str:
        return self.mapping.graph.project.target_name

    def _settled_changes(self) -> list[str]:
        """Sources that have changed, and have settled or have had their time to."""
        changed = []
        watched = {}
        for name, found in fingerprint_sources(self.mapping.graph, self.sources).items():
            before = self.cursor.watched.get(name)
            if isinstance(found, Problem):
                self.context.log.warning(f"{name}: {found.render('warning')}")
                self._remarks.append(f"{name}: {found.message}.")
                if before:
                    watched[name] = Watched(seen=None, handled=before.handled)
                continue
            handled = before.handled if before else self._past.already_loaded(name, found)
            watched[name] = current = Watched(seen=found, handled=handled)
            if found == handled:
                continue
            current.unsettled_ticks = before.unsettled_ticks + 1 if before else 1
            has_settled = before is not None and before.seen == found
            if has_settled or current.unsettled_ticks >= MOST_UNSETTLED_TICKS:
                changed.append(name)
            else:
                self._remarks.append(f"{name} has changed; waiting for it to settle.")
        self.cursor.watched = watched
        return changed

    def _decide(self, changed: list[str]) -> dg.RunRequest | None:
        last = self.cursor.last
        retry = None
        if last and not last.gave_up:
            requested = dg.RunsFilter(tags={_REQUEST_TAG: self.cursor.run_key})
            runs = [each.dagster_run for each in self.context.instance.get_run_records(requested)]
            if not runs:  # The daemon stopped before it launched the run.
                return self._run_request(last)
            if going := next((run for run in runs if not run.is_finished), None):
                self._remarks.append(f"Waiting for run {going.run_id[:8]} to finish.")
                return None
            retry = self._next_attempt(last, runs)
        if changed and not (retry and self._is_of_an_earlier_window(retry)):
            return self._request(self._for_changes(changed, retry))
        if retry:
            return self._request(retry)
        if catching_up := self._for_sinks_behind():
            return self._request(catching_up)
        if self.cursor.last:
            self._remarks.append(
                f"Gave up on {', '.join(self.cursor.last.sources)} after {MAX_ATTEMPTS} failed "
                "runs; the next change starts again."
            )
        return None

    def _next_attempt(self, last: Request, runs: Sequence[dg.DagsterRun]) -> Request | None:
        """None unless the newest run failed. A cancelled run was stopped on purpose."""
        if runs[0].status == dg.DagsterRunStatus.SUCCESS:
            self.cursor.unloaded = sorted(set(self.cursor.unloaded) - self._nodes_of(last))
        if runs[0].status != dg.DagsterRunStatus.FAILURE:
            self.cursor.last = None
            return None
        if last.attempt >= MAX_ATTEMPTS:
            last.gave_up = True
            return None
        left_out = sorted({*last.left_out, *self._past.committed_sinks(runs)})
        self.context.log.warning(
            f"Run {runs[0].run_id[:8]} failed. Starting attempt {last.attempt + 1} of "
            f"{MAX_ATTEMPTS}, without the sinks that committed: {', '.join(left_out) or 'none'}."
        )
        return Request(
            sources=last.sources,
            left_out=left_out,
            failed_runs=[*last.failed_runs, *(run.run_id for run in reversed(runs))],
            begun_by=last.begun_by,
            attempt=last.attempt + 1,
            partition=last.partition,
        )

    def _is_of_an_earlier_window(self, retry: Request) -> bool:
        """Then a run for a new change, which is of the latest window, cannot take it along."""
        partitioning = self._partitioning_of(self._nodes_of(retry))
        if partitioning is None:
            return False
        return retry.partition != latest_complete_key(partitioning, datetime.now(UTC))

    def _for_changes(self, changed: list[str], retry: Request | None) -> Request:
        for name in changed:
            seen = self.cursor.watched[name].seen
            self.cursor.watched[name] = Watched(seen=seen, handled=seen)
        self.cursor.unloaded = sorted(
            {*self.cursor.unloaded, *changed} & self.cursor.watched.keys()
        )
        if retry is None:
            return Request(sources=changed)
        stale = downstream_of(self.mapping.graph, changed)
        left_out = [name for name in retry.left_out if name not in stale]
        unfinished = self.mapping.graph.all(SinkNode, sorted(self._nodes_of(retry) - stale))
        begun_by = {
            sink.name: retry.begun_by.get(sink.name, retry.failed_runs[0])
            for sink in unfinished
            if sink.appends_all
        }
        sources = sorted({*changed, *retry.sources})
        return Request(sources=sources, left_out=left_out, begun_by=begun_by)

    def _for_sinks_behind(self) -> Request | None:
        """Another run for each sink whose last one, whoever started it, left rows."""
        graph = self.mapping.graph
        reached = downstream_of(graph, (source.name for source in self.sources))
        sinks = list(graph.all(SinkNode, graph.ordered(reached)))
        events = {sink.name: self._past.event_that_left_rows(sink) for sink in sinks}
        behind = {name for name, event in events.items() if event > self.cursor.followed_up}
        if not behind:
            return None
        self.cursor.followed_up = max(events.values())
        stale = self._to_write_again(behind)
        sources = [s for s in self.sources if behind & downstream_of(graph, [s.name])]
        left_out = [sink.name for sink in sinks if sink.name not in stale]
        if self._has_store:  # A new read could leave the run of another sensor behind in turn.
            left_out += [source.name for source in sources if not source.cursor]
        return Request(sources=[source.name for source in sources], left_out=left_out)

    def _to_write_again(self, behind: set[str]) -> set[str]:
        """Each sensor of an overtaken sink follows it up, so that must repeat no append."""
        graph = self.mapping.graph
        with_rows_left = [sink.name for sink in graph.all(SinkNode, behind) if sink.is_incremental]
        repeating = {sink.name for sink in graph.all(SinkNode) if sink.appends_all}
        return downstream_of(graph, with_rows_left) | (downstream_of(graph, behind) - repeating)

    def _request(self, request: Request) -> dg.RunRequest | None:
        self.cursor.requests += 1
        self.cursor.last = request
        return self._run_request(request)

    @property
    def _has_store(self) -> bool:
        return self.mapping.graph.project.settings.store is not None

    def _nodes_of(self, request: Request) -> set[str]:
        graph, watched = self.mapping.graph, self.cursor.watched
        sources = [name for name in request.sources if name in watched]
        nodes = downstream_of(graph, sources) - set(request.left_out)
        if not self._has_store:
            return nodes
        # The stored result of a source that is known to have changed must not stand in. Nor must
        # one that is joined with an increment, which may have grown by the time the run starts.
        changed = {*self._unsettled(), *self.cursor.unloaded}
        needed = graph.needed_by(nodes)
        joined = graph.beside_increments(needed) & watched.keys()
        return nodes | joined | (needed & changed)

    def _unsettled(self) -> set[str]:
        watched = self.cursor.watched
        return {name for name, each in watched.items() if each.seen not in (None, each.handled)}

    def _partitioning_of(self, nodes: set[str]) -> Partitioning | None:
        loaded = self.mapping.graph.all(Node, nodes & self.mapping.specs.keys())
        return next((node.partitioning for node in loaded if node.partitioning), None)

    def _run_request(self, request: Request) -> dg.RunRequest | None:
        nodes = self._nodes_of(request)
        if not self.mapping.asset_keys(nodes):  # The project has changed since the request.
            self.cursor.last = None
            return None
        if partitioning := self._partitioning_of(nodes):
            request.partition = request.partition or latest_complete_key(
                partitioning, datetime.now(UTC)
            )
            if request.partition is None:
                self._remarks.append("No window is complete yet.")
                self.cursor.last = None
                return None
        if self._has_store:
            # It may be read halfway through a change, and then go back to its old fingerprint.
            for name in nodes & self._unsettled():
                self.cursor.watched[name].handled = None
        tags = {
            _REQUEST_TAG: self.cursor.run_key,
            TARGET_TAG: self._target,
            "pz/attempt": f"{request.attempt} of {MAX_ATTEMPTS}",
            "dagster/max_retries": "0",  # The sensor retries, and knows what to leave out.
        }
        if request.failed_runs:
            tags[SENSOR_RETRY_TAG] = " ".join(request.failed_runs)
        if request.begun_by:
            tags[BEGUN_BY_TAG] = json.dumps(request.begun_by)
        return dg.RunRequest(
            run_key=self.cursor.run_key,
            partition_key=request.partition if partitioning else None,
            asset_selection=self.mapping.asset_keys(nodes),
            asset_check_keys=self.mapping.check_keys(nodes),
            tags=tags,
        )
