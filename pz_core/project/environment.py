"""Environment variables: the process's own, over those of a `.env` file."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.project.text import read_text
from pz_core.project.yaml_reader import LocatedMap

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


class Environment:
    """The variables of one load of a project. Its `.env` file is read once, when it loads.

    Those of the process are looked up when they are used, since a program may set one between
    compiling a project and running it.
    """

    def __init__(
        self, from_file: Mapping[str, str] | None, fixed: Mapping[str, str] | None = None
    ) -> None:
        """None stands for a file that could not be read. `fixed` overrides even the process."""
        self._from_file = from_file
        self._fixed = fixed or {}
        self.asked_for: set[str] = set()

    def get(self, name: str) -> str | None:
        if self._from_file is None:
            raise ProjectError  # The file is already reported, and may well set this one.
        self.asked_for.add(name)
        if name in self._fixed:
            return self._fixed[name]
        return os.environ.get(name, self._from_file.get(name))

    def with_fixed(self, values: Mapping[str, str]) -> "Environment":
        return Environment(self._from_file, {**self._fixed, **values})

    def with_stand_ins(self, names: Iterable[str]) -> "Environment":
        """The same, in which each of these names that is not set has the value `${NAME}`."""
        stand_ins = {name: f"${{{name}}}" for name in names}
        return Environment({**stand_ins, **(self._from_file or {})})


def read_environment(root: Path) -> Environment:
    if not (root / ".env").is_file():
        return Environment({})
    from dotenv import dotenv_values

    # No interpolation: a password may hold a dollar sign.
    values = dotenv_values(stream=io.StringIO(read_text(root, ".env")), interpolate=False)
    return Environment({name: value for name, value in values.items() if value is not None})


def referenced_names(value: Any) -> Iterator[str]:
    """The NAME of every `${NAME}` in a value, at any depth."""
    return (match[1] for match in _references(value))


def required_names(value: Any) -> Iterator[str]:
    """Those among them that have no default."""
    return (match[1] for match in _references(value) if match[2] is None)


def _references(value: Any) -> Iterator[re.Match[str]]:
    if isinstance(value, str):
        yield from (match for match in _REFERENCE.finditer(value) if match[1])
    elif isinstance(value, dict):
        for item in value.values():
            yield from _references(item)
    elif isinstance(value, list):
        for item in value:
            yield from _references(item)


def unset_variable(name: str, location: Location) -> Problem:
    return location.problem(
        Code.ENVIRONMENT,
        f"the environment variable {name} is not set",
        f"run `export {name}=...`, or add the line {name}=... to .env beside project.yml",
    )


def expand(
    values: LocatedMap,
    environment: Environment,
    mark: Callable[[str], str] = str,
    *,
    keep_unset: bool = False,
) -> LocatedMap:
    """Replace each `${NAME}`. A text that took a variable's value is passed through `mark`."""
    problems: list[Problem] = []

    def substitute(match: re.Match[str], location: Location) -> str:
        name, default = match.groups()
        if name is None:  # $${ is how a literal ${ is written.
            return "${"
        value = environment.get(name)
        if default is not None:
            return value or default
        if value is not None:
            return value
        if not keep_unset:
            problems.append(unset_variable(name, location))
        return match[0]

    def walk(value: Any, location: Location) -> Any:
        if isinstance(value, LocatedMap):
            copy = value.without()
            copy.update({key: walk(item, value.at(key)) for key, item in value.items()})
            return copy
        if isinstance(value, list):
            return [walk(item, location) for item in value]
        if not isinstance(value, str):
            return value
        text = _REFERENCE.sub(lambda match: substitute(match, location), value)
        from_outside = any(environment.get(name) for name in referenced_names(value))
        return mark(text) if from_outside else text

    expanded: LocatedMap = walk(values, values.location)
    if problems:
        raise ProjectError(*problems)
    return expanded
