"""The base of every configuration model, and the field types that they share."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SecretStr,
    ValidatorFunctionWrapHandler,
    model_validator,
)

from pz_core.errors import Code, Location
from pz_core.project.yaml_reader import LocatedMap


class Model(BaseModel):
    """Frozen, closed to unknown keys, and able to say where each key was written."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        hide_input_in_errors=True,
    )
    _unsupported: ClassVar[Mapping[str, str]] = {}
    """Keys that PipelineZ has here and pz lacks, each with what to do instead."""
    _written: LocatedMap | None = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _remember_lines(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, LocatedMap):
            # `key:` with nothing after it is how a section looks with its lines commented out.
            blank = [
                key for key, value in data.items() if value is None and key in cls.model_fields
            ]
            model = handler(data.without(*blank) if blank else data)
            model._written = data
            return model
        return handler({} if data is None else data)

    @classmethod
    def instead_of(cls, key: str) -> str | None:
        """What to do in the place of this key, if it is known and not supported."""
        return cls._unsupported.get(key)

    def at(self, key: str = "") -> Location:
        """Where `key` was written, or else where this model starts."""
        return Location("project.yml") if self._written is None else self._written.at(key)


class OptionError(ValueError):
    """Raised in a model's validator to choose the problem's hint, code or key."""

    def __init__(
        self, message: str, hint: str, *, code: str | None = None, key: str | None = None
    ) -> None:
        super().__init__(message)
        self.hint = hint
        self.code = code
        self.key = key


_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_DURATION = "^([0-9]{1,9})(ms|s|m|h|d)$"


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if match := re.fullmatch(_DURATION, str(value)):
        return timedelta(**{_UNITS[match[2]]: int(match[1])})
    raise OptionError(
        f"'{value}' is not a duration", "write digits and one of ms, s, m, h or d, as in 30s"
    )


def keep_lines(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    """Check the value and keep it as it is, since pydantic's copy would not know its lines."""
    check(value)
    return value


def without_values(**hints: str) -> BeforeValidator:
    """Refuses these values of PipelineZ's as unsupported, each with what to do instead."""

    def check(value: object) -> object:
        if isinstance(value, str) and value in hints:
            message = f"'{value}' is not supported"
            raise OptionError(message, hints[value], code=Code.NOT_SUPPORTED)
        return value

    return BeforeValidator(check)


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _one_as_list(value: object) -> object:
    return value if isinstance(value, list | tuple | dict) else [value]


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise OptionError("expected a number", "write a whole number, as in 4")
    return value


Duration = Annotated[
    timedelta,
    BeforeValidator(
        parse_duration, json_schema_input_type=Annotated[str, Field(pattern=_DURATION)]
    ),
]
NumberAsText = BeforeValidator(_number_as_text, json_schema_input_type=str | float)
Text = Annotated[str, NumberAsText]
Secret = Annotated[SecretStr, NumberAsText]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(_one_as_list, json_schema_input_type=str | list[Text])
]
Count = Annotated[int, Field(ge=0), BeforeValidator(_refuse_bool)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_refuse_bool)]
Ignored = Annotated[Any, Field(description="Accepted for PipelineZ projects; has no effect.")]
