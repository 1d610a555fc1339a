"""The functions that a template calls, and the record of what they were asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pz_core.compiler.body import SINK_MARK
from pz_core.compiler.inline import cte_name
from pz_core.compiler.templates.values import (
    Generated,
    Private,
    PrivateSubstituted,
    Substituted,
    map_strings,
    require_defined,
)
from pz_core.errors import Code, Location, Problem, ProjectError, suggest
from pz_core.graph import source_name, staged, variable, watermark_variable
from pz_core.project.connections import entity_name_problem
from pz_core.project.environment import referenced_names, unset_variable
from pz_core.project.loader import Project
from pz_core.project.yaml_reader import LocatedMap

_Place = tuple[str, int] | None


@dataclass(frozen=True, kw_only=True)
class EntityCall:
    connection: str
    entity: str
    options: LocatedMap
    location: Location


@dataclass(kw_only=True)
class Calls:
    """One render's calls. A mistake that rendering can survive goes into `problems`."""

    project: Project
    vars: Mapping[str, Any] | None
    """None when they could not be read."""
    start: Location
    sources: list[EntityCall] = field(default_factory=list)
    sinks: list[EntityCall] = field(default_factory=list)
    refs: dict[str, Location] = field(default_factory=dict)
    watermarks: dict[str, Location] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    read_vars: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    guessed: bool = False
    """A value was unknown, so the SQL is not worth checking."""

    def source(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        call = self._entity_call("source", names, options, _at)
        self.sources.append(call)
        return Generated(staged(source_name(call.connection, call.entity)))

    def sink(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        self.sinks.append(self._entity_call("sink", names, options, _at))
        return Generated(f" {SINK_MARK} ")

    def watermark(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        location = self._locate(_at)
        source = source_name(
            *_names("watermark('connection', 'entity')", 2, names, options, location)
        )
        self.watermarks.setdefault(source, location)
        return Generated(variable(watermark_variable(source)))

    def ref(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        location = self._locate(_at)
        [name] = _names("ref('pipeline')", 1, names, options, location)
        pipeline = self.project.pipelines.get(name)
        if pipeline is None:
            hint = suggest(name, self.project.pipelines, f"create pipelines/{name}.sql.")
            hint += " A call in a SQL comment still fires: to switch it off, write {# ... #}"
            message = f"there is no pipeline '{name}'"
            self.problems.append(location.problem(Code.UNKNOWN_REF, message, hint))
            return Generated(staged("unknown"))
        self.refs.setdefault(name, location)
        return Generated(cte_name(name) if pipeline.ephemeral else staged(name))

    def var(self, *arguments: Any, _at: _Place = None, **options: Any) -> Any:
        location = self._locate(_at)
        defaults = [*arguments[1:2], *([options.pop("default")] if "default" in options else [])]
        [name] = _names("var('name')", 1, arguments[:1] + arguments[2:], options, location)
        self.read_vars.add(name)
        if self.vars is None:
            raise ProjectError
        if name in self.vars:
            return map_strings(self.vars[name], self._substituted)
        if defaults:
            return map_strings(require_defined(defaults[0]), self._substituted)
        otherwise = f"add it under `vars:` in project.yml, or write var('{name}', default)"
        hint = suggest(name, self.vars, otherwise)
        return self._guess(location.problem(Code.TEMPLATE, f"there is no var '{name}'", hint))

    def env(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        location = self._locate(_at)
        [name] = _names("env('NAME')", 1, names, options, location)
        written = self.project.written_settings
        if written is None:
            raise ProjectError
        listed = written.get("env")
        declared = [*(listed if isinstance(listed, list) else [listed]), *referenced_names(written)]
        if name not in declared:
            message = f"project.yml does not declare the environment variable {name}"
            hint = f"add `env: [{name}]` to project.yml"
            return self._guess(location.problem(Code.ENVIRONMENT, message, hint))
        value = self.project.environment.get(name)
        if value is None:
            return self._guess(unset_variable(name, location))
        return self._substituted(Private(value))

    def _substituted(self, text: str) -> str:
        if not isinstance(text, Private):
            return Substituted(text)
        self.secrets.add(text)
        private = PrivateSubstituted(text)
        private.secrets = self.secrets
        return private

    def _guess(self, problem: Problem) -> str:
        self.problems.append(problem)
        self.guessed = True
        return "unknown"

    def _locate(self, at: _Place) -> Location:
        return self.start if at is None else Location(*at)

    def _entity_call(
        self, function: str, names: tuple[Any, ...], options: dict[str, Any], at: _Place
    ) -> EntityCall:
        location = self._locate(at)
        usage = f"{function}('connection', 'entity', option: 'value')"
        connection, entity = _names(usage, 2, names, {}, location)
        if problem := entity_name_problem(entity, location):
            raise ProjectError(problem)
        plain = map_strings(require_defined(options), str)
        return EntityCall(
            connection=connection,
            entity=entity,
            options=LocatedMap(location, **plain),
            location=location,
        )


def _names(
    usage: str, count: int, names: tuple[Any, ...], options: dict[str, Any], location: Location
) -> list[str]:
    require_defined(names)
    if options or len(names) != count or not all(isinstance(name, str) for name in names):
        message = f"{usage.partition('(')[0]}() was given the wrong arguments"
        raise ProjectError(location.problem(Code.TEMPLATE, message, f"write {{{{ {usage} }}}}"))
    return [str(name) for name in names]
