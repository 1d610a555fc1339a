"""The base of pz's own frozen dataclasses."""

from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen:
    """A subclass is a dataclass that takes a fifth of the time to define.

    `dataclass(frozen=True)` compiles six methods for each class, which was a tenth of a small
    run. Here only `__init__` is compiled, and it is mypy that refuses an assignment. An exported
    class keeps the decorator, since its users may not run mypy.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        super().__init_subclass__()
        dataclass(cls, kw_only=kw_only, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _compared(self) == _compared(other)

    def __hash__(self) -> int:
        return hash(_compared(self))

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


def _compared(instance: Frozen) -> tuple[object, ...]:
    return tuple(getattr(instance, each.name) for each in fields(instance) if each.compare)
