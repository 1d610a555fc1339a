"""Validates data against a model, and words pydantic's findings as problems."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pz_core.errors import Code, Location, Problem, ProjectError, collecting, nearest, suggest
from pz_core.project.model import Model, OptionError
from pz_core.project.yaml_reader import LocatedList, LocatedMap

M = TypeVar("M", bound=BaseModel)
KeyPath = Sequence[str | int]

_EXPECTED = {
    "dict_type": ("a map", "{key}: {{ name: value }}"),
    "model_type": ("a map", "{key}: {{ name: value }}"),
    "tuple_type": ("a list", "{key}: [first, second]"),
    "string_type": ("text", '{key}: "text"'),
    "bool_type": ("true or false", "{key}: true"),
    "bool_parsing": ("true or false", "{key}: true"),
    "int_type": ("a whole number", "{key}: 4"),
    "int_parsing": ("a whole number", "{key}: 4"),
    "int_from_float": ("a whole number", "{key}: 4"),
}


def validate(
    model: type[M],
    data: LocatedMap,
    code: str = Code.BAD_CONFIG,
    *,
    context: dict[str, Any] | None = None,
) -> M:
    """Build `model`, or raise every problem of `data` at once."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise ProjectError(*_problems(model, data, error.errors(), code)) from None


def salvage(model: type[M], data: LocatedMap, problems: list[Problem]) -> M | None:
    """Validate; on failure keep the keys that are right, for the checks that follow."""
    first_new = len(problems)
    with collecting(problems):
        return validate(model, data)
    wrong = [_key_above(data, problem.line or 0) for problem in problems[first_new:]]
    with suppress(ProjectError):
        return validate(model, data.without(*wrong))
    return None


def _key_above(data: LocatedMap, line: int) -> str:
    """The top-level key that the line belongs to, or '' if it comes before them all."""
    starts = [(place.line, key) for key, place in data.places.items() if place.line <= line]
    _, key = max(starts, default=(0, ""))
    return key


def find_problems(
    model: type[BaseModel], data: LocatedMap, code: str, *, excuse: Callable[[Any], bool]
) -> list[Problem]:
    """The problems of `data`, leaving out wrong values that `excuse` accepts."""
    try:
        model.model_validate(data)
    except ValidationError as error:
        details = [
            detail
            for detail in error.errors()
            if detail["type"] == "extra_forbidden" or not excuse(detail["input"])
        ]
        return list(_problems(model, data, details, code))
    return []


def _problems(
    model: type[BaseModel], data: LocatedMap, details: list[ErrorDetails], code: str
) -> Iterator[Problem]:
    meant = {_meant_path(model, d["loc"]) for d in details if d["type"] == "extra_forbidden"}
    for detail in details:
        if detail["type"] == "missing" and detail["loc"] in meant:
            continue  # One misspelt key is one mistake.
        if detail["type"] == "too_short" and len(detail["input"]) > 0:
            continue  # Its items were reported.
        yield _problem(model, data, detail, code)


def _meant_path(model: type[BaseModel], path: KeyPath) -> tuple[str | int | None, ...]:
    """The path of the key that an unknown one is most likely a misspelling of."""
    *parents, unknown = path
    return (*parents, nearest(str(unknown), _keys(_model_at(model, parents))))


def _problem(model: type[BaseModel], data: LocatedMap, detail: ErrorDetails, code: str) -> Problem:
    path = detail["loc"]
    kind = detail["type"]
    key = next((part for part in reversed(path) if isinstance(part, str)), "")
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, OptionError):
        location = _locate(data, [*path, cause.key] if cause.key else path)
        message = f"{key}: {cause}" if key and not cause.key else str(cause)
        return location.problem(cause.code or code, message, cause.hint)
    if kind == "extra_forbidden":
        owner = _model_at(model, path[:-1])
        if issubclass(owner, Model) and (instead := owner.instead_of(key)):
            message = f"'{key}' is not supported"
            return _locate(data, path).problem(Code.NOT_SUPPORTED, message, instead)
        message = f"unknown key '{key}'"
        hint = suggest(key, _keys(owner))
    elif kind == "missing":
        message = f"the key '{key}' is missing"
        hint = f"add `{key}: ...`"
    elif kind == "literal_error":
        message = f"'{key}' cannot be {detail['input']!r}"
        hint = f"write {detail['ctx']['expected']}"
    elif kind == "too_short":
        message = f"'{key}' is empty"
        hint = "list at least one value"
    elif kind in _EXPECTED:
        expected, example = _EXPECTED[kind]
        message = f"'{key}' must be {expected}"
        hint = f"write `{example.format(key=key)}`"
    else:
        message = f"'{key}' has a wrong value"
        hint = detail["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return _locate(data, path).problem(code, message, hint)


def _locate(data: LocatedMap, path: KeyPath) -> Location:
    location = data.location
    value: Any = data
    for part in path:
        if isinstance(value, LocatedMap) and isinstance(part, str) and part in value:
            location = value.at(part)
            value = value[part]
        elif isinstance(value, LocatedList) and isinstance(part, int):
            location = value.locations[part]
            value = value[part]
    return location


def _model_at(model: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    for part in path:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if isinstance(part, str) and part in fields:
            model = next(_models_in(fields[part].annotation), model)
    return model


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type):
        if issubclass(annotation, BaseModel):
            yield annotation
    else:
        for argument in get_args(annotation):
            yield from _models_in(argument)
