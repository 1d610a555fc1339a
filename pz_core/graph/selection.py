"""Turns names and selectors into a set of nodes."""

import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from pz_core.errors import Code, Problem, ProjectError, suggest
from pz_core.graph.graph import Graph, reachable
from pz_core.graph.nodes import CheckNode, PipelineNode, SinkNode, SourceNode

ChangedSince = Callable[[str], set[str]]
"""Gives the nodes that differ from those of a git commit."""

_TERM = re.compile(r"(?:(?P<up>[0-9]*)\+)?(?P<pattern>.*?)(?:\+(?P<down>[0-9]*))?", re.S)


def select_nodes(
    graph: Graph,
    select: str | None = None,
    exclude: str | None = None,
    changed_since: ChangedSince | None = None,
) -> set[str]:
    """The nodes that `select` matches, or all of them, less those that `exclude` matches."""
    selected = set(graph.nodes) if select is None else _union(graph, select, changed_since)
    if exclude:
        selected -= _union(graph, exclude, changed_since)
    # That nothing has changed is an answer, and no mistake.
    if not selected and (select is not None or exclude) and "changed:" not in f"{select} {exclude}":
        raise _nothing(
            "the selection is empty", "see what each part matches with `pz ls --select PART`"
        )
    return selected


def require_nodes(graph: Graph, names: Iterable[str]) -> set[str]:
    """Exactly these nodes, with nothing brought along."""
    selected = set(names)
    if unknown := selected - graph.nodes.keys():
        name = min(unknown)
        raise _nothing(f"there is no node '{name}'", suggest(name, graph.nodes, "see `pz ls`"))
    return selected


def select_around(names: Iterable[str]) -> str:
    """The selector for each named node with all its ancestors and descendants."""
    return " ".join(f"+{name.strip('+')}+" for name in names)


def checks_of(graph: Graph, selected: Collection[str]) -> set[str]:
    """The selected checks, and those of the other selected nodes that they need."""
    checks = [check.name for check in graph.all(CheckNode, selected)]
    return graph.ancestors(checks).intersection(selected)


def require_one_flow(graph: Graph) -> None:
    """Unconnected flows run together only when that is asked for."""
    if len(graph.flows) > 1:
        examples = [max(p.name for p in graph.all(PipelineNode, flow)) for flow in graph.flows[:5]]
        raise ProjectError(
            Problem(
                code=Code.SEVERAL_FLOWS,
                message=f"this project has {len(graph.flows)} unconnected flows",
                hint=f"write `pz run --all`, or name what to run: {', '.join(examples)}",
            )
        )


def _union(graph: Graph, selector: str, changed_since: ChangedSince | None) -> set[str]:
    """A space between terms is a union, and a comma is an intersection."""
    groups = ",".join(part.strip() for part in selector.split(",")).split()
    selected: set[str] = set()
    for group in groups:
        terms = (_term(graph, term, changed_since) for term in group.split(","))
        selected |= set.intersection(*terms)
    return selected


def _term(graph: Graph, term: str, changed_since: ChangedSince | None) -> set[str]:
    parts = _TERM.fullmatch(term)
    assert parts is not None
    up, pattern, down = parts.group("up", "pattern", "down")
    if down and _is_whole_label(graph, f"{pattern}+{down}"):
        pattern, down = f"{pattern}+{down}", None
    if not pattern.startswith("changed:"):
        matched = _match(graph, pattern)
    elif changed_since:
        matched = changed_since(pattern.removeprefix("changed:"))
    else:
        hint = "use it on the command line. With the store on, a run builds only what has changed"
        raise _nothing(f"'{pattern}' needs a git checkout, and cannot be used here", hint)
    selected = _with_checks_and_sinks(graph, matched)
    if up is not None:
        selected |= _within(matched, up, lambda name: graph.nodes[name].upstream)
    if down is not None:
        below = _within(matched, down, graph.children.__getitem__)
        selected |= _with_checks_and_sinks(graph, below)
    return selected


def _is_whole_label(graph: Graph, text: str) -> bool:
    """An entity or a tag may itself end as in utc+1."""
    return any(label == text for label, _ in _labels(graph, text))


def _with_checks_and_sinks(graph: Graph, names: set[str]) -> set[str]:
    return names | {
        child.name
        for name in names
        for child in map(graph.nodes.__getitem__, graph.children[name])
        if isinstance(child, SinkNode) or (isinstance(child, CheckNode) and child.subject == name)
    }


def _within(names: set[str], steps: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The nodes that are at most this many steps away. With no number, at any distance."""
    if not steps:
        return reachable(names, neighbours)
    found, newest = set(names), names
    for _ in range(int(steps)):
        newest = {neighbour for name in newest for neighbour in neighbours(name)} - found
        if not newest:
            break
        found |= newest
    return found


def _labels(graph: Graph, pattern: str) -> list[tuple[str, str]]:
    """What a pattern of this kind is compared with, each with its node's name."""
    pipelines = graph.all(PipelineNode)
    if pattern.startswith("tag:"):
        return [(f"tag:{tag}", p.name) for p in pipelines for tag in p.tags]
    if pattern.startswith("group:"):
        return [(f"group:{p.group}", p.name) for p in pipelines if p.group]
    if pattern.startswith("path:"):
        return [(f"path:{path}", p.name) for p in pipelines for path in _paths_of(graph, p)]
    if pattern.startswith("source:"):
        return [(f"source:{s.connection}.{s.entity}", s.name) for s in graph.all(SourceNode)]
    return [(name, name) for name in graph.nodes]


def _paths_of(graph: Graph, pipeline: PipelineNode) -> list[PurePosixPath]:
    """Its file, the folders above that, its sidecar, and the files of the ephemerals in it."""
    files = graph.project.pipelines
    own = PurePosixPath(pipeline.location.file)
    paths = [own, *own.parents, *(PurePosixPath(files[name].file) for name in pipeline.ephemerals)]
    if (sidecar := files[pipeline.name].sidecar).pipeline:
        paths.append(PurePosixPath(sidecar.at().file))
    return paths


def _match(graph: Graph, pattern: str) -> set[str]:
    if pattern in graph.nodes:
        return {pattern}
    if pattern.startswith("path:"):  # As a shell completes it, in ./pipelines/marts/
        pattern = f"path:{PurePosixPath(pattern.removeprefix('path:'))}"
    labels = _labels(graph, pattern)
    if matched := {
        name for label, name in labels if label == pattern or fnmatchcase(label, pattern)
    }:
        return matched
    if pattern in graph.project.pipelines:
        hint = "an ephemeral pipeline has no node: select a pipeline that refs it"
    else:
        hint = suggest(pattern, dict(labels), "list the nodes with `pz ls`")
    raise _nothing(f"'{pattern}' matches no node", hint)


def _nothing(message: str, hint: str) -> ProjectError:
    return ProjectError(Problem(code=Code.EMPTY_SELECTION, message=message, hint=hint))
