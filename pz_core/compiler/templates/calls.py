"""The functions that a template calls, and the record of what they were asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pz_core.compiler.ephemerals import cte_name
from pz_core.compiler.statement import SINK_MARK
from pz_core.compiler.templates.secrets import Private, PrivateSubstituted
from pz_core.compiler.templates.values import (
    Generated,
    Substituted,
    map_strings,
    require_defined,
)
from pz_core.errors import Code, Location, Problem, ProjectError, suggest
from pz_core.frozen import Frozen
from pz_core.graph import source_name, staged, variable, watermark_variable
from pz_core.project.connections import entity_name_problem
from pz_core.project.environment import referenced_names, unset_variable
from pz_core.project.loader import Project
from pz_core.project.yaml_reader import LocatedMap

CALLS = ("source", "ref", "sink", "watermark", "var", "env")
"""The methods of `Calls` that a template knows by name."""

_USAGES = {
    "source": "source('connection', 'entity', option: 'value')",
    "sink": "sink('connection', 'entity', option: 'value')",
    "watermark": "watermark('connection', 'entity')",
    "ref": "ref('pipeline')",
    "var": "var('name')",
    "env": "env('NAME')",
}
_Place = tuple[str, int] | None


class EntityCall(Frozen, kw_only=True):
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
        connection, entity = _names("watermark", 2, names, options, location)
        source = source_name(connection, entity)
        self.watermarks.setdefault(source, location)
        return Generated(variable(watermark_variable(source)))

    def ref(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        location = self._locate(_at)
        [name] = _names("ref", 1, names, options, location)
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
        names = list(arguments)
        defaults = []
        if len(names) > 1:
            defaults.append(names.pop(1))
        if "default" in options:
            defaults.append(options.pop("default"))
        [name] = _names("var", 1, names, options, location)
        self.read_vars.add(name)
        if self.vars is None:
            raise ProjectError
        if name in self.vars:
            return map_strings(self.vars[name], self._substituted)
        if defaults:
            require_defined(defaults[0])
            return map_strings(defaults[0], self._substituted)
        otherwise = f"add it under `vars:` in project.yml, or write var('{name}', default)"
        hint = suggest(name, self.vars, otherwise)
        return self._guess(location.problem(Code.TEMPLATE, f"there is no var '{name}'", hint))

    def env(self, *names: Any, _at: _Place = None, **options: Any) -> str:
        location = self._locate(_at)
        [name] = _names("env", 1, names, options, location)
        written = self.project.written_settings
        if written is None:
            raise ProjectError
        if name not in _declared_variables(written):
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
        """Report an unknown value and give a stand-in, so that later mistakes are found too."""
        self.problems.append(problem)
        self.guessed = True
        return "unknown"

    def _locate(self, at: _Place) -> Location:
        return self.start if at is None else Location(*at)

    def _entity_call(
        self, function: str, names: tuple[Any, ...], options: dict[str, Any], at: _Place
    ) -> EntityCall:
        location = self._locate(at)
        connection, entity = _names(function, 2, names, {}, location)
        if problem := entity_name_problem(entity, location):
            raise ProjectError(problem)
        require_defined(options)
        return EntityCall(
            connection=connection,
            entity=entity,
            options=LocatedMap(location, **map_strings(options, str)),
            location=location,
        )


def _declared_variables(settings: LocatedMap) -> list[Any]:
    """The environment variables that project.yml lists under `env`, or uses as `${NAME}`."""
    listed = settings.get("env")
    if not isinstance(listed, list):
        listed = [listed]
    return [*listed, *referenced_names(settings)]


def _names(
    function: str, count: int, names: Sequence[Any], options: dict[str, Any], location: Location
) -> list[str]:
    """The arguments of a call that takes exactly `count` texts, and no options."""
    require_defined(names)
    if options or len(names) != count or not all(isinstance(name, str) for name in names):
        message = f"{function}() was given the wrong arguments"
        hint = "write {{ " + _USAGES[function] + " }}"
        raise ProjectError(location.problem(Code.TEMPLATE, message, hint))
    return [str(name) for name in names]
