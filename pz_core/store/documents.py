"""A record as bytes, with a version and a checksum."""

import zlib
from typing import TypeVar

from pydantic import ValidationError

from pz_core.store.names import FORMAT
from pz_core.store.results import Record

R = TypeVar("R", bound=Record)


def encode(record: Record) -> bytes:
    body = record.model_dump_json(exclude_defaults=True).encode()
    return _heading(body) + b"\n" + body


def decode(model: type[R], document: bytes | None) -> R | None:
    """None if it is missing or damaged."""
    if document is None:
        return None
    heading, _, body = document.partition(b"\n")
    if heading != _heading(body):
        return None
    try:
        return model.model_validate_json(body)
    except ValidationError:
        return None


def _heading(body: bytes) -> bytes:
    return f"pz store {FORMAT} {zlib.crc32(body):08x}".encode()
