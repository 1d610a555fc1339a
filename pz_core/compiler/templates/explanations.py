"""Words what a template has raised as a problem, at the user's line."""

import re
import traceback
from collections.abc import Collection

from jinja2 import TemplateSyntaxError, UndefinedError
from jinja2.exceptions import SecurityError

from pz_core.compiler.templates.errors import RAW_HINT, EmptyInText, OverLimit, RenderError
from pz_core.compiler.templates.limits import SIZE_HINT
from pz_core.compiler.templates.option_syntax import HintedSyntaxError
from pz_core.errors import Code, Location, Problem, ProjectError, suggest
from pz_core.frozen import Frozen
from pz_core.project.loader import Project


class Explainer(Frozen, kw_only=True):
    project: Project
    vars: Collection[str]
    known_names: Collection[str]
    macros_are_broken: bool

    def explained(self, error: Exception, start: Location) -> ProjectError:
        if isinstance(error, TemplateSyntaxError):
            hint = f"correct the template; {RAW_HINT}"
            if isinstance(error, HintedSyntaxError):
                hint = error.hint
            place = Location(start.file, error.lineno)
            return ProjectError(place.problem(Code.TEMPLATE, str(error.message), hint))
        if isinstance(error, UndefinedError) and self.macros_are_broken:
            return ProjectError()  # The name may be that of a macro that did not load.
        return ProjectError(self._problem(error, start))

    def _problem(self, error: Exception, start: Location) -> Problem:
        if isinstance(error, EmptyInText) and error.line:
            start = Location(start.file, error.line)
        place = self._innermost_line(error, start)
        if isinstance(error, MemoryError):
            return place.problem(Code.LIMIT, "this value does not fit in memory", SIZE_HINT)
        code = Code.LIMIT if isinstance(error, OverLimit) else Code.TEMPLATE
        message = _in_users_terms(str(error)) or type(error).__name__
        return place.problem(code, message, self._hint(error))

    def _innermost_line(self, error: Exception, start: Location) -> Location:
        """Jinja rewrites a traceback so that its frames name templates and their lines."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            file = frame.f_code.co_filename
            if file == start.file or file in self.project.macros:
                return Location(file, line)
        return start

    def _hint(self, error: Exception) -> str:
        if isinstance(error, RenderError):
            return error.hint
        if isinstance(error, SecurityError):
            return "templates have no access to Python objects; use vars, filters and macros"
        if isinstance(error, RecursionError):
            return "give the recursion an end, or nest less deeply"
        # Jinja's error has the name only in its message.
        if undefined := re.fullmatch("'(.+)' is undefined", str(error)):
            return self._undefined_name_hint(undefined[1])
        return "correct the expression on this line"

    def _undefined_name_hint(self, name: str) -> str:
        if name == "config":
            return "settings go in a sidecar: pipelines/configs/<name>.yml"
        if name in self.vars:
            return f"write var('{name}')"
        if name in self.project.pipelines:
            return f"put the name in quotes: ref('{name}')"
        otherwise = f"write '{name}' for text, or var('{name}') for a var"
        return suggest(name, self.known_names, otherwise)


def _in_users_terms(message: str) -> str:
    """Jinja names a value's class, and those of pz stand for a generator or for plain text."""
    message = re.sub(r"pz_core\.[\w.]+\.LazyItems object", "generator object", message)
    return re.sub(r"pz_core\.compiler\.templates\.[\w.]+ object", "str object", message)
