"""The compiler's passes, in order."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pz_core.compiler.cursor_filters import with_cursor_filters
from pz_core.compiler.edges import with_gates, with_write_order
from pz_core.compiler.fixed_graph import require_same_shape, with_earlier_order
from pz_core.compiler.identities import with_identities
from pz_core.compiler.mirrors import capture_problems
from pz_core.compiler.nodes import build_nodes
from pz_core.compiler.partitions import with_partitions
from pz_core.compiler.python_assets import python_asset_problems
from pz_core.compiler.queries import Queries
from pz_core.compiler.settings import resolve_vars, settings_problems
from pz_core.compiler.store_rules import reads_with_no_edge
from pz_core.compiler.templates.renderer import NO_RUN, Renderer
from pz_core.compiler.triggers import check_triggers
from pz_core.compiler.unused import unused_checks, unused_overrides, unused_pipelines, unused_vars
from pz_core.compiler.views import with_shallow_views
from pz_core.errors import Problem, ProjectError, collecting
from pz_core.frozen import Frozen
from pz_core.graph import Graph, Node, SourceNode, has_aliases, with_alias_order
from pz_core.project.environment import referenced_names, required_names
from pz_core.project.loader import Project, load_project
from pz_core.project.targets import DEFAULT_TARGET
from pz_core.secrets import Scrubber

UNSET = "__unset_"
"""Begins a variable's stand-in, which SQL can parse in the place of a text, a name or a number."""


class Sketch(Frozen, kw_only=True):
    """A graph before it is known which of its sources and sinks are one entity."""

    nodes: dict[str, Node]
    is_ordered: bool
    warnings: tuple[Problem, ...]
    secrets: frozenset[str]
    uses_run_values: bool


def compile_project(
    path: str | os.PathLike[str],
    vars: Mapping[str, Any] | None = None,
    *,
    target: str | None = None,
) -> Graph:
    """Compile the project in the folder `path`, reading no data and writing nothing.

    `vars` override those of project.yml. `target` names one of its `targets`; by default, PZ_TARGET
    does. Raises one `ProjectError` that holds every problem.
    """
    problems: list[Problem] = []
    project = load_project(Path(path).resolve(), problems, target)
    return compile_loaded(project, vars or {}, NO_RUN, problems)


def compile_without_secrets(
    path: Path, vars: Mapping[str, Any], *, target: str | None = None
) -> Graph:
    """As `compile_project`, with a stand-in for each variable that is needed and not set."""
    problems: list[Problem] = []
    project = load_project(path.resolve(), problems, target)
    with collecting(problems):
        needed = [*project.settings.env, *required_names(project.written_settings)]
        unset = {name: UNSET + name for name in needed if project.environment.get(name) is None}
        project = replace(project, environment=project.environment.with_fixed(unset))
    return compile_loaded(project, vars, NO_RUN, problems)


def recompile(
    graph: Graph, *, vars: Mapping[str, Any] | None = None, run_values: Mapping[str, str] = NO_RUN
) -> Graph:
    """The same files rendered with other values, which may change SQL but no node or edge."""
    overrides = {**graph.var_overrides, **(vars or {})}
    new = compile_loaded(graph.project, overrides, run_values, problems=[])
    new = with_earlier_order(new, earlier=graph)
    require_same_shape(new, earlier=graph, cause="these vars" if vars else "the values of this run")
    return new if run_values is NO_RUN else replace(new, before_run_values=graph)


def compile_default_target(graph: Graph, overrides: Mapping[str, Any]) -> Graph:
    """The same files under `default`, to be compared and never run.

    Whoever works on another target may well lack the variables of this one.
    """
    problems: list[Problem] = []
    project = graph.project.under_target(DEFAULT_TARGET, problems)
    names = [*project.settings.env, *referenced_names(project.written_settings)]
    project = replace(project, environment=project.environment.with_stand_ins(names))
    return compile_loaded(project, overrides, NO_RUN, problems)


