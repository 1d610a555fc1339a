"""The compiler's passes, in order."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pz_core.compiler.aliases import with_identities
from pz_core.compiler.body import split_leading_comment
from pz_core.compiler.checks import check_nodes
from pz_core.compiler.entities import Entities
from pz_core.compiler.increments import with_increments
from pz_core.compiler.ordering import order_nodes
from pz_core.compiler.partitioning import with_partitions
from pz_core.compiler.queries import Queries
from pz_core.compiler.templates.renderer import Renderer
from pz_core.compiler.templates.values import Private, map_strings
from pz_core.compiler.triggers import check_triggers
from pz_core.compiler.unused import unused_pipelines, unused_vars
from pz_core.compiler.views import with_shallow_views
from pz_core.errors import Code, Location, Problem, ProjectError, suggest
from pz_core.graph import Graph, Node, PipelineNode, SourceNode, with_alias_order, with_extra_order
from pz_core.project.environment import expand
from pz_core.project.loader import PipelineFile, Project, collecting, load_project
from pz_core.project.yaml_reader import LocatedMap
from pz_core.secrets import Scrubber

# Fixed stand-ins keep compiled SQL, and so code versions, the same from run to run.
_NO_RUN = {"run_id": "<run_id>", "run_started_at": "1970-01-01T00:00:00Z"}


def compile_project(path: str | os.PathLike[str], vars: Mapping[str, Any] | None = None) -> Graph:
    """Compile the project in the folder `path`, reading no data and writing nothing.

    `vars` override those of project.yml. Raises one `ProjectError` that holds every problem.
    """
    problems: list[Problem] = []
    project = load_project(Path(path).resolve(), problems)
    return _compile(project, vars or {}, _NO_RUN, problems)


def recompile(
    graph: Graph, *, vars: Mapping[str, Any] | None = None, run_values: Mapping[str, str] = _NO_RUN
) -> Graph:
    """The same files rendered with other values, which may change SQL but no node or edge."""
    other = _compile(graph.project, {**graph.var_overrides, **(vars or {})}, run_values, [])
    if other.nodes.keys() == graph.nodes.keys():
        other = with_extra_order(_keeping_aliases(other, graph), graph.extra_order)
    for name in [*(other.nodes.keys() ^ graph.nodes.keys()), *graph.nodes]:
        before, after = graph.nodes.get(name), other.nodes.get(name)
        if before and after and set(before.parents) == set(after.parents):
            continue
        change = f"change what {name} reads" if before and after else f"add {name}"
        raise ProjectError(
            (after or graph.nodes[name]).location.problem(
                Code.GRAPH_CHANGED,
                f"{'these vars' if vars else 'the values of this run'} would "
                f"{change if after else f'remove {name}'}, and the graph is fixed before a run",
                "set such a var in project.yml or in load_definitions(vars=...), and keep "
                "ref(), source() and sink() out of branches on run_id or run_started_at",
            )
        )
    return other


def _keeping_aliases(other: Graph, graph: Graph) -> Graph:
    """An orchestrator expects the order that it was shown, even if a var has moved an entity."""
    nodes = dict(other.nodes)
    for source in graph.all(SourceNode):
        if source.also_written_by:
            new = other.get(SourceNode, source.name)
            writers = tuple(dict.fromkeys(source.also_written_by + new.also_written_by))
            nodes[source.name] = replace(new, also_written_by=writers)
    return replace(other, nodes=with_alias_order(nodes))


def _compile(
    project: Project,
    overrides: Mapping[str, Any],
    run_values: Mapping[str, str],
    problems: list[Problem],
) -> Graph:
    variables = None
    with collecting(problems):
        variables = _variables(project, overrides)
    renderer = Renderer(project, variables, run_values, problems)
    queries = Queries(project, renderer, problems)
    nodes = _nodes(project, queries, problems)
    problems += _state_problems(project)
    warnings: list[Problem] = []
    with collecting(problems):
        nodes = order_nodes(nodes, {name: d.calls.refs for name, d in queries.drafts.items()})
        nodes = with_shallow_views(nodes)
        nodes = with_increments(nodes, queries.parser, problems, warnings)
        nodes = with_partitions(nodes, problems)
        nodes = with_identities(nodes, project, problems, warnings)
        nodes = with_alias_order(nodes)
    graph = Graph(
        nodes=nodes,
        warnings=(),
        project=project,
        var_overrides=overrides,
        secrets=frozenset(renderer.secrets),
        uses_run_values=renderer.uses_run_values,
    )
    if not problems:  # In half a graph, a selector would miss nodes through no fault of its own.
        warnings += project.warnings
        warnings += unused_pipelines(project, queries, nodes)
        warnings += unused_vars(project, overrides, renderer.read_vars)
        warnings += check_triggers(graph, problems)
    scrubber = Scrubber(graph.secrets)
    if problems:
        distinct = dict.fromkeys(map(scrubber.problem, problems))
        raise ProjectError(*sorted(distinct, key=lambda p: (p.file or "", p.line or 0)))
    return replace(graph, warnings=tuple(map(scrubber.problem, warnings)))


def _state_problems(project: Project) -> Iterator[Problem]:
    state, known = project.settings.state, project.connections
    if state.connection and known is not None:
        fitting = [name for name, each in known.items() if not each or each.connector == "postgres"]
        if state.connection not in fitting:
            message = f"there is no postgres connection '{state.connection}'"
            hint = suggest(state.connection, fitting, "add it to connections.yml")
            yield state.at("connection").problem(Code.UNKNOWN_CONNECTION, message, hint)


def _variables(project: Project, overrides: Mapping[str, Any]) -> dict[str, Any] | None:
    if project.written_settings is None:
        return None
    declared = project.written_settings.get("vars")
    variables = dict(overrides)
    if isinstance(declared, LocatedMap):
        variables |= expand(declared.without(*overrides), project.environment, Private)
    map_strings(variables, _require_plain_text)
    return variables


def _require_plain_text(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        message = "a var holds a NUL character or broken Unicode, which SQL text cannot"
        raise ProjectError(Problem(code=Code.TEMPLATE, message=message, hint="remove it"))
    return text


def _nodes(project: Project, queries: Queries, problems: list[Problem]) -> dict[str, Node]:
    entities = Entities(project, problems)
    staged = [project.pipelines[name] for name in queries.drafts]
    staged = [pipeline for pipeline in staged if not pipeline.ephemeral]
    pipelines = [_pipeline_node(pipeline, queries) for pipeline in staged]
    taken_names = set(project.pipelines)
    checks = [
        check
        for pipeline in staged
        for check in check_nodes(pipeline, queries, project.settings.engine, taken_names, problems)
    ]
    source_calls = [call for draft in queries.drafts.values() for call in draft.calls.sources]
    sources = list(entities.sources(source_calls))
    sinks = entities.sinks((node, queries.drafts[node.name].calls.sinks) for node in pipelines)

    source_names = {source.name.lower(): source for source in sources}
    for pipeline in pipelines:
        if source := source_names.get(pipeline.name.lower()):
            message = (
                f"'{pipeline.name}' is the name of {source.connection}.{source.entity} in staging"
            )
            hint = f"rename the file to stg_{pipeline.name.partition('__')[2]}.sql"
            problems.append(pipeline.location.problem(Code.SHADOWED_SOURCE, message, hint))
    # A source that only an unused ephemeral reads is no node.
    read = {parent for node in (*pipelines, *checks) for parent in node.upstream}
    sources = [source for source in sources if source.name in read]
    # Sources go in last, so that a pipeline which shadows one does not also look like a cycle.
    by_name: dict[str, Node] = {node.name: node for node in (*pipelines, *checks, *sinks, *sources)}
    return by_name


def _pipeline_node(pipeline: PipelineFile, queries: Queries) -> PipelineNode:
    query, upstream = queries.finish(queries.drafts[pipeline.name])
    query, filters = queries.bind_watermarks(pipeline.name, query)
    sidecar, template = pipeline.sidecar, pipeline.template or ""
    comment, rest = split_leading_comment(template)
    # A view would store a secret, outlive its variables, or fail on a PIVOT without IN.
    is_view = (
        sidecar.materialization == "view"
        and query.shown == query.sql
        and "getvariable(" not in query.sql
        and queries.parser.tree(query.sql) is not None
    )
    return PipelineNode(
        name=pipeline.name,
        location=Location(pipeline.file),
        description=sidecar.description or comment,
        upstream=upstream,
        query=query,
        template=template if sidecar.description else rest,
        materialization="view" if is_view else "table",
        tags=sidecar.tags,
        owners=sidecar.owners,
        group=sidecar.group,
        columns=(*sidecar.columns, *queries.inherited_redactions(pipeline.name)),
        filters=filters,
        partitioning=queries.partitioning(pipeline.name),
    )
