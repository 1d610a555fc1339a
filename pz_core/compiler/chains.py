"""The part of a project that one unit test runs, rendered with the test's own values."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from pz_core.compiler.cursor_filters import with_cursor_filters
from pz_core.compiler.entities import Entities
from pz_core.compiler.nodes import pipeline_node
from pz_core.compiler.queries import Queries
from pz_core.compiler.settings import resolve_vars
from pz_core.compiler.templates.renderer import NO_RUN, Renderer
from pz_core.errors import Location, Problem, ProjectError
from pz_core.graph import Graph, Node, PipelineNode, SourceNode, parents_first, source_name, staged


class Chains:
    """Compiling the whole project for each test would take the square of its size."""

    def __init__(
        self,
        graph: Graph,
        vars: Mapping[str, Any],
        env_vars: Mapping[str, str],
        run_values: Mapping[str, str],
    ) -> None:
        self._graph = graph
        self._vars = {**graph.var_overrides, **vars}
        self._run_values = run_values
        environment = graph.project.environment.with_fixed(env_vars)
        self._project = replace(graph.project, environment=environment)
        self._problems: list[Problem] = []
        self.secrets: set[str] = set()
        """Those that rendering has met."""
        self._is_as_compiled = not vars and not env_vars and run_values == NO_RUN

    @cached_property
    def _renderer(self) -> Renderer:
        variables = resolve_vars(self._project, self._vars, self._problems)
        renderer = Renderer(self._project, variables, self._run_values, self._problems)
        self.secrets = renderer.secrets
        return renderer

    def leading_to(self, pipeline: str, given: Collection[str]) -> dict[str, Node]:
        """The pipeline and what it reads, up to the given pipelines and the sources.

        Parents come first. The given pipelines are not among them.
        """
        files = self._project.pipelines
        has_ephemeral = any(files[name].ephemeral for name in [pipeline, *given] if name in files)
        if self._is_as_compiled and not has_ephemeral:
            nodes = self._compiled(pipeline, given)
        else:
            nodes = self._rendered(pipeline, given)
        if problems := list(self._problems):
            self._problems.clear()  # They are this chain's, and not the next one's.
            raise ProjectError(*problems)
        ordered = {name: nodes[name] for name in parents_first(nodes, {})}
        # Only the filters of this chain count, and they have passed with the whole project.
        return with_cursor_filters(ordered, problems=[])

    def _compiled(self, pipeline: str, given: Collection[str]) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        pending = [pipeline]
        while pending:
            node = self._graph.nodes[pending.pop()]
            if isinstance(node, SourceNode):
                nodes[node.name] = replace(node, cursor=None, filters=(), narrowed=False)
            elif node.name not in given and node.name not in nodes:
                nodes[node.name] = node
                pending += node.upstream
        return nodes

    def _rendered(self, pipeline: str, given: Collection[str]) -> dict[str, Node]:
        files = self._project.pipelines
        queries = Queries(self._project, self._renderer, self._problems)
        names, pending = [], [pipeline]
        while pending:
            file = files[pending.pop()]
            if file.name in names:
                continue
            names.append(file.name)
            if file.name not in given:
                queries.render(file)
            elif file.ephemeral:
                text = f"FROM {staged(file.name)}"
                queries.drafts[file.name] = queries.draft(text, Location(file.file), file.name)
            if file.name in queries.drafts:
                pending += queries.drafts[file.name].calls.refs
        built = [name for name in queries.drafts if name == pipeline or not files[name].ephemeral]
        nodes = [pipeline_node(files[name], self._project, queries) for name in built]
        pipelines = list(map(self._with_partitioning, nodes))
        return {node.name: node for node in (*self._sources(queries), *pipelines)}

    def _with_partitioning(self, node: PipelineNode) -> PipelineNode:
        """It may have that of an ancestor which is not in the chain."""
        compiled = self._graph.nodes.get(node.name)
        return replace(node, partitioning=compiled.partitioning) if compiled else node

    def _sources(self, queries: Queries) -> list[SourceNode]:
        """A call with no options has those that another pipeline gives."""
        calls = [call for draft in queries.drafts.values() for call in draft.calls.sources]
        with_options = {source_name(call.connection, call.entity) for call in calls if call.options}
        sources = []
        for source in Entities(self._project, self._problems).sources(calls):
            compiled = self._graph.nodes.get(source.name)
            if isinstance(compiled, SourceNode) and source.name not in with_options:
                source = replace(source, options=compiled.options)
            sources.append(source)
        return sources
