"""Follows environment values through a template, so that no form of one is shown or stored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pz_core.compiler.templates.values import Substituted, map_strings


class Private(str):
    """Text made from an environment variable: masked wherever SQL is shown."""

    secrets: set[str]
    """The render's secrets, which every text that is made from this one joins."""

    def derive(self, text: str) -> "Private":
        derived = Private(text)
        derived.secrets = self.secrets
        self.secrets.add(text)
        return derived

    def __getitem__(self, key: Any) -> "Private":
        return self.derive(super().__getitem__(key))


class PrivateSubstituted(Private, Substituted):
    """An environment variable's own text."""


class PartlyPrivate(str):
    """Text with private ones inside, as `'key=' ~ env('KEY')` gives. Only those are masked."""

    parts: Sequence[Private]

    def __getitem__(self, key: Any) -> Any:
        return follow_private_parts(super().__getitem__(key), [self])


def keep_private(result: Any, inputs: Iterable[Any]) -> Any:
    """`result`, with its texts made private if one of the values that it was made from is."""
    for value in inputs:
        if isinstance(value, Private):
            return map_strings(result, value.derive)
    return result


def follow_private_parts(result: Any, inputs: Iterable[Any]) -> Any:
    """`result`, marked for the private texts that lie anywhere within its inputs.

    One that it still holds whole can be masked by itself. If one was escaped or cut, it could no
    longer be found, so all of the result becomes private.
    """
    parts = list(_private_parts(inputs))
    if not parts:
        return result
    texts = list(_strings_in([result]))
    if all(any(_holds(text, part) for text in texts) for part in parts):
        return map_strings(result, lambda text: _with_parts(text, parts))
    return map_strings(result, parts[0].derive)


def _with_parts(text: str, parts: Sequence[Private]) -> str:
    held = [part for part in dict.fromkeys(parts) if _holds(text, part)]
    if not held or isinstance(text, Private):
        return text
    marked = PartlyPrivate(text)
    marked.parts = held
    return marked


def _holds(text: str, part: str) -> bool:
    return part.lower() in text.lower()  # Masking ignores case.


def _private_parts(values: Iterable[Any]) -> Iterator[Private]:
    for text in _strings_in(values):
        if isinstance(text, Private):
            yield text
        elif isinstance(text, PartlyPrivate):
            yield from text.parts


def _strings_in(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _strings_in(value)
        elif isinstance(value, dict):
            yield from _strings_in(value.items())
