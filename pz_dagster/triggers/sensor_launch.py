"""Turns a sensor's request into the run that Dagster is asked for."""

import json
from dataclasses import dataclass

import dagster as dg

from pz_core import PipelineNode
from pz_dagster.runs.attempts import BEGUN_BY_TAG, SENSOR_RETRY_TAG
from pz_dagster.runs.metadata import TARGET_TAG
from pz_dagster.runs.warnings import LEFT_OUT_TAG
from pz_dagster.triggers.reach import Reach
from pz_dagster.triggers.sensor_cursor import Cursor, Request
from pz_dagster.triggers.sensor_past import Past
from pz_dagster.triggers.sensor_runs import latest_key, next_run

MAX_ATTEMPTS = 3
REQUEST_TAG = "pz/request"


@dataclass(frozen=True)
class Launcher:
    cursor: Cursor
    reach: Reach
    past: Past

    @property
    def _has_store(self) -> bool:
        return self.reach.mapping.graph.project.settings.store is not None

    def nodes_of(self, request: Request) -> set[str]:
        graph, watched = self.reach.mapping.graph, self.cursor.watched
        sources = [name for name in request.sources if name in watched]
        reached = self.reach.downstream(watched)
        along = reached.intersection(request.taken_along)
        nodes = (self.reach.downstream(sources) | along) - set(request.left_out)
        if not self._has_store:
            return nodes
        # The stored result of a source that is known to have changed must not stand in. Nor must
        # one that is joined with an increment, which may have grown by the time the run starts.
        unsettled = self._unsettled()
        just_made = set(filter(self.was_made_and_loaded, unsettled.intersection(request.left_out)))
        changed = (unsettled - just_made) | set(self.cursor.unloaded)
        needed = self.reach.needed_by(nodes)
        joined = graph.beside_increments(needed & graph.nodes.keys()) & watched.keys()
        needed &= reached  # Dagster refuses a request for more than the sensor's target.
        return nodes | joined | self._with_python_below(needed & changed, needed)

    def _with_python_below(self, stale: set[str], needed: set[str]) -> set[str]:
        """pz builds a pipeline anew by itself, but an asset of the user's has to be selected.

        So do the pipelines around it, which give it its inputs and put the steps in order.
        """
        reach = self.reach
        assets = reach.others_among(needed & reach.downstream(stale))
        around = needed & (reach.downstream(assets) | reach.needed_by(assets))
        return stale | assets | {pipeline.name for pipeline in reach.own(PipelineNode, around)}

    def was_made_and_loaded(self, source: str) -> bool:
        """Whether another asset writes it, and one of this sensor's runs has loaded it as it is."""
        seen = self.cursor.watched[source].seen
        if seen is None or not self.reach.parents_of(source):
            return False
        request = self.past.tags_of_last_run(source).get(REQUEST_TAG, "")
        is_own = request.startswith(self.cursor.epoch)
        return is_own and self.past.already_loaded(source, seen) == seen

    def run_request(self, request: Request) -> dg.RunRequest | None:
        """Notes in `request` which part of it the run does. None if it has nothing to run."""
        run = next_run(self.reach, self.nodes_of(request), request.partitioning)
        if not self.reach.asset_keys(run.nodes):
            return None
        if request.partition is None or request.partitioning not in (None, str(run.partitioning)):
            request.partition = latest_key(run.partitioning)
        request.partitioning, request.later = str(run.partitioning), sorted(run.later)
        if self._has_store:
            # It may be read halfway through a change, and then go back to its old fingerprint.
            for name in run.nodes & self._unsettled():
                self.cursor.watched[name].handled = None
        return dg.RunRequest(
            run_key=self.cursor.run_key,
            partition_key=request.partition if run.partitioning else None,
            asset_selection=self.reach.asset_keys(run.nodes),
            asset_check_keys=self.reach.check_keys(run.nodes),
            tags=self._tags(request, run.left_out),
        )

    def _tags(self, request: Request, left_out: set[str]) -> dict[str, str]:
        tags = {
            REQUEST_TAG: self.cursor.run_key,
            TARGET_TAG: self.reach.mapping.graph.project.target_name,
            "pz/attempt": f"{request.attempt} of {MAX_ATTEMPTS}",
            "dagster/max_retries": "0",  # The sensor retries, and knows what to leave out.
        }
        if request.failed_runs:
            tags[SENSOR_RETRY_TAG] = " ".join(request.failed_runs)
        if left_out:
            tags[LEFT_OUT_TAG] = self.reach.labels(left_out)
        if request.begun_by:
            tags[BEGUN_BY_TAG] = json.dumps(request.begun_by)
        return tags

    def _unsettled(self) -> set[str]:
        watched = self.cursor.watched
        return {name for name, each in watched.items() if each.seen not in (None, each.handled)}
