"""What the three ways of loading a source have in common."""

from collections.abc import Mapping
from dataclasses import field
from typing import Protocol

from pz_core.connectors.api import Read, ReadOptions
from pz_core.frozen import Frozen
from pz_core.state.records import Advance


class Extent(Frozen, kw_only=True):
    """Which part of a source was loaded."""

    description: str | None = None
    """For people, as in "id from 3 to 9". None for the whole source."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The watermark and the bounds, which the user's SQL reads as DuckDB variables."""
    advances: Mapping[str, Advance] = field(default_factory=dict)
    """By sink."""


class Load(Protocol):
    """A connector may stage more rows than it is asked for, so a load has two halves."""

    def request(self) -> Read[ReadOptions]:
        """What to ask of the connector."""

    def narrow(self) -> Extent:
        """Drop the staged rows that this task is not to see."""
