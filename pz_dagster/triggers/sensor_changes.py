"""Which of a sensor's sources have changed since it last asked for a run."""

from dataclasses import dataclass, field

from pz_core import Problem, SourceNode
from pz_core.operations import ABSENT, fingerprint_sources
from pz_dagster.triggers.reach import Reach
from pz_dagster.triggers.sensor_cursor import Watched
from pz_dagster.triggers.sensor_past import Past
from pz_dagster.triggers.sensor_runs import next_run

MOST_UNSETTLED_TICKS = 10


@dataclass(frozen=True)
class Changes:
    watched: dict[str, Watched] = field(default_factory=dict)
    """For the next tick."""
    settled: list[str] = field(default_factory=list)
    """Those that have changed, and have settled or have had their time to."""
    unsettled: list[str] = field(default_factory=list)
    unreachable: dict[str, Problem] = field(default_factory=dict)


def look_for_changes(
    sources: list[SourceNode], earlier: dict[str, Watched], reach: Reach, past: Past
) -> Changes:
    changes = Changes()
    for name, found in fingerprint_sources(reach.mapping.graph, sources).items():
        before = earlier.get(name)
        if isinstance(found, Problem):
            changes.unreachable[name] = found
            if before:
                changes.watched[name] = Watched(seen=None, handled=before.handled)
            continue
        handled = before.handled if before else past.already_loaded(name, found)
        if found != handled and _has_been_followed(name, found, reach, past):
            handled = found
        changes.watched[name] = current = Watched(seen=found, handled=handled)
        if found == handled:
            continue
        current.unsettled_ticks = before.unsettled_ticks + 1 if before else 1
        has_settled = before is not None and before.seen == found
        if has_settled or current.unsettled_ticks >= MOST_UNSETTLED_TICKS:
            changes.settled.append(name)
        else:
            changes.unsettled.append(name)
    return changes


def _has_been_followed(name: str, fingerprint: str, reach: Reach, past: Past) -> bool:
    """Whether this very data has been loaded, and each asset below it has run after its parents.

    As by a re-execution after the data was mended, or by a run whose own step wrote it.
    """
    if fingerprint == ABSENT or past.already_loaded(name, fingerprint) != fingerprint:
        return False
    run = next_run(reach, reach.downstream([name]))
    keys = set(reach.asset_keys(run.nodes | run.later))
    numbers: dict[str, int] = {}
    for each in reach.in_order(run.nodes | run.later):
        of_parents = max((numbers.get(parent, 0) for parent in reach.parents_of(each)), default=0)
        numbers[each] = of_parents
        key = reach.key_of(each)
        if key and key in keys:
            partitions = reach.partitions_of(each)
            latest = partitions.get_last_partition_key() if partitions else None
            numbers[each] = past.number_of_latest(key, latest)
            if numbers[each] <= of_parents:
                return False
    return True
