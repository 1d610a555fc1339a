"""Makes a node of each pipeline, check, source and sink, with the edges that carry rows."""

import re

from pz_core.compiler.checks import CheckNodes
from pz_core.compiler.entities import Entities
from pz_core.compiler.queries import Queries
from pz_core.compiler.views import can_be_view
from pz_core.errors import Code, Location, Problem
from pz_core.graph import Node, PipelineNode, SourceNode, source_name
from pz_core.project.loader import PipelineFile, Project


def build_nodes(project: Project, queries: Queries, problems: list[Problem]) -> dict[str, Node]:
    entities = Entities(project, problems)
    rendered = [project.pipelines[name] for name in queries.drafts]
    files = [file for file in rendered if not file.ephemeral]
    pipelines = [pipeline_node(file, queries) for file in files]

    checks = CheckNodes(queries, project.settings.engine, set(project.pipelines), problems)
    for file in files:
        checks.add(file.name, file.checks)
    read = _add_source_checks(project, pipelines, checks)

    source_calls = [call for draft in queries.drafts.values() for call in draft.calls.sources]
    sources = entities.sources(source_calls + checks.source_calls)
    _check_shadowed_sources(pipelines, sources, problems)
    # A source that only an unused ephemeral reads is no node.
    sources = [source for source in sources if source.name in read]

    sinks = entities.sinks((node, queries.drafts[node.name].calls.sinks) for node in pipelines)
    # Sources go in last, so that a pipeline which shadows one does not also look like a cycle.
    nodes: list[Node] = [*pipelines, *checks.nodes, *sinks, *sources]
    return {node.name: node for node in nodes}


def _add_source_checks(
    project: Project, pipelines: list[PipelineNode], checks: CheckNodes
) -> set[str]:
    """For each entity that is read, if only by another's check. Returns the nodes that are read."""
    waiting = {
        source_name(connection.name, entity): declared
        for connection in filter(None, (project.connections or {}).values())
        for entity, declared in connection.checks.items()
    }
    while True:
        read = {parent for node in (*pipelines, *checks.nodes) for parent in node.upstream}
        due = [name for name in waiting if name in read]
        if not due:
            return read
        for name in due:
            checks.add(name, waiting.pop(name))


def pipeline_node(file: PipelineFile, queries: Queries) -> PipelineNode:
    query, upstream = queries.finish(queries.drafts[file.name])
    query, filters = queries.bind_watermarks(file.name, query)
    sidecar = file.sidecar
    template = file.template or ""
    description = sidecar.description
    if not description:
        description, template = _split_leading_comment(template)
    is_view = sidecar.materialization == "view" and can_be_view(query, queries.parser)
    return PipelineNode(
        name=file.name,
        location=Location(file.file),
        description=description,
        upstream=upstream,
        query=query,
        template=template,
        materialization="view" if is_view else "table",
        tags=sidecar.tags,
        owners=sidecar.owners,
        group=sidecar.group,
        columns=(*sidecar.columns, *queries.inherited_redactions(file.name)),
        filters=filters,
        ephemerals=queries.inlined_in(file.name),
        partitioning=queries.partitioning(file.name),
    )


def _split_leading_comment(template: str) -> tuple[str | None, str]:
    """The text of the SQL comment that opens a file, and the rest of the file."""
    if comment := re.match(r"\s*/\*(.*?)\*/", template, re.S):
        lines = [line.strip().lstrip("*") for line in comment[1].splitlines()]
    elif comment := re.match(r"\s*([ \t]*--.*\n?)+", template):
        lines = [line.strip().lstrip("-") for line in comment[0].splitlines()]
    else:
        return None, template
    text = "\n".join(line.strip() for line in lines).strip()
    return text or None, template[comment.end() :]


def _check_shadowed_sources(
    pipelines: list[PipelineNode], sources: list[SourceNode], problems: list[Problem]
) -> None:
    by_name = {source.name.lower(): source for source in sources}
    for pipeline in pipelines:
        if source := by_name.get(pipeline.name.lower()):
            message = f"'{pipeline.name}' is the name of {source.full_name} in staging"
            hint = f"rename the file to stg_{pipeline.name.partition('__')[2]}.sql"
            problems.append(pipeline.location.problem(Code.SHADOWED_SOURCE, message, hint))
