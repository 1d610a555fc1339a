"""Renders one template to SQL. Jinja is imported once a template needs it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pz_core.compiler.partitions import WINDOW_EDGES
from pz_core.compiler.templates.calls import CALLS, Calls
from pz_core.compiler.templates.limits import Budget, join_output
from pz_core.compiler.templates.marks import resolve_marks
from pz_core.compiler.templates.plain import PlainTemplate, plain_parts
from pz_core.compiler.templates.secrets import Private
from pz_core.compiler.templates.values import Generated, as_sql
from pz_core.errors import Code, Location, Problem, ProjectError, collecting
from pz_core.frozen import Frozen
from pz_core.graph import staged, variable
from pz_core.parsing.query import MappedText
from pz_core.project.loader import Project
from pz_core.secrets import MASK, Scrubber

if TYPE_CHECKING:
    from jinja2 import Template
    from jinja2.runtime import Macro

    from pz_core.compiler.templates.sandbox import Sandbox

# Fixed stand-ins keep compiled SQL, and so code versions, the same from run to run.
NO_RUN = {"run_id": "<run_id>", "run_started_at": "1970-01-01T00:00:00Z"}


class Rendered(Frozen, kw_only=True):
    text: MappedText
    masked: MappedText
    """`text` with its secrets masked, or the very same object if it has none."""
    calls: Calls


class _WindowEdge(Generated):
    date: Generated

    @classmethod
    def named(cls, name: str) -> "_WindowEdge":
        edge = cls(variable(name))
        edge.date = Generated(variable(f"{name}.date"))
        return edge


class Renderer:
    """Renders a project's templates, one at a time."""

    def __init__(
        self,
        project: Project,
        vars: Mapping[str, Any] | None,
        run_values: Mapping[str, str],
        problems: list[Problem],
    ) -> None:
        self._project = project
        self._vars = vars
        self._run_values = run_values
        self._problems = problems
        self._macros: dict[str, Macro] = {}
        self._macro_files: dict[str, str] = {}
        self._names: dict[str, Any] = {}
        self._masking: Scrubber | None = None
        self.secrets: set[str] = set()
        self.read_vars: set[str] = set()
        self.uses_run_values = False
        self._macros_are_broken = False
        problems_before = len(problems)
        for file, source in project.macros.items():
            with collecting(problems), self._explaining(Location(file)):
                self._load_macros(file, source)
        self._macros_are_broken = len(problems) > problems_before

    def render(self, source: str, start: Location, pipeline: str) -> Rendered:
        with self._explaining(start):
            template = self._load(source, start)
            text, calls = self._render(template, start, pipeline, self._problems)
            masked = text
            if calls.secrets:
                # A second render with the same values, so that the same branches are shown.
                self._masking = Scrubber(calls.secrets, shortest=1)
                try:
                    masked, _ = self._render(template, start, pipeline, [])
                finally:
                    self._masking = None
        if calls.guessed:
            raise ProjectError  # The unknown value is already reported.
        return Rendered(text=text, masked=masked, calls=calls)

    @cached_property
    def _sandbox(self) -> "Sandbox":
        from pz_core.compiler.templates.sandbox import Sandbox

        return Sandbox(self._lookup, self._to_sql)

    def _load(self, source: str, start: Location) -> "Template | PlainTemplate":
        parts = plain_parts(source, start.line)
        if parts is None:
            return self._sandbox.load(source, start.file, start.line)
        return PlainTemplate(parts, start.file, self._lookup, self._to_sql)

    def _render(
        self,
        template: "Template | PlainTemplate",
        start: Location,
        pipeline: str,
        problems: list[Problem],
    ) -> tuple[MappedText, Calls]:
        calls = self._begin(start, problems)
        if not isinstance(template, PlainTemplate):
            self._sandbox.budget = Budget()
        self._names["this"] = Generated(staged(pipeline))
        try:
            return resolve_marks(join_output(template.generate()), start), calls
        finally:
            self.secrets |= calls.secrets

    def _begin(self, start: Location, problems: list[Problem]) -> Calls:
        """Start a render, with a new record of calls."""
        calls = Calls(
            project=self._project,
            vars=self._vars,
            start=start,
            problems=problems,
            read_vars=self.read_vars,
        )
        self._names = {name: getattr(calls, name) for name in CALLS}
        return calls

    def _load_macros(self, file: str, source: str) -> None:
        calls = self._begin(Location(file), self._problems)
        self._sandbox.budget = Budget()
        macros = self._sandbox.load_macros(source, file)
        if calls.refs or calls.sources or calls.sinks or calls.secrets:
            message = "a macro file may use ref(), source(), sink() and env() only inside a macro"
            hint = "move the call between {% macro %} and {% endmacro %}"
            raise ProjectError(Location(file).problem(Code.TEMPLATE, message, hint))
        for name, macro in macros.items():
            if name in self._macros or name in CALLS:
                message = f"the macro name '{name}' is taken by {self._macro_files.get(name, 'pz')}"
                raise ProjectError(Location(file).problem(Code.NAME_CLASH, message, "rename it"))
            self._macros[name] = macro
            self._macro_files[name] = file

    def _lookup(self, name: str) -> Any:
        if name in self._run_values:
            self.uses_run_values = True
            return Generated(self._run_values[name])
        if name in WINDOW_EDGES:
            return _WindowEdge.named(name)
        return self._names.get(name) or self._macros.get(name)

    def _to_sql(self, value: Any) -> str:
        if self._masking is None or isinstance(value, Generated):
            return as_sql(value)
        return MASK if isinstance(value, Private) else self._masking.text(as_sql(value))

    @contextmanager
    def _explaining(self, start: Location) -> Iterator[None]:
        try:
            yield
        except ProjectError:
            raise
        except Exception as error:  # A template's expressions can raise anything.
            from pz_core.compiler.templates.explanations import Explainer

            explainer = Explainer(
                project=self._project,
                vars=self._vars or (),
                known_names=[*self._names, *self._macros, *self._run_values, *WINDOW_EDGES],
                macros_are_broken=self._macros_are_broken,
            )
            raise explainer.explained(error, start) from None
