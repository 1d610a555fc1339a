"""Divides a project into a step for each group, so that no source has to be read twice."""

from collections import defaultdict

from pz_core import CheckNode, Graph, SourceNode
from pz_core.graph import reachable
from pz_dagster.specs.mapping import AssetMapping


def nodes_by_group(mapping: AssetMapping) -> dict[str, set[str]]:
    """By the end of each step's name."""
    graph = mapping.graph
    step_of = {name: spec.group_name or graph.name for name, spec in mapping.specs.items()}
    step_of |= _steps_of_loose_sources(mapping, step_of)
    for first, together in _inseparable(graph).items():
        members = together & step_of.keys()
        if len({step_of[name] for name in members}) > 1:
            step_of |= dict.fromkeys(members, f"with_{first}")
    for check in graph.all(CheckNode, mapping.check_specs):
        steps = {step_of[name] for name in check.upstream if name in step_of}
        if check.subject in step_of:
            # Only a step of nothing but checks waits for the other assets that they read.
            step_of[check.name] = steps.pop() if len(steps) == 1 else f"checks_of_{check.subject}"
    steps_by_name: dict[str, set[str]] = defaultdict(set)
    for name, step in step_of.items():
        steps_by_name[step].add(name)
    return steps_by_name


def _steps_of_loose_sources(mapping: AssetMapping, step_of: dict[str, str]) -> dict[str, str]:
    """Those that have no group. In one step, each would hold back the readers of them all."""
    graph, steps = mapping.graph, {}
    first_by_readers: dict[frozenset[str], str] = {}
    for source in graph.all(SourceNode, sorted(mapping.specs)):
        if step_of[source.name] != mapping.default_group:
            continue
        readers = frozenset(
            step_of[name] for name in graph.children[source.name] if name in step_of
        )
        first = first_by_readers.setdefault(readers, source.name)
        steps[source.name] = min(readers) if len(readers) == 1 else first
    return steps


def _inseparable(graph: Graph) -> dict[str, set[str]]:
    """The nodes that the store cannot pass rows between, by the first source among each set.

    A step reads an incremental source anew, with all that it is joined with. It also reads anew
    what the project has written since, though a pipeline may be meant to see the old rows.
    """
    sources = [each.name for each in graph.all(SourceNode) if each.cursor or each.reads_old_data]
    tied = graph.descendants(sources) | graph.beside_increments(graph.nodes)

    def neighbours(name: str) -> set[str]:
        return tied.intersection([*graph.nodes[name].upstream, *graph.children[name]])

    found: dict[str, set[str]] = {}
    for source in sorted(sources):
        if not any(source in together for together in found.values()):
            found[source] = reachable([source], neighbours)
    return found
