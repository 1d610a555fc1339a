"""Turns names and selectors into a set of nodes."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from pz_core.errors import Code, Problem, ProjectError, suggest
from pz_core.graph.graph import Graph
from pz_core.graph.nodes import CheckNode, PipelineNode, SinkNode, SourceNode


def select_nodes(graph: Graph, select: str | None = None, exclude: str | None = None) -> set[str]:
    """The nodes that `select` matches, or all of them, less those that `exclude` matches."""
    selected = set(graph.nodes) if select is None else _union(graph, select)
    if exclude:
        selected -= _union(graph, exclude)
    if not selected and (select is not None or exclude):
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


def _union(graph: Graph, selector: str) -> set[str]:
    """A space between terms is a union, and a comma is an intersection."""
    groups = ",".join(part.strip() for part in selector.split(",")).split()
    selected: set[str] = set()
    for group in groups:
        selected |= set.intersection(*(_term(graph, term) for term in group.split(",")))
    return selected


def _term(graph: Graph, term: str) -> set[str]:
    matched = _match(graph, term.removeprefix("+").removesuffix("+"))
    selected = matched | {
        child.name
        for name in matched
        for child in map(graph.nodes.__getitem__, graph.children[name])
        if isinstance(child, CheckNode | SinkNode) and child.pipeline == name
    }
    if term.startswith("+"):
        selected |= graph.ancestors(matched)
    if term.endswith("+"):
        selected |= graph.descendants(matched)
    return selected


def _match(graph: Graph, pattern: str) -> set[str]:
    if pattern in graph.nodes:
        return {pattern}
    if pattern.startswith("tag:"):
        labels = [(f"tag:{tag}", p.name) for p in graph.all(PipelineNode) for tag in p.tags]
    elif pattern.startswith("source:"):
        labels = [(f"source:{s.connection}.{s.entity}", s.name) for s in graph.all(SourceNode)]
    else:
        labels = [(name, name) for name in graph.nodes]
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
