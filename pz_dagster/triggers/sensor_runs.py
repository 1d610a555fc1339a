"""Divides what a change reaches into runs, since each can have only one partitioning."""

from datetime import UTC, datetime
from typing import NamedTuple

import dagster as dg

from pz_core import Node
from pz_core.project.partitions import Partitioning
from pz_dagster.specs.partitions import latest_complete_key
from pz_dagster.triggers.reach import Reach


class NextRun(NamedTuple):
    nodes: set[str]
    partitioning: Partitioning | None
    later: set[str]
    left_out: set[str]
    """The user's assets whose partitions none of the project's has."""


def next_run(reach: Reach, nodes: set[str], begun: str | None = None) -> NextRun:
    """`begun` names the partitioning of a run that is tried again, which stays first."""
    own = reach.own(Node, nodes & reach.mapping.specs.keys())
    partitionings = {node.name: node.partitioning for node in own if node.partitioning}
    unripe = {name for name, each in partitionings.items() if latest_key(each) is None}
    by_definition = {reach.partitions_of(name): each for name, each in partitionings.items()}
    nodes = nodes - reach.held_back_by(unripe)
    partitions = {name: reach.partitions_of(name) for name in reach.in_order(nodes)}
    left_out = {name for name, each in partitions.items() if each not in (None, *by_definition)}

    def run_of(first: dg.PartitionsDefinition[str] | None) -> NextRun:
        others = {name for name, each in partitions.items() if each not in (None, first)}
        later = (nodes & reach.held_back_by(others - left_out)) - left_out
        return NextRun(nodes - later - left_out, by_definition.get(first), later, left_out)

    for definition, partitioning in by_definition.items():
        if str(partitioning) == begun:
            again = run_of(definition)
            if any(partitions[name] == definition for name in again.nodes):
                return again
    return run_of(next((each for each in partitions.values() if each in by_definition), None))


def latest_key(partitioning: Partitioning | None) -> str | None:
    return latest_complete_key(partitioning, datetime.now(UTC)) if partitioning else None
