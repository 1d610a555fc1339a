"""`ref('x')` and `source('connection', 'entity')` where they stand as a value in YAML."""

import re
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

from pz_core.project.model import OptionError

_NAME = r"""\s*['"]([^'"]+)['"]\s*"""
_REF = re.compile(rf"ref\s*\({_NAME}\)")
_SOURCE = re.compile(rf"source\s*\({_NAME},{_NAME}\)")


class Reference(NamedTuple):
    connection: str | None
    """None for a pipeline."""
    name: str
    """Of the entity or the pipeline."""

    def __str__(self) -> str:
        if self.connection is None:
            return f"ref({self.name!r})"
        return f"source({self.connection!r}, {self.name!r})"


def _parse(value: object) -> Reference:
    text = str(value).strip().removeprefix("{{").removesuffix("}}").strip()
    if found := _REF.fullmatch(text):
        return Reference(None, found[1])
    if found := _SOURCE.fullmatch(text):
        return Reference(found[1], found[2])
    hint = "write ref('pipeline') or source('connection', 'entity')"
    if text.count("(") > text.count(")"):
        hint = "within { ... }, put double quotes around a call that has a comma"
    raise OptionError(f"{text} is no call of ref() or source()", hint)


WrittenReference = Annotated[Reference, PlainValidator(_parse, json_schema_input_type=str)]
