"""Takes each template from text to a finished query, with its edges."""

import re
from collections.abc import Iterator

from pz_core.compiler.ephemerals import inline
from pz_core.compiler.statement import extract_query
from pz_core.compiler.templates.calls import Calls
from pz_core.compiler.templates.renderer import Renderer
from pz_core.compiler.watermarks import bind_watermarks
from pz_core.errors import Code, Location, Problem, ProjectError, collecting
from pz_core.frozen import Frozen
from pz_core.graph import CursorFilter, source_name
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText, Query
from pz_core.project.loader import Project
from pz_core.project.partitions import Partitioning
from pz_core.project.pipeline_files import PipelineFile
from pz_core.project.sidecar import ColumnNote


class Draft(Frozen, kw_only=True):
    """A rendered template, before its ephemerals are inlined."""

    query: Query
    calls: Calls


class Queries:
    """Renders pipelines, and the SQL of checks.

    A template that is wrong adds to `problems`, and still gives what edges it can.
    """

    def __init__(self, project: Project, renderer: Renderer, problems: list[Problem]) -> None:
        self._project = project
        self._renderer = renderer
        self._problems = problems
        self.parser = Parser()
        self.drafts: dict[str, Draft] = {}

    def render_all(self) -> None:
        for pipeline in self._project.pipelines.values():
            self.render(pipeline)
            if pipeline.ephemeral:
                self._problems.extend(self._ephemeral_problems(pipeline))

    def render(self, pipeline: PipelineFile) -> None:
        if pipeline.template is not None:
            with collecting(self._problems):
                start = Location(pipeline.file)
                self.drafts[pipeline.name] = self.draft(pipeline.template, start, pipeline.name)

    def draft(self, template: str, start: Location, pipeline: str) -> Draft:
        rendered = self._renderer.render(template, start, pipeline)
        query = Query.generated(start, "SELECT 1")  # Stands in for one that is wrong.
        with collecting(self._problems):
            body, first_word = extract_query(rendered.text, len(rendered.calls.sinks))
            _refuse_quoted_values(body)
            self.parser.require_query(body, first_word)
            shown = body
            if rendered.masked is not rendered.text:
                shown, _ = extract_query(rendered.masked, len(rendered.calls.sinks))
            query = Query(
                sql=body.text, shown=shown.text, written=body, start=body.locate(first_word)
            )
        return Draft(query=query, calls=rendered.calls)

    def finish(self, draft: Draft) -> tuple[Query, tuple[str, ...]]:
        """The query with its ephemerals inlined, and the nodes that it then reads."""
        ephemerals = {name: self.drafts[name] for name in self._inlined_in(draft)}
        upstream: list[str] = []
        for part in (*ephemerals.values(), draft):
            upstream += [source_name(call.connection, call.entity) for call in part.calls.sources]
            upstream += [name for name in part.calls.refs if not self._is_ephemeral(name)]
        queries = {name: ephemeral.query for name, ephemeral in ephemerals.items()}
        return inline(draft.query, queries, self.parser), tuple(dict.fromkeys(upstream))

    def refs(self) -> dict[str, dict[str, Location]]:
        """For each pipeline, those that it refs and where."""
        return {name: draft.calls.refs for name, draft in self.drafts.items()}

    def bind_watermarks(
        self, pipeline: str, query: Query
    ) -> tuple[Query, tuple[CursorFilter, ...]]:
        calls = {
            source: place
            for part in reversed(self._parts(pipeline))
            for source, place in self.drafts[part].calls.watermarks.items()
        }
        with collecting(self._problems):
            return bind_watermarks(query, pipeline, calls, self.parser)
        return query, ()

    def partitioning(self, pipeline: str) -> Partitioning | None:
        """The pipeline's own, or else that of an ephemeral in it."""
        declared = (
            self._project.pipelines[part].sidecar.partitions for part in self._parts(pipeline)
        )
        return next(filter(None, declared), None)

    def inherited_redactions(self, pipeline: str) -> list[ColumnNote]:
        """The masked columns of the ephemerals in it, which have no node to keep them."""
        return [
            note.model_copy(update={"description": None})
            for name in filter(self._is_ephemeral, self.drafts[pipeline].calls.refs)
            for note in self._project.pipelines[name].sidecar.columns
            if note.redact
        ]

    def inlined_in(self, pipeline: str) -> tuple[str, ...]:
        return tuple(self._inlined_in(self.drafts[pipeline]))

    def _parts(self, pipeline: str) -> list[str]:
        return [pipeline, *self._inlined_in(self.drafts[pipeline])]

    def _inlined_in(self, draft: Draft) -> list[str]:
        return [
            name for name in draft.calls.refs if self._is_ephemeral(name) and name in self.drafts
        ]

    def _is_ephemeral(self, name: str) -> bool:
        return self._project.pipelines[name].ephemeral

    def _ephemeral_problems(self, pipeline: PipelineFile) -> Iterator[Problem]:
        subject = f"the ephemeral pipeline '{pipeline.name}'"
        hint = f"write `materialization: view` in {pipeline.sidecar.at().file}"
        if pipeline.checks:
            place = pipeline.checks[0].at()
            yield place.problem(Code.EPHEMERAL_CHECKS, f"{subject} cannot have checks", hint)
        if typed := [note for note in pipeline.sidecar.columns if note.type]:
            message = f"{subject} has no columns of its own to hold to a type"
            yield typed[0].at("type").problem(Code.EPHEMERAL_CHECKS, message, hint)
        for key in sorted({"automation", "freshness"} & pipeline.sidecar.model_fields_set):
            message = f"{subject} is no asset, so `{key}` would have no effect"
            yield pipeline.sidecar.at(key).problem(Code.EPHEMERAL_CHECKS, message, hint)
        if pipeline.name not in self.drafts:
            return
        calls = self.drafts[pipeline.name].calls
        if calls.sinks:
            place = calls.sinks[0].location
            yield place.problem(Code.MISPLACED_SINK, f"{subject} cannot have a sink", hint)
        for name, place in calls.refs.items():
            if self._is_ephemeral(name):
                message = f"{subject} refs '{name}', also ephemeral"
                yield place.problem(Code.NESTED_EPHEMERAL, message, hint)


def _refuse_quoted_values(body: MappedText) -> None:
    """Refuse '{{ partition_start }}' and the like, whose quotes would break the SQL."""
    if found := re.search(r"(?<!')'getvariable\('(watermark |partition_)", body.text):
        code = Code.BAD_WATERMARK if found[1] == "watermark " else Code.TEMPLATE
        message = "a watermark or a window's edge is a typed value, and not text"
        hint = "remove the quotes around {{ ... }}, and any type name before them"
        raise ProjectError(body.locate(found.end()).problem(code, message, hint))
