"""Renders a template as dbt would. This is the meaning that its translation must keep."""

import ast
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from jinja2 import Template, Undefined, UndefinedError
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from pz_core.dbt.jinja import context
from pz_core.dbt.jinja.context import Rendering, Returned, Scope
from pz_core.dbt.jinja.relations import Catalog, Known, Relation, TableName
from pz_core.dbt.jinja.variables import STAND_IN, Variables
from pz_core.dbt.notes import NotCarried
from pz_core.dbt.reading.credentials import has_jinja
from pz_core.dbt.reading.macros import LIBRARY, Macro, Macros
from pz_core.dbt.reading.profile import Profile
from pz_core.dbt.reading.tags import EXTENSIONS
from pz_core.errors import Location
from pz_core.project.references import Reference
from pz_core.project.yaml_reader import LocatedMap
from pz_core.sql import identifier, literal

_PACKAGE = "pz:package"
_MACRO = "the_macro"
_RUN_VALUES = context.values_of_the_run()
_NO_RELATION = Relation(0, TableName("", "", ""), Reference(None, ""), "")


class _Context(Context):
    environment: "Emulator"

    def resolve_or_missing(self, key: str) -> Any:
        if key not in self:
            value = self.environment.lookup(key, self.parent[_PACKAGE])
            if value is not None:
                return value
        return super().resolve_or_missing(key)


class _Package(Known):
    def __init__(self, name: str, emulator: "Emulator") -> None:
        super().__init__(name)
        self._emulator = emulator

    def __getattr__(self, name: str) -> Any:
        macro = self._emulator.macros.within(self._label, name)
        return self._emulator.callable(macro) if macro else super().__getattr__(name)