def compile_loaded(
    project: Project,
    overrides: Mapping[str, Any],
    run_values: Mapping[str, str],
    problems: list[Problem],
) -> Graph:
    """Each pass adds to `problems` and carries on, so that all mistakes are reported together."""
    sketch = sketch_graph(project, overrides, run_values, problems)
    return finish_graph(sketch, project, overrides, problems)


def sketch_graph(
    project: Project,
    overrides: Mapping[str, Any],
    run_values: Mapping[str, str],
    problems: list[Problem],
) -> Sketch:
    """The passes that look at nothing but the project's text and its variables."""
    warnings: list[Problem] = []

    # From templates to queries, and from their calls to nodes.
    variables = resolve_vars(project, overrides, problems)
    renderer = Renderer(project, variables, run_values, problems)
    queries = Queries(project, renderer, problems)
    queries.render_all()
    nodes = build_nodes(project, queries, problems)
    problems += settings_problems(project)

    # What follows from a node's place in the graph. A cycle ends these passes.
    is_ordered = False
    with collecting(problems):
        nodes = with_gates(nodes)
        nodes = with_write_order(nodes, queries.refs())  # From here on, parents come first.
        nodes = with_shallow_views(nodes)
        nodes = with_cursor_filters(nodes, problems)
        nodes = _with_incremental_warnings(nodes, queries, warnings)
        problems += capture_problems(nodes, project)
        problems += python_asset_problems(nodes, project)
        nodes = with_partitions(nodes, problems)
        is_ordered = True

    # In half a graph, much would seem unused that is only broken.
    if not problems:
        warnings += unused_pipelines(project, queries, nodes)
        warnings += unused_vars(project, [*overrides, *project.target.vars], renderer.read_vars)
        warnings += unused_checks(project, nodes)
        warnings += unused_overrides(project, nodes)
    return Sketch(
        nodes=nodes,
        is_ordered=is_ordered,
        warnings=tuple(warnings),
        secrets=frozenset(renderer.secrets),
        uses_run_values=renderer.uses_run_values,
    )


def finish_graph(
    sketch: Sketch, project: Project, overrides: Mapping[str, Any], problems: list[Problem]
) -> Graph:
    """The passes that depend on where the connections lead, and those that need a whole graph."""
    nodes = sketch.nodes
    warnings = [*project.warnings, *sketch.warnings]
    if sketch.is_ordered:
        with collecting(problems):
            nodes = with_identities(nodes, project, problems, warnings)
            if has_aliases(nodes):
                nodes = with_alias_order(nodes)
    graph = Graph(
        nodes=nodes,
        warnings=(),
        project=project,
        var_overrides=overrides,
        secrets=sketch.secrets,
        uses_run_values=sketch.uses_run_values,
    )
    # In half a graph, a selector would miss nodes that are only broken.
    if not problems:
        check_triggers(graph, problems, warnings)
        if project.settings.store:
            problems += reads_with_no_edge(graph)
    return _finished(graph, problems, warnings)


def _with_incremental_warnings(
    nodes: dict[str, Node], queries: Queries, warnings: list[Problem]
) -> dict[str, Node]:
    if not any(isinstance(node, SourceNode) and node.cursor for node in nodes.values()):
        return nodes
    # Imported here, so that other projects do not pay for the largest part of the compiler.
    from pz_core.compiler.incremental.analysis import Analysis
    from pz_core.compiler.incremental.partial_checks import with_partial_checks

    analysis = Analysis(nodes, queries.parser)
    warnings += analysis.warnings()
    return with_partial_checks(nodes, analysis.new_rows, warnings)


def _finished(graph: Graph, problems: list[Problem], warnings: list[Problem]) -> Graph:
    """Raise the problems in file order, or give the graph its warnings. Both hide secrets."""
    scrubber = Scrubber(graph.secrets)
    if problems:
        distinct = dict.fromkeys(map(scrubber.problem, problems))
        raise ProjectError(*sorted(distinct, key=lambda p: (p.file or "", p.line or 0)))
    return replace(graph, warnings=tuple(map(scrubber.problem, warnings)))
