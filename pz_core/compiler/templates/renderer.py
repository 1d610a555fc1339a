"""Renders one template to SQL, and words Jinja's errors as problems."""

import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jinja2 import Template, TemplateSyntaxError, UndefinedError
from jinja2.exceptions import SecurityError
from jinja2.runtime import Macro
from jinja2.utils import missing

from pz_core.compiler.partitioning import WINDOW_EDGES
from pz_core.compiler.templates.calls import Calls
from pz_core.compiler.templates.instrument import CALLS
from pz_core.compiler.templates.limits import Budget, OverLimit, collect_output
from pz_core.compiler.templates.plain import PlainTemplate
from pz_core.compiler.templates.sandbox import Sandbox
from pz_core.compiler.templates.values import (
    RAW_HINT,
    EmptyInText,
    Generated,
    Private,
    as_sql,
    resolve_marks,
)
from pz_core.errors import Code, Location, Problem, ProjectError, suggest
from pz_core.graph import staged, variable
from pz_core.parsing.query import MappedText
from pz_core.project.loader import Project, collecting
from pz_core.secrets import MASK, Scrubber


@dataclass(frozen=True, kw_only=True)
class Rendered:
    text: MappedText
    masked: MappedText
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
        self._sandbox = Sandbox(self._lookup, self._finalize)
        self._macros: dict[str, Macro] = {}
        self._macro_files: dict[str, str] = {}
        self._names: dict[str, Any] = {}
        self._masking: Scrubber | None = None
        self.secrets: set[str] = set()
        self.read_vars: set[str] = set()
        self.uses_run_values = False
        known = len(problems)
        for file, source in project.macros.items():
            with collecting(problems), self._explaining(Location(file)):
                self._load_macros(file, source)
        self._macros_are_broken = len(problems) > known

    def render(self, source: str, start: Location, pipeline: str) -> Rendered:
        with self._explaining(start):
            template = self._sandbox.load(source, start.file, start.line)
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
            raise ProjectError
        return Rendered(text=text, masked=masked, calls=calls)

    def _render(
        self,
        template: Template | PlainTemplate,
        start: Location,
        pipeline: str,
        problems: list[Problem],
    ) -> tuple[MappedText, Calls]:
        calls = self._begin(start, problems)
        self._names["this"] = Generated(staged(pipeline))
        try:
            return resolve_marks(collect_output(template.generate()), start), calls
        finally:
            self.secrets |= calls.secrets

    def _begin(self, start: Location, problems: list[Problem]) -> Calls:
        calls = Calls(
            project=self._project,
            vars=self._vars,
            start=start,
            problems=problems,
            read_vars=self.read_vars,
        )
        self._names = {name: getattr(calls, name) for name in CALLS}
        self._sandbox.budget = Budget()
        return calls

    def _load_macros(self, file: str, source: str) -> None:
        calls = self._begin(Location(file), self._problems)
        module = self._sandbox.compiled(
            self._sandbox.parse(source, filename=file), file
        ).make_module()
        if calls.refs or calls.sources or calls.sinks or calls.secrets:
            message = "a macro file may use ref(), source(), sink() and env() only inside a macro"
            hint = "move the call between {% macro %} and {% endmacro %}"
            raise ProjectError(Location(file).problem(Code.TEMPLATE, message, hint))
        for name, macro in vars(module).items():
            if not isinstance(macro, Macro):
                continue
            if name in self._macros or name in CALLS:
                message = f"the macro name '{name}' is taken by {self._macro_files.get(name, 'pz')}"
                raise ProjectError(Location(file).problem(Code.NAME_CLASH, message, "rename it"))
            self._macros[name], self._macro_files[name] = macro, file

    def _lookup(self, name: str) -> Any:
        if name in self._run_values:
            self.uses_run_values = True
            return Generated(self._run_values[name])
        if name in WINDOW_EDGES:
            return _WindowEdge.named(name)
        return self._names.get(name) or self._macros.get(name, missing)

    def _finalize(self, value: Any) -> str:
        if self._masking is None or isinstance(value, Generated):
            return as_sql(value)
        return MASK if isinstance(value, Private) else self._masking.text(as_sql(value))

    @contextmanager
    def _explaining(self, start: Location) -> Iterator[None]:
        try:
            yield
        except ProjectError:
            raise
        except TemplateSyntaxError as error:
            hint = getattr(error, "hint", f"correct the template; {RAW_HINT}")
            place = Location(start.file, error.lineno)
            raise ProjectError(place.problem(Code.TEMPLATE, str(error.message), hint)) from None
        except Exception as error:  # A template's expressions can raise anything.
            if isinstance(error, UndefinedError) and getattr(self, "_macros_are_broken", False):
                raise ProjectError from None
            message = str(error) or type(error).__name__
            line = error.line if isinstance(error, EmptyInText) else None
            place = self._innermost_line(error, Location(start.file, line or start.line))
            code = Code.LIMIT if isinstance(error, OverLimit | MemoryError) else Code.TEMPLATE
            raise ProjectError(place.problem(code, message, self._hint(error))) from None

    def _innermost_line(self, error: Exception, start: Location) -> Location:
        """Jinja rewrites a traceback so that its frames name templates and their lines."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            file = frame.f_code.co_filename
            if file == start.file or file in self._project.macros:
                return Location(file, line)
        return start

    def _hint(self, error: Exception) -> str:
        if isinstance(error, SecurityError):
            return "templates have no access to Python objects; use vars, filters and macros"
        if isinstance(error, RecursionError):
            return "give the recursion an end, or nest less deeply"
        undefined = re.fullmatch("'(.+)' is undefined", str(error))
        if undefined is None:
            return getattr(error, "hint", "correct the expression on this line")
        name = undefined[1]
        if name == "config":
            return "settings go in a sidecar: pipelines/configs/<name>.yml"
        if name in (self._vars or {}):
            return f"write var('{name}')"
        if name in self._project.pipelines:
            return f"put the name in quotes: ref('{name}')"
        known = [*self._names, *self._macros, *self._run_values, *WINDOW_EDGES]
        return suggest(name, known, f"write '{name}' for text, or var('{name}') for a var")