class Emulator(SandboxedEnvironment):
    context_class = _Context

    def __init__(
        self,
        profile: Profile,
        macros: Macros,
        variables: Variables,
        catalog: Catalog,
        docs: Mapping[str, str],
    ) -> None:
        super().__init__(extensions=EXTENSIONS, keep_trailing_newline=True)
        self.profile = profile
        self.macros = macros
        self.variables = variables
        self.catalog = catalog
        self._scope = Scope(start=Location(""))
        self._rendering = Rendering()
        self.filters.update(as_bool=_native, as_number=_native, as_native=_native, as_text=str)
        self.filters.update(literal=literal, identifier=identifier)  # For pz's own macros.
        finders: dict[str, Any] = {
            "ref": lambda *names, **version: self._relation(catalog.ref, *names, **version),
            "source": lambda *names: self._relation(catalog.source, *names),
        }
        self._names = {
            **context.fixed_names(),
            **finders,
            "builtins": Known("builtins", **finders),
            "should_full_refresh": lambda: self._scope.config.get("full_refresh") is True,
            "var": self._var,
            "env_var": self._env_var,
            "is_incremental": self._is_incremental,
            "doc": lambda *names: docs[names[-1]],
            "project_name": catalog.project,
        }
        self._compiled: dict[Macro, Callable[..., Any]] = {}

    def render(self, text: str, scope: Scope) -> Rendering:
        with self._within(scope) as rendering:
            rendering.value = self._load(text, scope.start, self.catalog.project).render()
        return rendering

    def evaluate(self, expression: str, scope: Scope, /, **names: Any) -> Rendering:
        with self._within(scope) as rendering:
            text = f"{{% set result = {expression} %}}"
            module = self._load(text, scope.start, self.catalog.project).make_module(names)
            rendering.value = vars(module)["result"]
            if isinstance(rendering.value, Undefined):
                rendering.value()  # Raises Jinja's own error.
        return rendering

    def configs(self, text: str, start: Location) -> Rendering:
        """What `config()` is given, up to the first thing that cannot be rendered."""
        with suppress(NotCarried), self._within(Scope(start=start, is_parsing=True)) as rendering:
            rendering.value = self._load(text, start, self.catalog.project).render()
        return rendering

    def lookup(self, name: str, package: str) -> Any:
        scope, rendering = self._scope, self._rendering
        if macro := self.macros.named(name, package):
            return self.callable(macro)
        if self.macros.is_package(name):
            return _Package(name, self)
        if name in _RUN_VALUES:
            rendering.reads.add("run_started_at")
            return _RUN_VALUES[name]
        match name:
            case "this" if scope.this:
                return scope.this
            case "this" if scope.is_parsing:
                return _NO_RELATION
            case "model" if scope.this:
                return Known("model", name=scope.this.reference.name, alias=scope.this.name)
            case "execute":
                return not scope.is_parsing
            case "target":
                return context.Target(self.profile, rendering)
            case "config":
                return context.Config(scope, self._record_config)
            case "adapter":
                return self._adapter(package)
        return self._names.get(name)

    def callable(self, macro: Macro) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if macro not in self._compiled:
                # Under another name, so that a call of itself comes through here too.
                text = re.sub(r"macro\s+\w+", f"macro {_MACRO}", macro.text, count=1)
                module = self._load(text, macro.location, macro.package).make_module()
                self._compiled[macro] = vars(module)[_MACRO]
            if macro.package == LIBRARY:
                self._rendering.macros.add(macro.name)
            try:
                return self._compiled[macro](*arguments, **options)
            except Returned as returned:
                return returned.args[0]
            except TypeError as error:
                raise TypeError(str(error).replace(_MACRO, macro.name)) from error

        return call

    def _load(self, text: str, start: Location, package: str) -> Template:
        lines_above = "{#" + "\n" * (start.line - 1) + "#}"
        code = self.compile(lines_above + text, filename=start.file)
        return Template.from_code(self, code, {**self.globals, _PACKAGE: package})

    @contextmanager
    def _within(self, scope: Scope) -> Iterator[Rendering]:
        self._scope, self._rendering = scope, Rendering()
        try:
            yield self._rendering
        except Exception as error:  # A template's expressions can raise anything.
            place = self._place(traceback.walk_tb(error.__traceback__))
            if isinstance(error, NotCarried):
                raise NotCarried(error.reason, error.hint, place) from None
            hint = "write the SQL that it stood for"
            if isinstance(error, UndefinedError):
                hint = f"if that is a package's, run `dbt deps` and import again; or {hint}"
            raise NotCarried(f"its template fails: {error}", hint, place) from None

    def _place(self, frames: Iterable[tuple[FrameType, int]]) -> Location:
        """Jinja rewrites a traceback so that its frames name templates and their lines."""
        file = self._scope.start.file
        lines = (line for frame, line in frames if frame.f_code.co_filename == file)
        return Location(file, next(lines, self._scope.start.line))

    def _record_config(self, settings: dict[str, Any]) -> None:
        self._rendering.configs.append(LocatedMap(self._scope.start, **settings))

    def _adapter(self, package: str) -> Known:
        def dispatch(macro_name: str, macro_namespace: str | None = None) -> Callable[..., Any]:
            return self.callable(self.macros.dispatched(macro_name, macro_namespace, package))

        adapter = self.profile.adapter
        return Known("adapter", dispatch=dispatch, quote=identifier, type=lambda: adapter)

    def _relation(self, find: Callable[..., Relation], *names: str, **version: Any) -> Relation:
        if self._scope.is_parsing:  # Nothing has a name yet.
            return _NO_RELATION
        relation = find(*names, **version)
        relation = self._scope.redirects.get(relation, relation)
        self._rendering.relations.append(relation)
        return relation

    def _var(self, name: str, default: Any = Undefined) -> Any:
        if name not in self.variables.templated:
            self._rendering.reads.add("var")
        if name in self.variables.of_dbt:
            return self._rendered(self.variables.of_dbt[name])
        if default is Undefined:
            hint = "give it one under `vars` in dbt_project.yml, and import again"
            raise NotCarried(f"the var '{name}' has no value", hint)
        return default

    def _rendered(self, value: Any) -> Any:
        """A copy, since a template may change a list."""
        if isinstance(value, dict):
            return {key: self._rendered(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._rendered(item) for item in value]
        if isinstance(value, str) and has_jinja(value):
            return self._load(value, Location(""), self.catalog.project).render()
        return value

    def _env_var(self, var: str, default: Any = Undefined) -> Any:
        self._rendering.reads.add("env_var")
        if default is Undefined:
            self._rendering.has_guessed = True
            return STAND_IN + var
        return default

    def _is_incremental(self) -> bool:
        self._rendering.reads.add("is_incremental")
        return False


def _native(value: Any) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(value)
    return value
