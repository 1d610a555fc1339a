"""Makes a node of each pipeline, check, source and sink, with the edges that carry rows."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from pz_core.compiler.checks import CheckNodes
from pz_core.compiler.entities import Entities
from pz_core.compiler.queries import Queries
from pz_core.compiler.views import can_be_view
from pz_core.errors import Code, Location, Problem
from pz_core.graph import Node, PipelineNode, SourceNode, fold, source_name
from pz_core.project.automation import SHORTEST_AGE, FreshnessPolicy
from pz_core.project.checks import Freshness
from pz_core.project.loader import Project
from pz_core.project.pipeline_files import PipelineFile


def build_nodes(project: Project, queries: Queries, problems: list[Problem]) -> dict[str, Node]:
    entities = Entities(project, problems)
    rendered = [project.pipelines[name] for name in queries.drafts]
    files = [file for file in rendered if not file.ephemeral]
    pipelines = [pipeline_node(file, project, queries) for file in files]

    checks = CheckNodes(queries, project.settings.engine, set(project.pipelines), problems)
    for file in files:
        checks.add(file.name, file.checks)
    read = _add_source_checks(project, pipelines, checks)

    source_calls = [call for draft in queries.drafts.values() for call in draft.calls.sources]
    sources = entities.sources(source_calls + checks.source_calls)
    _check_shadowed_sources(pipelines, sources, problems)
    # A source that only an unused ephemeral reads is no node.
    sources = [source for source in sources if source.name in read]

    sources = _with_settings_of_readers(sources, pipelines, project)

    sinks = entities.sinks((node, queries.drafts[node.name].calls.sinks) for node in pipelines)
    # Sources go in last, so that a pipeline which shadows one does not also look like a cycle.
    nodes: list[Node] = [*pipelines, *checks.nodes, *sinks, *sources]
    return {node.name: node for node in nodes}


def _with_settings_of_readers(
    sources: list[SourceNode], pipelines: list[PipelineNode], project: Project
) -> list[SourceNode]:
    """A source is eager if a reader is. With folders as groups, it joins that of its readers."""
    readers: dict[str, list[PipelineNode]] = defaultdict(list)
    for pipeline in pipelines:
        for parent in pipeline.upstream:
            readers[parent].append(pipeline)
    result = []
    for source in sources:
        groups = {reader.group for reader in readers[source.name]}
        joins = project.settings.group_by_folder and len(groups) == 1
        is_eager = any(reader.is_eager for reader in readers[source.name])
        result.append(replace(source, group=groups.pop() if joins else None, is_eager=is_eager))
    return result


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


def pipeline_node(file: PipelineFile, project: Project, queries: Queries) -> PipelineNode:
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
        group=sidecar.group or _group_of_folder(file, project),
        is_eager=(sidecar.automation or project.settings.automation) == "eager",
        freshness=sidecar.freshness or _freshness_of_checks(file),
        columns=(*sidecar.columns, *queries.inherited_redactions(file.name)),
        filters=filters,
        ephemerals={
            name: project.pipelines[name].template or "" for name in queries.inlined_in(file.name)
        },
        partitioning=queries.partitioning(file.name),
    )


def _group_of_folder(file: PipelineFile, project: Project) -> str | None:
    folders = PurePosixPath(file.file).parts[1:-1]
    return fold("_".join(folders)) if folders and project.settings.group_by_folder else None


def _freshness_of_checks(file: PipelineFile) -> FreshnessPolicy | None:
    """Such a check is only run with its pipeline, so it stays green if that is never run again."""
    checks = [c for c in file.checks if isinstance(c, Freshness) and c.severity == "error"]
    if not checks:
        return None
    return FreshnessPolicy(max_age=max(min(check.max_age for check in checks), SHORTEST_AGE))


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
