"""Takes each template from text to a finished query, with its edges."""

import re
from dataclasses import dataclass

from pz_core.compiler.body import extract_body
from pz_core.compiler.inline import inline
from pz_core.compiler.templates.calls import Calls
from pz_core.compiler.templates.renderer import Renderer
from pz_core.compiler.watermarks import bind_watermarks
from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.graph import CursorFilter, source_name
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText, Query
from pz_core.project.loader import PipelineFile, Project, collecting
from pz_core.project.partitions import Partitioning
from pz_core.project.sidecar import ColumnNote


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A rendered template, before its ephemerals are inlined."""

    query: Query
    calls: Calls


class Queries:
    """A template that is wrong adds to `problems`, and still gives what edges it can."""

    def __init__(self, project: Project, renderer: Renderer, problems: list[Problem]) -> None:
        self._project = project
        self._renderer = renderer
        self._problems = problems
        self.parser = Parser()
        self.drafts: dict[str, Draft] = {}
        for pipeline in project.pipelines.values():
            if pipeline.template is not None:
                with collecting(problems):
                    start = Location(pipeline.file)
                    self.drafts[pipeline.name] = self.draft(pipeline.template, start, pipeline.name)
            if pipeline.ephemeral:
                problems.extend(self._ephemeral_problems(pipeline))

    def draft(self, template: str, start: Location, pipeline: str) -> Draft:
        rendered = self._renderer.render(template, start, pipeline)
        query = Query.generated(start, "SELECT 1")
        with collecting(self._problems):
            body, first_word = extract_body(rendered.text, len(rendered.calls.sinks))
            _refuse_quoted_values(body)
            self.parser.require_query(body, first_word)
            shown = body
            if rendered.masked is not rendered.text:
                shown, _ = extract_body(rendered.masked, len(rendered.calls.sinks))
            query = Query(
                sql=body.text, shown=shown.text, written=body, start=body.locate(first_word)
            )
        return Draft(query=query, calls=rendered.calls)

    def finish(self, draft: Draft) -> tuple[Query, tuple[str, ...]]:
        """The query with its ephemerals inlined, and the nodes that it then reads."""
        ephemerals = {
            name: self.drafts[name]
            for name in draft.calls.refs
            if self._is_ephemeral(name) and name in self.drafts
        }
        upstream: list[str] = []
        for calls in (part.calls for part in (*ephemerals.values(), draft)):
            upstream += [source_name(call.connection, call.entity) for call in calls.sources]
            upstream += [name for name in calls.refs if not self._is_ephemeral(name)]
        queries = {name: ephemeral.query for name, ephemeral in ephemerals.items()}
        return inline(draft.query, queries, self.parser), tuple(dict.fromkeys(upstream))

    def parts(self, pipeline: str) -> list[str]:
        """A pipeline, and the ephemerals that are inlined into it."""
        refs = self.drafts[pipeline].calls.refs
        return [
            pipeline,
            *(name for name in refs if self._is_ephemeral(name) and name in self.drafts),
        ]

    def bind_watermarks(
        self, pipeline: str, query: Query
    ) -> tuple[Query, tuple[CursorFilter, ...]]:
        calls = {
            source: place
            for part in reversed(self.parts(pipeline))
            for source, place in self.drafts[part].calls.watermarks.items()
        }
        with collecting(self._problems):
            return bind_watermarks(query, pipeline, calls, self.parser)
        return query, ()

    def partitioning(self, pipeline: str) -> Partitioning | None:
        declared = (
            self._project.pipelines[part].sidecar.partitions for part in self.parts(pipeline)
        )
        return next(filter(None, declared), None)

    def inherited_redactions(self, pipeline: str) -> list[ColumnNote]:
        """An ephemeral has no node, so its readers keep its columns masked."""
        return [
            note
            for name in filter(self._is_ephemeral, self.drafts[pipeline].calls.refs)
            for note in self._project.pipelines[name].sidecar.columns
            if note.redact
        ]

    def _is_ephemeral(self, name: str) -> bool:
        return self._project.pipelines[name].ephemeral

    def _ephemeral_problems(self, pipeline: PipelineFile) -> list[Problem]:
        subject = f"the ephemeral pipeline '{pipeline.name}'"
        hint = f"write `materialization: view` in {pipeline.sidecar.at().file}"
        problems = [
            check.at().problem(Code.EPHEMERAL_CHECKS, f"{subject} cannot have checks", hint)
            for check in pipeline.checks[:1]
        ]
        if draft := self.drafts.get(pipeline.name):
            problems += [
                call.location.problem(Code.MISPLACED_SINK, f"{subject} cannot have a sink", hint)
                for call in draft.calls.sinks[:1]
            ]
            problems += [
                place.problem(
                    Code.NESTED_EPHEMERAL, f"{subject} refs '{name}', also ephemeral", hint
                )
                for name, place in draft.calls.refs.items()
                if self._is_ephemeral(name)
            ]
        return problems


def _refuse_quoted_values(body: MappedText) -> None:
    if found := re.search(r"(?<!')'getvariable\('(watermark |partition_)", body.text):
        code = Code.BAD_WATERMARK if found[1] == "watermark " else Code.TEMPLATE
        message = "a watermark or a window's edge is a typed value, and not text"
        hint = "remove the quotes around {{ ... }}, and any type name before them"
        raise ProjectError(body.locate(found.end()).problem(code, message, hint))
