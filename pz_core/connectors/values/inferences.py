"""What the values of some files have decided of each column, so that later files are read alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pz_core.connectors.api import digest
from pz_core.connectors.values.converter import Converter


class Inference(NamedTuple):
    type: str
    rule: str | None
    """Names the converter of its text. None if it keeps its values as they are."""
    is_open: bool
    """It is text only for want of a value that says what it is."""


@dataclass(kw_only=True)
class Inferences:
    """A load tries the `known` ones first, and fills in what it has `found`."""

    known: Mapping[str, Inference] = field(default_factory=dict)
    """By the column's folded name."""
    found: dict[str, Inference] = field(default_factory=dict)
    spelling: str = ""
    """A digest of what the load took for granted of how values are written."""


def rule_of(converter: Converter) -> str:
    """The same for a decimal of any scale. Mirrors store it, so what goes into it must stay."""
    value = "" if converter.type.startswith("DECIMAL") else converter.value
    return digest([converter.pattern, converter.exact, converter.plain_text, value])
